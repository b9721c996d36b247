"""Reads labels and process steps in LARa's own forms."""

import dataclasses
import re
from collections.abc import Collection

import numpy as np
from jaxtyping import Int

from tfds_lara import errors, lara
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.intervals import check_intervals, check_row_count, paint
from tfds_lara.formats.tools import read_whole
from tfds_lara.header import Header, decode
from tfds_lara.names import column_key, listing, translate, value_key
from tfds_lara.recording import MODEL, PERSON, Recording
from tfds_lara.tables import Table, read_header, read_table

_ONE_HOT = tuple(map(column_key, (*lara.CLASSES, "None")))
ONE_HOT_KEYS = ("standing", "c1standing")
# Ends a line that `predict` wrote. To the annotation tool it is a comment, which saving removes.
MODEL_MARK = "  # model-labelled"
_FLAGS = len(lara.ATTRIBUTES)
_LABEL_WINDOW = re.compile(rf"\((\d{{1,15}},){{2}}[0-7],\[([01],){{{_FLAGS - 1}}}[01]\]\)")
_STEP_WINDOW = re.compile(r"\((\d{1,15},){2}\d{1,3},[0-7]\)")


def is_lara_labels(header: Header) -> bool:
    """Whether these are v1's numbered classes or v3's one-hot classes, a row a frame."""
    first = column_key(header.names[0])
    return first in ONE_HOT_KEYS or (first == "class" and len(header.names) >= 1 + _FLAGS)


def add_labels(recording: Recording, file: File, header: Header) -> Recording:
    one_hot = column_key(header.names[0]) in ONE_HOT_KEYS
    leading = len(_ONE_HOT) if one_hot else 1
    names = [re.sub(r"^c\d", "", column_key(name)) for name in header.names if name]
    if len(names) != leading + _FLAGS or (one_hot and tuple(names[:leading]) != _ONE_HOT):
        expected = listing((*lara.CLASSES, "None")) if one_hot else "class"
        raise InputError(f"{file}: expected the columns {expected}, then {_FLAGS} attributes")
    columns = range(len(names))
    table = read_table(file, header, numeric=columns)
    check_row_count(table, recording)
    values = table.numbers(columns)
    highest = np.where(np.arange(len(names)) < (not one_hot), lara.NONE_CLASS, 1)
    bad = (values != np.rint(values)) | (values < 0) | (values > highest)
    for column in np.flatnonzero(bad.any(axis=0)).tolist():
        table.refuse(bad[:, column], column, f"is not an integer from 0 to {highest[column]}")
    classes = _one_hot_classes(table, values[:, :leading]) if one_hot else values[:, 0]
    return _with_labels(recording, classes, values[:, leading:])


def add_windows(recording: Recording, file: File) -> Recording:
    """Reads the annotation tool's segments: of labels, or of process steps."""
    lines = dict(enumerate(decode(read_whole(file), str(file)).splitlines(), start=1))
    cleaned = {number: "".join(line.partition("#")[0].split()) for number, line in lines.items()}
    segments = {number: segment for number, segment in cleaned.items() if segment}
    if not segments:
        raise InputError(f"{file} has no segments")
    form = _LABEL_WINDOW if "[" in next(iter(segments.values())) else _STEP_WINDOW
    for number, segment in segments.items():
        if not form.fullmatch(segment):
            expected = (
                f"(start, end, class, [{_FLAGS} zeros and ones]) or (start, end, step, class)"
            )
            raise InputError(f"{file}, row {number}: expected {expected}")
    values = np.array([re.findall(r"\d+", segment) for segment in segments.values()], np.int64)
    starts, ends, length = values[:, 0], values[:, 1], len(recording.frames)
    check_intervals(starts, ends, (0, length), Table.of(str(file), (), [], list(segments)), 0, [])
    rows = paint(starts, ends, length)
    if form is _STEP_WINDOW:
        return _with_steps(recording, np.where(rows < 0, -1, values[rows, 2]))
    classes = np.where(rows < 0, lara.NONE_CLASS, values[rows, 2])
    by_model = np.array([*(lines[number].endswith(MODEL_MARK) for number in segments), False])
    origins = np.where(by_model[rows], MODEL, PERSON).astype(np.uint8) if by_model.any() else None
    return dataclasses.replace(_with_labels(recording, classes, values[rows, 3:]), origins=origins)


def window_line(start: int, end: int, name: str | None, attributes: Collection[str]) -> str:
    """A segment as the annotation tool saves it. Any class that is not LARa's is None."""
    label = lara.CLASSES.index(name) if name in lara.CLASSES else lara.NONE_CLASS
    return f"({start}, {end}, {label}, {[int(one in attributes) for one in lara.ATTRIBUTES]})"


def add_states(recording: Recording, file: File) -> Recording:
    """Reads the process steps of a `_states.csv` file."""
    header = read_header(file, keys=("statelabel",))
    table = read_table(file, header, numeric=range(len(header.names)))
    check_row_count(table, recording)
    column = header.require("statelabel")
    steps = table.whole_numbers(column)
    table.refuse((steps < 0) | (steps >= errors.MAX_CLASSES), column, "is not a step's number")
    return _with_steps(recording, steps)


def in_lara_order(recording: Recording) -> Recording:
    """Numbers the classes as LARa does, if labels that name them use only LARa's."""
    known = {value_key(name) for name in (*lara.CLASSES, "None")}
    if recording.classes is None or not known >= set(map(value_key, recording.class_names)):
        return recording
    classes = translate(recording.classes, recording.class_names, lara.CLASSES)
    return dataclasses.replace(recording, classes=classes, class_names=lara.CLASSES)


def _one_hot_classes(table: Table, flags: np.ndarray) -> Int[np.ndarray, " frames"]:
    table.refuse(flags.sum(axis=1) > 1, 0, "starts a row with more than one class")
    return np.where(flags.any(axis=1), flags.argmax(axis=1), lara.NONE_CLASS)


def _with_labels(recording: Recording, classes: np.ndarray, attributes: np.ndarray) -> Recording:
    return dataclasses.replace(
        recording,
        classes=np.where(classes == lara.NONE_CLASS, -1, classes).astype(np.int32),
        class_names=lara.CLASSES,
        attributes=attributes.astype(np.uint8, order="C"),
        attribute_names=lara.ATTRIBUTES,
        origins=None,
    )


def _with_steps(recording: Recording, steps: Int[np.ndarray, " frames"]) -> Recording:
    # A step's number means something else in each scenario.
    scenario = lara.scenario(recording.name)
    names = tuple(f"{scenario} step {step:02}" for step in range(steps.max() + 1))
    return dataclasses.replace(recording, steps=steps.astype(np.int32), step_names=names)


def reconciled(recording: Recording, labelled: Recording, file: File) -> Recording:
    """One of the labels from the annotation tool's windows, if any, and those from `file`."""
    if recording.classes is None or not (differ := recording.classes != labelled.classes).any():
        return labelled
    # `predict` writes both forms, and the user may have corrected either.
    if labelled.origins is not None and (labelled.origins[differ] == MODEL).all():
        origins = np.where(differ, PERSON, labelled.origins).astype(np.uint8)
        return dataclasses.replace(recording, origins=origins)
    if recording.origins is not None and (recording.origins[differ] == MODEL).all():
        return labelled
    raise InputError(f"{file} and its _windows.txt disagree: keep the corrected one")
