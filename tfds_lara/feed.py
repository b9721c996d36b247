"""Reads CSV rows as they arrive. A row that cannot be read is a dropout, and ends nothing."""

import csv
import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple, cast

import numpy as np
import polars as pl

from tfds_lara import errors, timing
from tfds_lara.clock import Clock
from tfds_lara.errors import InputError
from tfds_lara.formats.layout import Layout
from tfds_lara.formats.text import find_layout
from tfds_lara.grid import to_ticks
from tfds_lara.header import LINES_SEARCHED, find_header, is_value
from tfds_lara.regridder import resampling
from tfds_lara.settings import Settings
from tfds_lara.stamps import read_stamps
from tfds_lara.stand_ins import Spares, match_sparing
from tfds_lara.tables import Table

# Rows whose stamps do not fit the rate wait until there are enough to tell why.
_ROWS_TO_JUDGE = 50
_LATE_PERIODS = 1.5


class Rows(NamedTuple):
    """Attributes:
    ticks: their times in periods of `rate_hz`, if they have any.
    steps: the reported steps, by row.
    """

    frames: np.ndarray
    ticks: np.ndarray | None
    rate_hz: float | None
    steps: dict[int, str]


class Feed:
    """Attributes:
    bad_rows: how many were comments, repeated headers, or held something that is no number.
    absent: the channels that the input lacks, which are dropouts.
    """

    def __init__(
        self,
        source: IO[bytes],
        name: str,
        channels: Sequence[str],
        rate_hz: float | None,
        spares: Spares | None = None,
    ) -> None:
        self._source, self._stated_hz, self.bad_rows = source, rate_hz, 0
        lines: list[bytes] = []
        while True:  # No further than the first row of data.
            lines.append(source.readline(errors.MAX_LINE_BYTES))
            try:
                self._layout: Layout = find_layout(
                    find_header(lines, name), Settings(keep=tuple(channels))
                )
                self._columns, self.absent = match_sparing(
                    self._layout.channels, channels, spares, name
                )
                break
            except InputError:
                if not lines[-1] or len(lines) == LINES_SEARCHED:
                    raise
        self._unread = b"".join(lines[self._layout.header.lines :])

    def rows(self, usual_hz: float | None) -> Iterator[Rows]:
        """Rows without a time and a stated rate are taken to be at `usual_hz`."""
        layout, pacer = self._layout, None
        rate_hz = self._stated_hz or layout.rate_hz or usual_hz
        step_column, time_column = (
            layout.header.find("step"),
            None if layout.modality else layout.time_column,
        )
        for table in self._tables():
            frames = layout.frames(table)[:, self._columns]
            frames[:, self.absent] = np.nan
            # An empty cell leaves the last scan in force.
            steps = np.array(
                [""] * len(table) if step_column is None else table.text(step_column), object
            )
            if time_column is None or not rate_hz:
                yield _rows(frames, None, rate_hz, steps)
                continue
            clock = read_stamps(table, time_column)
            pacer = pacer or _Pacer(rate_hz, clock, layout.time_unit, layout.header.file)
            yield from pacer.push(frames, clock.seconds, steps)
        yield from pacer.judge() if pacer else ()

    def _tables(self) -> Iterator[Table]:
        """The whole rows that have arrived, without waiting for more."""
        data, more = self._unread, b"\n"
        while more or data:
            end = data.rfind(b"\n") + 1 if more else len(data)
            lines, data = data[:end].decode(errors="replace").splitlines(), data[end:]
            if len(table := self._table(lines)):
                yield table
            if len(data) >= errors.MAX_LINE_BYTES:
                raise InputError(f"{table.header.file} has a line longer than the limit of 1 MiB")
            data += (more := more and cast(io.BufferedIOBase, self._source).read1(2**16))

    def _table(self, lines: list[str]) -> Table:
        """Lines that are no row of this table are left out, and values that are none are NaN."""
        layout, header = self._layout, self._layout.header
        numeric, time = sorted({*layout.columns, *layout.reference}), layout.time_column
        rows = []
        for line in filter(str.strip, lines):
            cells = [
                cell.strip()
                for cell in next(csv.reader([line[: 2**16]], delimiter=header.separator))
            ]
            whole = numeric[-1] < len(cells) <= len(header.names) + 1 and (time or 0) < len(cells)
            if (
                whole
                and any(is_value(cells[c]) for c in numeric)
                and (time is None or (is_value(cells[time]) and cells[time][-1] not in "nfNF"))
            ):
                rows.append([*cells, *[""] * len(header.names)][: len(header.names)])
            else:
                self.bad_rows += 1
                if time is None and whole and not any(cells):
                    rows.append([""] * len(header.names))
        text = Table.of(header.file, header.names, rows, range(len(rows))).cells
        numbers = pl.col(map(str, numeric)).str.replace(",", ".").cast(pl.Float32, strict=False)
        parsed = text.with_columns(numbers.replace([np.inf, -np.inf], np.nan))
        self.bad_rows += int((~np.isfinite(parsed[:, numeric].to_numpy())).any(axis=1).sum())
        return Table(header, parsed, np.arange(len(rows)))


class _Pacer:
    """Gives rows their ticks: at once while their stamps fit the rate, and else after a look."""

    def __init__(self, rate_hz: float, clock: Clock, unit: float | None, name: str) -> None:
        self._rate_hz, self._clock, self._name = rate_hz, clock, name
        self._unit = unit if clock.kind == "seconds" else 1.0
        self._held: list[tuple[np.ndarray, float, str]] = []
        # The last row that was given out: its tick, and the time that this tick stands for.
        self._tick, self._time = -1.0, np.nan

    def push(self, frames: np.ndarray, stamps: np.ndarray, steps: np.ndarray) -> Iterator[Rows]:
        ready: list[tuple[np.ndarray, float, str]] = []
        for row in zip(frames, stamps, steps, strict=True):
            self._held.append(row)
            due = self._time + len(self._held) / self._rate_hz
            late = (row[1] * (self._unit or np.nan) - due) * self._rate_hz
            if abs(late) < (_LATE_PERIODS if len(self._held) > 1 else 0.6):
                # Following the stamps slowly keeps a drift from adding up, and jitter out.
                ready, self._held, self._time = (
                    ready + self._held,
                    [],
                    due + 0.02 * late / self._rate_hz,
                )
            elif (
                len(self._held) >= _ROWS_TO_JUDGE and len({stamp for _, stamp, _ in self._held}) > 3
            ):
                yield from self._given(ready, np.arange(len(ready)) + 1.0)
                yield from self.judge()
                ready = []
        yield from self._given(ready, np.arange(len(ready)) + 1.0)

    def judge(self) -> Iterator[Rows]:
        """Gives out the rows that wait, at the rate that their stamps show."""
        held, self._held = self._held, []
        stamps = np.array([stamp for _, stamp, _ in held])
        try:
            clock = dataclasses.replace(self._clock, seconds=stamps)
            stated = timing.Stated(self._unit, device_hz=None if self._unit else self._rate_hz)
            found = (
                timing.true_timing(clock, stated, lambda _: self._name) if len(held) > 1 else None
            )
        except InputError:  # The clock jumped back, so only the rows' order is left to go by.
            found = None
        if not found or not found.rate_hz:
            yield from self._given(held, np.arange(len(held)) + 1.0)
            self._time = stamps[-1] * (self._unit or np.nan) if held else self._time
            return
        seconds, self._unit = found.clock.seconds, found.clock.unit
        if not self._tick + 1 or abs(found.rate_hz / self._rate_hz - 1) > 0.05:
            self._rate_hz = (
                found.rate_hz if resampling(found.rate_hz, self._rate_hz) != 1 else self._rate_hz
            )
        first = max(np.nan_to_num(np.rint((seconds[0] - self._time) * self._rate_hz)), 1)
        yield from self._given(held, first + to_ticks(seconds, self._rate_hz))
        self._time = seconds[-1] + (found.clock.jumps[-1][1] if found.clock.jumps else 0)

    def _given(
        self, rows: Sequence[tuple[np.ndarray, float, str]], ticks: np.ndarray
    ) -> Iterator[Rows]:
        if rows:
            frames, _, steps = zip(*rows, strict=True)
            ticks, self._tick = self._tick + ticks, self._tick + np.ceil(ticks[-1])
            yield _rows(np.stack(frames), ticks, self._rate_hz, steps)


def _rows(
    frames: np.ndarray,
    ticks: np.ndarray | None,
    rate_hz: float | None,
    steps: Sequence[str] | np.ndarray,
) -> Rows:
    return Rows(frames, ticks, rate_hz, {row: step for row, step in enumerate(steps) if step})
