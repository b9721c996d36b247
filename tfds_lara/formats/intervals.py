"""Places the rows of a table of labels or steps on a recording's frames."""

import dataclasses
import re

import numpy as np
from jaxtyping import Float, Int

from tfds_lara import columns
from tfds_lara.clock import DAY, Clock, conversion, is_unix
from tfds_lara.errors import InputError
from tfds_lara.formats.tools import Marked
from tfds_lara.header import Header
from tfds_lara.names import column_key
from tfds_lara.recording import Recording
from tfds_lara.settings import UNITS, Settings
from tfds_lara.stamps import read_stamps
from tfds_lara.tables import Table

Rows = Int[np.ndarray, " frames"]
"""For each frame, the row of the table that holds there, or -1."""

# Annotators work on video, whose clock is never quite the sensor's.
_OVERHANG_SECONDS = 1.0
_SLIP_SECONDS = 0.5
# Dates in float64 seconds are exact to a quarter of a microsecond.
_ROUNDING_SECONDS = 1e-6
_UNIT = (
    r"(time(stamp)?)?[(\[-]?"
    r"(s|secs?|seconds|ms|millis(econds)?|us|μs|ns|(ss\.)?msec|min(utes)?|utc)?[)\]]?"
)
_EDGES = {"start": "start|begin|onset|from", "end": "end|stop|offset|finish|to"}


def edge_columns(header: Header, frames: bool) -> tuple[int, int] | None:
    """The columns of an interval's start and end, in frames or else in time."""
    found = []
    for words in _EDGES.values():
        counted = f"({words})(frame|sample|index|idx)|(frame|sample)({words})"
        found.append(_first(header, counted if frames else f"(time|t)?({words}){_UNIT}"))
    start, end = found
    if (start is None) != (end is None) and (frames or start is None):
        header.require(("start" if start is None else "end") + "_frame" * frames)
    return None if start is None or end is None else (start, end)


def _start_and_duration(header: Header) -> tuple[int, int] | None:
    start, duration = (
        _first(header, f"({words}){_UNIT}") for words in (_EDGES["start"], "duration")
    )
    return None if start is None or duration is None else (start, duration)


def _first(header: Header, pattern: str) -> int | None:
    keys = map(column_key, header.names)
    return next((column for column, key in enumerate(keys) if re.fullmatch(pattern, key)), None)


def event_column(header: Header) -> int | None:
    """The column of the times at which single events happen."""
    timed = [
        c
        for c, name in enumerate(header.names)
        if columns.may_be_clock(name) or re.fullmatch(f"start{_UNIT}", column_key(name))
    ]
    return min(
        timed,
        key=lambda c: (
            column_key(header.names[c]) != "time",
            column_key(header.names[c]) == "date",
        ),
        default=None,
    )


def interval_rows(
    marked: Marked, recording: Recording, settings: Settings, may_overhang: bool, notes: list[str]
) -> Rows | None:
    """None if the rows are not intervals."""
    table, length, rate_hz = marked.table, len(recording.frames), recording.rate_hz
    in_frames, in_time = edge_columns(table.header, True), edge_columns(table.header, False)
    if in_frames:
        starts, ends = (table.whole_numbers(column) for column in in_frames)
        slip = _SLIP_SECONDS * (rate_hz or 0)
        span = (0, length + slip)
        # A moment may lie within an interval, as an answer does within a prediction's row.
        for own in (ends - starts == 1, ends - starts != 1):
            check_intervals(starts[own], ends[own], span, table.rows(own), slip, notes)
        if (ends > length).any():
            notes.append(f"cut {ends.max() - length} frames of labels past the recording's end")
        if in_time and rate_hz:
            _check_agreement(
                marked, recording, settings, in_time, np.stack([starts, ends.clip(0, length)])
            )
        return paint(starts, ends, length)
    if in_time:
        starts, ends = on_clock(marked, recording, settings, in_time)
    elif not may_overhang and (lasting := _start_and_duration(table.header)):
        [starts], name = (
            on_clock(marked, recording, settings, lasting[:1]),
            table.header.names[lasting[1]],
        )
        ends = starts + read_stamps(table, lasting[1]).seconds * (columns.time_unit(name) or 1)
    else:
        return None
    times = frame_times(recording)
    margin = np.inf if may_overhang else _OVERHANG_SECONDS + 1 / (rate_hz or 1)
    check_intervals(
        starts, ends, (times[0] - margin, times[-1] + margin), table, _SLIP_SECONDS, notes
    )
    if moments := int((starts == ends).sum()):
        notes.append(f"passed over {moments} events that have no length")
    first, last = np.searchsorted(times, np.stack([starts, ends]) - _ROUNDING_SECONDS)
    return paint(first, last, length)


def event_rows(marked: Marked, recording: Recording, settings: Settings) -> Rows:
    """Each event holds until the next."""
    if (column := event_column(marked.table.header)) is None:
        raise InputError(
            f"{marked.table.header.file} needs start_frame and end_frame, start and end, or time"
        )
    times, [events] = frame_times(recording), on_clock(marked, recording, settings, (column,))
    newest_first = len(events) > 1 and events[0] > events[-1]
    order = np.lexsort((np.arange(len(events)) * (-1 if newest_first else 1), events))
    rows = np.append(order, -1)[np.searchsorted(events[order], times + _ROUNDING_SECONDS) - 1]
    # One old event would hold for ever, where a wrong day or zone is the likelier cause.
    stale = len(events) and times[0] - events.max() > max(1800, np.ptp(times))
    return np.full_like(rows, -1) if stale else rows


def check_row_count(table: Table, recording: Recording) -> None:
    if len(table) != len(recording.frames):
        raise InputError(
            f"{table.header.file} has {len(table)} rows but {recording.name} has "
            f"{len(recording.frames)} frames"
        )


def paint(starts: Int[np.ndarray, " rows"], ends: Int[np.ndarray, " rows"], length: int) -> Rows:
    """Where two intervals overlap, the later one holds; a moment holds over any."""
    rows = np.full(length, -1)
    for row in np.lexsort((starts, ends - starts == 1)).tolist():
        rows[starts[row] : ends[row]] = row
    return rows


def check_intervals(
    starts: np.ndarray,
    ends: np.ndarray,
    span: tuple[float, float],
    table: Table,
    slip: float,
    notes: list[str],
) -> None:
    """Refuses intervals that run backwards, leave the span, or overlap by `slip` or more."""
    file, advice = table.header.file, "or are these the frames of another recording?"
    if starts.dtype.kind == "f":
        advice = "or does labels_offset in recordings.csv have to shift it?"
    for bad, problem in (
        (ends < starts, "ends before it starts"),
        (starts < span[0], f"starts before the recording does; is that cut off, {advice}"),
        (ends > span[1], f"ends after the recording does; is that cut off, {advice}"),
    ):
        if bad.any():
            raise InputError(f"{file}, row {table.lines[bad.argmax()]}: the interval {problem}")
    order = [row for row in np.lexsort((ends, starts)) if ends[row] > starts[row]]
    overlaps = ends[order][:-1] - starts[order][1:]
    slight = (
        (overlaps < slip)
        & (starts[order][1:] > starts[order][:-1])
        & (ends[order][1:] > ends[order][:-1])
    )
    if (bad := (overlaps > _ROUNDING_SECONDS) & ~slight).any():
        earlier, later = table.lines[order][bad.argmax() :][:2]
        raise InputError(f"{file}, row {later}: the interval overlaps that of row {earlier}")
    if count := int((overlaps > _ROUNDING_SECONDS).sum()):
        notes.append(f"{count} overlaps of under half a second went to the later interval")


def frame_times(recording: Recording) -> Float[np.ndarray, " frames"]:
    if recording.clock and not (recording.modality and recording.rate_hz):
        return np.maximum.accumulate(recording.clock.seconds)
    if not recording.rate_hz:
        raise InputError(f"{recording.name} has labels in time, but no time column or rate_hz")
    origin = recording.clock.seconds[0] if recording.clock else 0
    return origin + np.arange(len(recording.frames)) / recording.rate_hz


def on_clock(
    marked: Marked, recording: Recording, settings: Settings, edges: tuple[int, ...]
) -> Float[np.ndarray, "edges rows"]:
    """These columns' times, on the recording's clock."""
    table = dataclasses.replace(
        marked.table, header=dataclasses.replace(marked.table.header, day_first=settings.day_first)
    )
    times = frame_times(recording)
    own = dataclasses.replace(recording.clock or Clock(times), seconds=times)
    if not len(table):
        return np.empty((len(edges), 0))
    read = [read_stamps(table, column) for column in edges]
    stamps, kind = np.stack([clock.seconds for clock in read], axis=1).ravel(), read[0].kind
    if kind == "times of day":
        stamps = np.unwrap(stamps, period=DAY)
        # `00:20` may be twenty minutes past midnight, or twenty seconds into the recording.
        short = all(re.fullmatch(r"\d+:\d\d", cell) for c in edges for cell in table.text(c))
        if short and stamps.max() / 60 <= np.ptp(times) + _OVERHANG_SECONDS < stamps.max():
            stamps, kind = stamps / 60, "seconds"
        elif own.kind == "seconds" and not own.is_utc:
            kind = "seconds"
    else:
        stamps = stamps * (
            _unit(table.header.names[edges[0]], stamps, own) if kind == "seconds" else 1
        )
    source = dataclasses.replace(read[0], seconds=np.sort(stamps), kind=kind)

    shift = conversion(source, own, settings.utc_offset)
    if kind == "seconds" and not source.is_utc:
        placed = own.unjumped(stamps)
        among = own.kind == "seconds" and ((placed >= times[0]) & (placed <= times[-1])).any()
        stamps = placed if among and not marked.from_start else stamps + times[0]
    elif shift is None:
        advice = "; give utc_offset in recordings.csv" * (source.is_utc or own.is_utc)
        kinds = [
            "Unix times" if c.is_utc and c.kind == "seconds" else c.kind for c in (source, own)
        ]
        raise InputError(
            f"{table.header.file} gives {kinds[0]}, but {recording.name} gives {kinds[1]}{advice}"
        )
    else:
        stamps = own.unjumped(stamps + shift)
    return stamps.reshape(-1, len(edges)).T + settings.labels_offset


def _unit(name: str, numbers: np.ndarray, signal: Clock) -> float:
    """From the name, the size of Unix times, or else the signal's unit if that fits better."""
    unix = [unit for unit in UNITS.values() if is_unix(numbers.max() * unit)]
    if (named := columns.time_unit(name)) or (unix and (signal.is_utc or signal.kind != "seconds")):
        return named or unix[0]
    span, lasting = np.ptp(numbers), np.ptp(signal.seconds)
    too_long = span > lasting + 2 * _OVERHANG_SECONDS and span * signal.unit > lasting / 50
    among = (
        signal.seconds[0] - 1
        <= np.median(signal.unjumped(numbers * signal.unit))
        <= signal.seconds[-1]
    )
    return (
        signal.unit
        if among and (too_long or numbers.min() > max(signal.seconds[-1], lasting))
        else 1.0
    )


def _check_agreement(
    marked: Marked,
    recording: Recording,
    settings: Settings,
    edges: tuple[int, int],
    frames: np.ndarray,
) -> None:
    """Refuses a row whose frames and times differ, as one of them was edited."""
    table = marked.table
    timed = np.array([all(cells) for cells in zip(*map(table.text, edges), strict=True)], bool)
    try:
        moments = on_clock(
            Marked(table.rows(timed)),
            recording,
            dataclasses.replace(settings, labels_offset=0),
            edges,
        )
    except InputError:  # Then they are no times of this recording, and the frames alone count.
        return
    differs = np.zeros(len(table), bool)
    slack = 1 + 0.001 * (recording.rate_hz or 0)
    differs[timed] = (
        abs(np.searchsorted(frame_times(recording), moments) - frames[:, timed]) > slack
    ).any(axis=0)
    if differs.any():
        problem = "its frames and its times disagree; correct both, or empty its times"
        raise InputError(f"{table.header.file}, row {table.lines[differs.argmax()]}: {problem}")
