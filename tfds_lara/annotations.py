"""Reads labels and process steps in the form of a recording folder."""

import dataclasses
import re

import numpy as np
from jaxtyping import Float, Int, UInt8

from tfds_lara import errors
from tfds_lara.clock import TIME_COLUMN, find_time_column, read_clock
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import Header
from tfds_lara.names import column_key, positions, vocabulary
from tfds_lara.recording import Recording
from tfds_lara.tables import Table, read_header, read_table

# Annotators work on video, whose clock is never quite the sensor's.
_OVERHANG_SECONDS = 1.0
# Dates in float64 seconds are exact to a quarter of a microsecond.
_ROUNDING_SECONDS = 1e-6
_NOT_AN_ATTRIBUTE = re.compile(
    r"|unnamed:?\d*|class|(start|end)(frame|time)?|frame|sample|index|date|confidence|step"
    r"|duration|recording|subject"
)
_FLAGS = {"0": 0, "0.0": 0, "0,0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "1,0": 1}
_FLAGS |= {"true": 1, "yes": 1}


def add_labels(recording: Recording, file: File, header: Header) -> Recording:
    """Reads intervals, or one row a frame, of classes and attributes."""
    header.check_distinct()
    table = read_table(file, header)
    rows = _interval_rows(table, recording, may_overhang=False)
    if rows is None:
        check_row_count(table, recording)
        rows = np.arange(len(table))
    classes, class_names = _categories(table, header.require("class"))
    attributes, attribute_names, ignored = _attributes(table, classes)
    return dataclasses.replace(
        recording,
        classes=np.append(classes, np.int32(-1))[rows],
        class_names=class_names,
        attributes=np.pad(attributes, ((0, 1), (0, 0)))[rows] if attribute_names else None,
        attribute_names=attribute_names,
        notes=(*recording.notes, *(f"ignored the labels' column '{name}'" for name in ignored)),
    )


def add_steps(recording: Recording, file: File) -> Recording:
    """Reads intervals of steps, or scanner events that each hold until the next."""
    header = read_header(file, keys=("step",))
    header.check_distinct()
    table = read_table(file, header)
    rows = _interval_rows(table, recording, may_overhang=True)
    if rows is None:
        column = find_time_column(header.names)
        if column is None:
            raise InputError(f"{file} needs start_frame and end_frame, start and end, or time")
        frame_times, events = _times(table, column, recording)
        order = np.argsort(events, kind="stable")
        latest = np.searchsorted(events[order], frame_times + _ROUNDING_SECONDS) - 1
        rows = np.append(order, -1)[latest]
        # One old event would hold for ever, where a wrong day or zone is the likelier cause.
        if len(table) and frame_times[0] - events.max() > max(1800, np.ptp(frame_times)):
            rows[:] = -1
    if len(table) and (rows < 0).all():
        raise InputError(f"{file}: no step falls within the recording; check dates and time zones")
    steps, step_names = _categories(table, header.require("step"))
    steps = np.append(steps, np.int32(-1))[rows]
    return dataclasses.replace(recording, steps=steps, step_names=step_names)


def check_row_count(table: Table, recording: Recording) -> None:
    if len(table) != len(recording.frames):
        raise InputError(
            f"{table.header.file} has {len(table)} rows but {recording.name} has "
            f"{len(recording.frames)} frames"
        )


def paint(
    starts: Int[np.ndarray, " rows"], ends: Int[np.ndarray, " rows"], length: int
) -> Int[np.ndarray, " frames"]:
    """For each frame, the interval that covers it, or -1."""
    rows = np.full(length, -1)
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        rows[start:end] = row
    return rows


def check_intervals(
    starts: np.ndarray, ends: np.ndarray, span: tuple[float, float], lines: np.ndarray, file: str
) -> None:
    """Refuses intervals that run backwards, leave the span or overlap."""
    for bad, problem in (
        (ends < starts, "ends before it starts"),
        (starts < span[0], "starts before the recording does"),
        (ends > span[1], "ends after the recording does; is the recording cut off?"),
    ):
        if bad.any():
            raise InputError(f"{file}, row {lines[bad.argmax()]}: the interval {problem}")
    order = np.lexsort((ends, starts))
    overlaps = starts[order][1:] < ends[order][:-1] - _ROUNDING_SECONDS
    if overlaps.any():
        earlier, later = lines[order][overlaps.argmax() :][:2]
        raise InputError(f"{file}, row {later}: the interval overlaps that of row {earlier}")


def _interval_rows(
    table: Table, recording: Recording, may_overhang: bool
) -> Int[np.ndarray, " frames"] | None:
    """For each frame, the row whose interval covers it. None if the rows are not intervals."""
    header, length = table.header, len(recording.frames)
    if header.find("startframe", "endframe") is not None:
        starts = table.whole_numbers(header.require("start_frame"))
        ends = table.whole_numbers(header.require("end_frame"))
        check_intervals(starts, ends, (0, length), table.lines, header.file)
        return paint(starts, ends, length)
    start, end = header.find("start", "starttime"), header.find("end", "endtime")
    if start is None and end is None:
        return None
    times, starts = _times(table, header.require("start") if start is None else start, recording)
    times, ends = _times(table, header.require("end") if end is None else end, recording)
    margin = np.inf if may_overhang else _OVERHANG_SECONDS + 1 / (recording.rate_hz or 1)
    check_intervals(starts, ends, (times[0] - margin, times[-1] + margin), table.lines, header.file)
    first, last = (np.searchsorted(times, edge - _ROUNDING_SECONDS) for edge in (starts, ends))
    return paint(first, last, length)


def _times(
    table: Table, column: int, recording: Recording
) -> tuple[Float[np.ndarray, " frames"], Float[np.ndarray, " rows"]]:
    """The frames' times and a column's times, on one clock."""
    file, clock = table.header.file, read_clock(table, column)
    if recording.clock:
        kind, times = recording.clock.kind, np.maximum.accumulate(recording.clock.seconds)
    elif recording.rate_hz:
        kind, times = "seconds", np.arange(len(recording.frames)) / recording.rate_hz
    else:
        raise InputError(f"{file} gives times, but {recording.name} has no time column or rate_hz")
    if len(table) and clock.kind != kind:
        raise InputError(f"{file} gives {clock.kind}, but {recording.name} gives {kind}")
    return times, clock.seconds


def _categories(table: Table, column: int) -> tuple[Int[np.ndarray, " rows"], tuple[str, ...]]:
    cells = table.text(column)
    distinct = list(dict.fromkeys(cells))
    names = vocabulary(distinct)
    if len(names) > errors.MAX_CLASSES:
        problem = f"{len(names)} different names; the limit is {errors.MAX_CLASSES}"
        raise InputError(f"{table.header.file}, column '{table.header.names[column]}': {problem}")
    index = dict(zip(distinct, positions(distinct, names).tolist(), strict=True))
    return np.array([index[cell] for cell in cells], np.int32), names


def _attributes(
    table: Table, classes: Int[np.ndarray, " rows"]
) -> tuple[UInt8[np.ndarray, "rows attributes"], tuple[str, ...], list[str]]:
    """The columns of zeros and ones, their names, and the names of columns of other things."""
    flags, ignored = {}, []
    for column, name in enumerate(table.header.names):
        key = column_key(name)
        if _NOT_AN_ATTRIBUTE.fullmatch(key) or TIME_COLUMN.fullmatch(key):
            continue
        cells = table.cells[:, column].str.to_lowercase()
        values = cells.replace_strict(_FLAGS, default=-1).to_numpy()
        others = (values < 0) & (classes >= 0)
        if others.any() and (values >= 0).sum() <= (others & (cells != "").to_numpy()).sum():
            ignored.append(name)
            continue
        table.refuse(others, column, "is neither 0 nor 1")
        flags[name] = values > 0
    matrix = np.array(list(flags.values()), np.uint8).reshape(len(flags), len(table)).T
    return matrix, tuple(flags), ignored
