"""Gives a recording its labels, process steps and cycles, from tables of them."""

import dataclasses
import re

import numpy as np
from jaxtyping import Bool, Int, UInt8

from tfds_lara import columns
from tfds_lara.errors import InputError
from tfds_lara.formats import intervals
from tfds_lara.formats.tools import Choice, Marked, choose
from tfds_lara.header import is_value
from tfds_lara.names import column_key, value_key
from tfds_lara.recording import CORRECTED, MODEL, PERSON, Recording, numbered
from tfds_lara.settings import Settings
from tfds_lara.tables import Table

CLASS_WORDS = frozenset(
    "class label labels activity action behavior behaviour operation annotation task "
    "gesture category event movement motion state phase exercise posture".split()
)
# The columns that `predict` adds to mark its rows.
LABELLED_BY, PREDICTED = "labelled_by", "predicted"
# Its values that are no person. Nobody's row has no class, and is time that is still to be seen.
BY_MODEL, BY_NOBODY = "model", "nobody"

_METADATA = re.compile(
    r"|unnamed:?\d*|start|onset|class|index|date|confidence|step|duration.*|labelledby|predicted|frame|sample|.*label"
    r"|(recording|subject|user|person|participant|worker|session|trial|take|annotat(or|ion)|file)(name|id)?"
    r"|(uu)?id|repetition|version|(is)?(checked|reviewed|verified|valid)|(note|comment|remark)s?"
)
_FLAGS = {"0": 0, "0.0": 0, "0,0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "1,0": 1}
_FLAGS |= {"true": 1, "yes": 1}


def add_labels(
    recording: Recording, marked: Marked, settings: Settings, told: list[str]
) -> Recording:
    """From intervals, or one row a frame, of classes and attributes."""
    table, notes = marked.table, list[str]()
    rows = intervals.interval_rows(marked, recording, settings, False, notes)
    if rows is None:
        intervals.check_row_count(table, recording)
        rows = np.arange(len(table))
    wanted = settings.class_column if marked.format == "a table" else None
    column = _name_column(table, Choice(wanted, "class_column"), "class")
    classes, class_names = _categories(table, column)
    attributes, attribute_names, stated = _attributes(table, column, classes, settings, notes)
    origins = _origins(table, column)
    origins[~stated & (origins == PERSON)] = CORRECTED
    told.append(f"labels: {marked.format}, column '{table.header.names[column]}'")
    return dataclasses.replace(
        recording.noted(*notes),
        classes=np.append(classes, np.int32(-1))[rows],
        class_names=class_names,
        attributes=np.pad(attributes, ((0, 1), (0, 0)))[rows] if attribute_names else None,
        attribute_names=attribute_names,
        origins=np.append(origins, np.uint8(PERSON))[rows] if origins.any() else None,
    )


def add_steps(
    recording: Recording, marked: Marked, settings: Settings, told: list[str]
) -> Recording:
    """From intervals of steps, or from a scanner's events that each hold until the next."""
    table, notes = marked.table, list[str]()
    wanted = settings.step_column if marked.format == "a table" else None
    column = _name_column(table, Choice(wanted, "step_column"), "step")
    rows = intervals.interval_rows(marked, recording, settings, True, notes)
    rows = intervals.event_rows(marked, recording, settings) if rows is None else rows
    if len(table) and (rows < 0).all():
        raise InputError(
            f"{table.header.file}: no step falls within the recording; check dates and time zones"
        )
    steps, names = _categories(table, column)
    told.append(f"steps: {marked.format}, column '{table.header.names[column]}'")
    return dataclasses.replace(
        recording.noted(*notes), steps=np.append(steps, np.int32(-1))[rows], step_names=names
    )


def add_cycles(
    recording: Recording, marked: Marked, settings: Settings, told: list[str]
) -> Recording:
    """Each event starts a cycle or, with a `cycle_column`, each that changes its value."""
    table, rows = marked.table, intervals.event_rows(marked, recording, settings)
    if settings.cycle_column and marked.format == "a table":
        values, _ = _categories(table, table.header.require(settings.cycle_column), limited=False)
        rows = np.append(values, -1)[rows]
    if not len(starts := np.flatnonzero(np.diff(rows)) + 1):
        raise InputError(
            f"{table.header.file}: no cycle starts within the recording; check dates and time zones"
        )
    told.append(f"{len(starts)} starts of cycles")
    return dataclasses.replace(recording, cycle_starts=starts)


def _name_column(table: Table, choice: Choice, usual: str) -> int:
    """The column called `usual`, or the one that is chosen, or the only one that holds names."""
    header = table.header
    if (
        column := header.find(*map(column_key, [choice.name] if choice.name else [usual, "class"]))
    ) is not None:
        return column
    named, others = [], []
    for column, name in enumerate(header.names):
        cells = list(filter(None, table.text(column)))
        if not cells or _is_edge(table, column):
            continue
        text = not all(map(is_value, cells[:50]))
        serial = len(set(cells)) == len(cells) > 1 and all(re.search(r"\d", cell) for cell in cells)
        if (CLASS_WORDS | {usual}) & set(columns.words(name)) and not (serial and text):
            if not columns.words(name)[0] in ("is", "has"):  # noqa: E713
                named.append((text, name))
        elif text and not _METADATA.fullmatch(column_key(name)) and (usual == "step" or not serial):
            others.append(name)
    options = [name for text, name in named if text] or [name for _, name in named] or others
    if not options and not choice.name:
        raise InputError(
            f"{header.file} has no column '{usual}': name one as {choice.setting} in recordings.csv"
        )
    return header.require(
        choose(options or header.names, choice, "columns that could be meant", header.file)
    )


def _is_edge(table: Table, column: int) -> bool:
    edges = (intervals.edge_columns(table.header, frames) or () for frames in (True, False))
    return any(column in pair for pair in edges) or columns.may_be_clock(table.header.names[column])


def _categories(
    table: Table, column: int, limited: bool = True
) -> tuple[Int[np.ndarray, " rows"], tuple[str, ...]]:
    if not limited:
        names, indices = np.unique(list(map(value_key, table.text(column))), return_inverse=True)
        return indices, tuple(names)
    return numbered(
        table.text(column), f"{table.header.file}, column '{table.header.names[column]}'"
    )


def _origins(table: Table, column: int) -> UInt8[np.ndarray, " rows"]:
    """Who labelled each row. A row of a prediction is a person's once its class is changed."""
    header, origins = table.header, np.full(len(table), PERSON, np.uint8)
    by, predicted = header.find(column_key(LABELLED_BY)), header.find(PREDICTED)
    if by is not None:
        origins[[value_key(cell) in (BY_MODEL, BY_NOBODY) for cell in table.text(by)]] = MODEL
    elif (
        (confidence := header.find("confidence")) is not None
        and header.find("startframe") is not None
        and header.find("start") is not None
    ):
        origins[list(map(bool, table.text(confidence)))] = MODEL  # As 0.1.0 wrote predictions.
    if predicted is not None:
        pairs = zip(table.text(column), table.text(predicted), strict=True)
        # Where it gave no class, `predicted` has the reason, in brackets.
        same = (
            value_key(now) == value_key(was) or (not now and was[:1] == "(") or not was
            for now, was in pairs
        )
        origins[[not one for one in same]] = CORRECTED
    return origins


def _attributes(
    table: Table, class_column: int, classes: np.ndarray, settings: Settings, notes: list[str]
) -> tuple[UInt8[np.ndarray, "rows attributes"], tuple[str, ...], Bool[np.ndarray, " rows"]]:
    """The columns of zeros and ones beside `class`, and the rows that do not leave all empty.

    In another tool's table they are metadata.
    """
    header, flags, wrong, stated = table.header, {}, {}, classes < 0
    chosen = [header.require(name) for name in settings.attribute_columns]
    if not chosen and column_key(header.names[class_column]) == "class":
        plain = [
            c for c, name in enumerate(header.names) if not _METADATA.fullmatch(column_key(name))
        ]
        ignored = set(map(column_key, settings.ignore))
        chosen = [
            c
            for c in plain
            if not _is_edge(table, c) and column_key(header.names[c]) not in ignored
        ]
    for column in chosen:
        cells = table.cells[:, column].str.to_lowercase()
        values = cells.replace_strict(_FLAGS, default=-1).to_numpy()
        others = (values < 0) & (classes >= 0)
        mostly_others = (
            others.any() and (values >= 0).sum() <= (others & (cells != "").to_numpy()).sum()
        )
        if mostly_others and not settings.attribute_columns:
            notes.append(f"ignored the labels' column '{header.names[column]}'")
            continue
        flags[header.names[column]], wrong[column] = values > 0, others
        stated = stated | (cells != "").to_numpy()
    for column, others in wrong.items():
        table.refuse(others & stated, column, "is neither 0 nor 1")
    rows = np.array(list(flags.values()), np.uint8).reshape(len(flags), len(table)).T
    return rows, tuple(flags), stated | (not flags)
