"""What labelling tools write, each as a table of intervals. They count seconds from the start."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import decode
from tfds_lara.names import listing, positions, value_key, vocabulary
from tfds_lara.tables import Table

_COLUMNS = ("start", "end", "class")
_AUDACITY = re.compile(r"([\d.,]+)\t([\d.,]+)(?:\t(.*))?")


class Marked(NamedTuple):
    """A table of labels or steps.

    Attributes:
      from_start: whether its times count from the recording's start, whatever that one's clock.
    """

    table: Table
    format: str = "a table"
    from_start: bool = False


class Choice(NamedTuple):
    """Which part of a file is meant, and the column of `recordings.csv` that says so."""

    name: str | None
    setting: str


def choose(options: Sequence[str], choice: Choice, what: str, file: str) -> str:
    if choice.name and (at := positions([choice.name], options)[0]) >= 0:
        return options[at]
    if len(options) == 1 and not choice.name:
        return options[0]
    problem = f"has no '{choice.name}' among its {what}" if choice.name else f"has several {what}"
    advice = f"name one as {choice.setting} in recordings.csv"
    raise InputError(f"{file} {problem} ({listing(options, 20)}): {advice}")


def read_whole(file: File) -> bytes:
    with file.open() as stream:
        data = stream.read(errors.FREE_EXPANSION_BYTES + 1)
    file.check_size(errors.FREE_EXPANSION_BYTES, len(data))
    return data


def elan(file: File, tier: Choice) -> Marked:
    """A row's number is that of the annotation in its tier."""
    if b"<!ENTITY" in (data := read_whole(file)):
        raise InputError(f"{file} defines XML entities, which ELAN's files do not")
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is damaged ({error})") from None
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    every = {one.get("ANNOTATION_ID"): one for one in root.iterfind("TIER/ANNOTATION/*")}
    tiers = {one.get("TIER_ID", ""): one.findall("ANNOTATION/*") for one in root.iter("TIER")}
    if not (used := [name for name, annotations in tiers.items() if annotations]):
        raise InputError(f"{file} has no annotations")
    name, rows = choose(used, tier, "tiers", str(file)), []
    for annotation in tiers[name]:
        timed = annotation
        for _ in tiers:  # It may take its times from an annotation of another tier.
            timed = every.get(timed.get("ANNOTATION_REF"), timed)
        times = [slots.get(timed.get(f"TIME_SLOT_REF{end}")) for end in (1, 2)]
        if None in times or annotation.get("PREVIOUS_ANNOTATION"):
            raise InputError(f"{file}: tier '{name}' has annotations without times of their own")
        rows.append([*times, annotation.findtext("ANNOTATION_VALUE", "").strip()])
    table = Table.of(str(file), ("start_ms", "end_ms", "class"), rows, range(1, len(rows) + 1))
    return Marked(table, f"ELAN, tier '{name}'", from_start=True)


def audacity(file: File) -> Marked | None:
    with file.open() as stream:
        start = decode(stream.readline(errors.MAX_LINE_BYTES), str(file)).strip()
    if not _AUDACITY.fullmatch(start):
        return None
    rows, numbers = [], []
    for number, line in enumerate(decode(read_whole(file), str(file)).splitlines(), start=1):
        if line.strip() and not line.startswith("\\"):  # That row holds a label's frequencies.
            if not (cells := _AUDACITY.fullmatch(line.strip())):
                raise InputError(f"{file}, row {number}: expected a start, an end and a name")
            rows.append(
                [cells[1].replace(",", "."), cells[2].replace(",", "."), (cells[3] or "").strip()]
            )
            numbers.append(number)
    return Marked(Table.of(str(file), _COLUMNS, rows, numbers), "Audacity", from_start=True)


def boris(table: Table, subject: Choice) -> Marked | None:
    """Aggregated events have a row each; tabular ones a row for the start and one for the stop."""
    header, file = table.header, table.header.file
    behavior, status = header.find("behavior"), header.find("status", "behaviortype")
    if behavior is None or status is None:
        return None
    for column, what in (
        (header.find("observationid"), "observations"),
        (header.find("subject"), "subjects"),
    ):
        cells = [] if column is None else table.text(column)
        if len(options := vocabulary(cells)) > 1:
            own = subject if what == "subjects" else Choice(None, "labels_file, exported alone,")
            table = table.rows(positions(cells, [choose(options, own, what, file)]) == 0)
    names, kinds = table.text(behavior), [cell.upper() for cell in table.text(status)]
    # BORIS adds the observation's offset to its times; without it they are the video's.
    offsets = [row[1] for row in header.preamble if row[:1] == ("Time offset (s)",) and row[1]]
    offset = float(offsets[0].replace(",", ".")) if offsets else 0.0
    if (column := header.find("timeoffset(s)")) is not None and len(table):
        offset = float(np.nan_to_num(table.numbers([column])[0, 0]))
    aggregated = header.find("start(s)") is not None
    columns = [
        header.require(name)
        for name in (("Start (s)", "Stop (s)") if aggregated else ("Time",) * 2)
    ]
    times, begun, rows, lines = table.numbers(columns[: 1 + aggregated]) - offset, {}, [], []
    for row, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if kind == "START":
            begun[name] = row
        elif kind == "STOP" and name not in begun:
            raise table.error(row, behavior, "stops, and did not start")
        else:
            first = begun.pop(name) if kind == "STOP" else row
            rows.append([times[first, 0], times[first if kind == "POINT" else row, -1], name])
            lines.append(table.lines[first])
    for row in begun.values():
        raise table.error(row, behavior, "starts, and does not stop")
    return Marked(Table.of(file, _COLUMNS, rows, lines), "BORIS", from_start=True)


def label_studio(
    file: File, table: Table | None, recording: str, annotator: Choice
) -> Marked | None:
    """Its CSV and JSON exports have a task for each file. Times are those of the signal's clock."""
    try:
        if table is None:
            tasks = json.loads(decode(read_whole(file), str(file)))
        else:
            cells = zip(*map(table.text, range(len(table.header.names))), strict=True)
            tasks = [
                {
                    name: json.loads(c) if c.startswith("[{") else c
                    for name, c in zip(table.header.names, row, strict=True)
                }
                for row in cells
            ]
        tasks = [task for task in tasks if any(_regions(task))]
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is not an export of Label Studio ({error})") from None
    if not tasks:
        return None
    mentioned = re.compile(rf"[/\"-]{re.escape(value_key(recording))}\.\w+")
    tasks = [
        t for t in tasks if mentioned.search(value_key(json.dumps(t, ensure_ascii=False)))
    ] or tasks
    versions = [version for task in tasks for version in task.get("annotations") or [task]]
    by = {
        str(v.get("annotator", v.get("completed_by", ""))): v for v in versions if any(_regions(v))
    }
    if len(by) < len(versions):
        raise InputError(f"{file} has several tasks or versions for {recording}: export only one")
    chosen = (
        by[choose(list(by), annotator, "annotators", str(file))] if len(by) > 1 else versions[0]
    )
    rows = [[region["start"], region["end"], name] for region, name in _regions(chosen)]
    return Marked(Table.of(str(file), _COLUMNS, rows, range(1, len(rows) + 1)), "Label Studio")


def _regions(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, dict) and {"start", "end"} <= value.keys():
        yield from (
            (value, name) for name in value.get("timeserieslabels") or value.get("labels", ())
        )
    elif isinstance(value, dict):
        yield from _regions([v for key, v in value.items() if key not in ("predictions", "drafts")])
    elif isinstance(value, list):
        for item in value:
            yield from _regions(item)
