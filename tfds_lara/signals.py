"""Reads a file of sensor values. Its header tells which format it is in."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from jaxtyping import Float

from tfds_lara import lara
from tfds_lara.clock import TIME_COLUMN, Clock, find_time_column, read_clock
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import Header
from tfds_lara.names import column_key, listing
from tfds_lara.recording import Recording, SpilledFrames, match_columns
from tfds_lara.regridder import LONGEST_JITTER
from tfds_lara.tables import Table, read_blocks, read_header

_NOT_A_CHANNEL = re.compile(
    r"|#|unnamed:?\d*|index|idx|id|no\.?|nr\.?|count(er)?|seq(uence)?|date|split|labels?"
    r"|(note|comment|remark)s?"
    r"|(row|sample|frame|subframe|packet)(s|id|idx|index|no\.?|nr\.?|num(ber)?|count(er)?)?"
    r"|(class|activity|action|label|state|step|processstep)(id|name|label|index)?"
    r"|(subject|person|participant|user|worker|recording|session)(id|name)?"
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Which columns of a file are which.

    Attributes:
      reference: the lower back's columns, to subtract from every segment.
    """

    header: Header
    channels: tuple[str, ...]
    columns: tuple[int, ...]
    time_column: int | None
    modality: str = ""
    rate_hz: float | None = None
    reference: tuple[int, ...] = ()

    def frames(self, table: Table) -> Float[np.ndarray, "rows channels"]:
        values = table.numbers(self.columns)
        if self.reference and (origin := table.numbers(self.reference)).any():
            values = values - np.tile(origin, len(self.columns) // len(self.reference))
        return values.astype(np.float32, copy=False)


def find_layout(header: Header) -> Layout:
    header, rate_hz = _name_vicon_columns(header) if _is_vicon(header) else (header, None)
    header.check_distinct()
    keys = [column_key(name) for name in header.names]
    columns = tuple(
        column
        for column, key in enumerate(keys)
        if not (_NOT_A_CHANNEL.fullmatch(key) or TIME_COLUMN.fullmatch(key))
    )
    if not columns:
        raise InputError(f"{header.file} has no sensor channel among {listing(header.names)}")
    time_column = find_time_column(header.names)

    def locate(channels: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(match_columns(header.names, channels, header.file, "channel"))

    reference_keys = set(map(column_key, lara.REFERENCE_CHANNELS))
    for name, modality in lara.MODALITIES.items():
        expected = set(map(column_key, modality.channels))
        others = {keys[column] for column in columns if column > 0} - expected - reference_keys
        if _is_vicon(header) or (expected <= set(keys) and not others):
            centred = not (_is_vicon(header) or reference_keys <= set(keys))
            reference = () if centred else locate(lara.REFERENCE_CHANNELS)
            rate_hz = rate_hz or modality.rate_hz
            channels = modality.channels
            return Layout(header, channels, locate(channels), time_column, name, rate_hz, reference)
    return Layout(header, tuple(header.names[column] for column in columns), columns, time_column)


def read_signal(file: File, name: str, rate_hz: float | None, spill: bool = False) -> Recording:
    """Reads frames and time stamps. With `spill`, the frames go to a temporary file."""
    layout = find_layout(read_header(file))
    header, time_column = layout.header, layout.time_column
    numeric = {*layout.columns, *layout.reference}
    # Room coordinates are far larger than the differences between them.
    dtype = pl.Float64 if _is_vicon(header) else pl.Float32
    clocks: list[Clock] = []
    lines, empty_rows = [], 0
    seen = np.zeros(len(layout.channels), bool)

    def blocks() -> Iterator[Float[np.ndarray, "_ channels"]]:
        nonlocal empty_rows, seen
        for table in read_blocks(file, header, numeric, dtype):
            empty_rows += table.empty_rows
            if len(table):
                lines.append(table.lines)
                if time_column is not None:
                    clocks.append(read_clock(table, time_column))
                block = layout.frames(table)
                seen |= ~np.isnan(block[:1] if seen.all() else block).all(axis=0)
                yield block
        if not lines:
            raise InputError(f"{file} has no rows of data")

    frames = SpilledFrames(blocks()) if spill else np.concatenate(list(blocks()))
    if not seen.all():
        empty = [layout.channels[channel] for channel in np.flatnonzero(~seen)]
        raise InputError(f"{file} has no value at all for the channel {listing(empty)}")
    clock = _join(clocks, file) if clocks else None
    if layout.modality:
        rate_hz = rate_hz or layout.rate_hz
    elif clock and len(frames) > 1:
        rate_hz = _checked_rate(clock, np.concatenate(lines), rate_hz, file)
    notes = (f"passed over {empty_rows} empty rows",) if empty_rows else ()
    return Recording(
        name, frames, layout.channels, "", rate_hz, clock, modality=layout.modality, notes=notes
    )


def _join(clocks: list[Clock], file: File) -> Clock:
    if len(kinds := sorted({clock.kind for clock in clocks})) > 1:
        raise InputError(f"{file} mixes {' and '.join(kinds)}")
    seconds = np.concatenate([clock.seconds for clock in clocks])
    if clocks[0].kind == "times of day":
        seconds = np.unwrap(seconds, period=86400)
    return dataclasses.replace(clocks[0], seconds=seconds)


def _checked_rate(clock: Clock, lines: np.ndarray, stated: float | None, file: File) -> float:
    steps = np.diff(clock.seconds)
    if (steps < 0).any():
        raise InputError(f"{file}, row {lines[(steps < 0).argmax() + 1]}: time runs backwards")
    typical = np.median(steps)
    if typical == 0:
        raise InputError(
            f"{file}: most rows repeat the time before them; save the fractions of a second, or "
            "drop the time column and give rate_hz"
        )
    measured = 1 / float(steps[steps <= LONGEST_JITTER * typical].mean())
    if stated and not 0.9 < measured / stated < 1.1:
        raise InputError(
            f"{file}: the time column gives {measured:.4g} Hz but rate_hz says {stated:g}; "
            "times count seconds unless the column is named like time_ms"
        )
    return stated or round(measured, 4)


def _is_vicon(header: Header) -> bool:
    return any(row[:1] == ("Segments",) for row in header.preamble)


def _name_vicon_columns(header: Header) -> tuple[Header, float]:
    """Joins each axis with the segment named above it, and skips the row of units."""
    try:
        _, (rate, *_), segments = (row for row in header.preamble if any(row))
        names = list(header.names)
        for column in range(2, len(names)):
            if names[column]:
                segment = segments[column - (column - 2) % len(lara.AXES)].rpartition(":")[2]
                names[column] = f"{segment}_{names[column]}"
        return dataclasses.replace(header, names=tuple(names), lines=header.lines + 1), float(rate)
    except (ValueError, IndexError):
        expected = "Segments, the rate, segment names, axes, units"
        raise InputError(
            f"{header.file}: a Vicon export has five header rows: {expected}"
        ) from None
