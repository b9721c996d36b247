"""Follows CSV rows on standard input, and prints an activity for each window."""

import bisect
import csv
import io
import logging
from collections.abc import Iterator, Sequence
from typing import IO, cast

import numpy as np

from lara_jax.prediction.stream import Activity, Stream
from lara_jax.recognizer import Recognizer
from tfds_lara import errors
from tfds_lara.clock import read_clock
from tfds_lara.errors import InputError
from tfds_lara.grid import longest_bridge, same_rate
from tfds_lara.header import LINES_SEARCHED, Header, find_header
from tfds_lara.names import escape
from tfds_lara.recording import match_columns
from tfds_lara.signals import LONGEST_JITTER, Layout, find_layout
from tfds_lara.tables import Table, parse_rows

_NAME = "standard input"
_ROWS_TO_JUDGE_THE_RATE = 50
_log = logging.getLogger(__name__)


def follow(
    recognizer: Recognizer,
    source: IO[bytes],
    sink: IO[str],
    decoder: str | None = None,
    rate_hz: float | None = None,
    step_error: float | None = None,
) -> None:
    """A `step` column reports steps. A gap in a `time` column starts a new chain."""
    stream, spec = recognizer.stream(decoder, step_error), recognizer.model.spec
    _log.info("results follow %d frames after each window's centre", stream.delay_frames)
    layout, columns, first_lines = _read_header(source, spec.channels)
    _check_rate(rate_hz or layout.rate_hz, spec.rate_hz)
    timed = spec.rate_hz and layout.time_column is not None and not layout.modality
    rows = _Rows(stream, spec.rate_hz)
    writer = csv.writer(sink, lineterminator="\n")

    def emit(activities: list[Activity]) -> None:
        for result in activities:
            names = [escape(text or "") for text in (result.activity, result.step)]
            writer.writerow(
                [rows.row_of(result.frame), names[0], f"{result.confidence:.4f}", names[1]]
            )
        sink.flush()

    writer.writerow(["frame", "class", "confidence", "step"])
    step_column = layout.header.find("step")
    for table in _tables(source, layout.header, first_lines):
        times = read_clock(table, cast(int, layout.time_column)).seconds if timed else None
        steps = None if step_column is None else table.text(step_column)
        emit(rows.push(layout.frames(table)[:, columns], times, steps))
    emit(stream.flush())


class _Rows:
    """Feeds rows to a stream, with NaN frames where their times show that some are missing."""

    def __init__(self, stream: Stream, rate_hz: float | None) -> None:
        self._stream, self._rate_hz, self._frames = stream, rate_hz, 0
        self._time: float | None = None
        self._periods: list[float] = []
        self._step = ""
        self._inserted = [(0, 0)]

    def push(
        self, frames: np.ndarray, times: np.ndarray | None, steps: list[str] | None
    ) -> list[Activity]:
        results = []
        for row, frame in enumerate(frames):
            if missing := 0 if times is None else self._missing_before(times[row]):
                results += self._stream.push(np.full((missing, len(frame)), np.nan))
                self._frames += missing
                self._inserted.append((self._frames, self._inserted[-1][1] + missing))
            # An empty cell leaves the last scan in force.
            if steps and steps[row] and steps[row] != self._step:
                self._step = steps[row]
                self._stream.set_step(self._step)
            results += self._stream.push(frame[None])
            self._frames += 1
        return results

    def row_of(self, frame: int) -> int:
        return frame - self._inserted[bisect.bisect_right(self._inserted, (frame, np.inf)) - 1][1]

    def _missing_before(self, time: float) -> int:
        assert self._rate_hz
        period, self._time = (1 / self._rate_hz if self._time is None else time - self._time), time
        if len(self._periods) < _ROWS_TO_JUDGE_THE_RATE:
            self._periods.append(period)
            if len(self._periods) == _ROWS_TO_JUDGE_THE_RATE:
                periods = np.array(self._periods)
                measured = 1 / max(
                    periods[periods <= LONGEST_JITTER * np.median(periods)].mean(), 1e-9
                )
                if abs(measured / self._rate_hz - 1) > 0.1:
                    _check_rate(measured, self._rate_hz)
        ticks = period * self._rate_hz
        return (
            0
            if ticks <= LONGEST_JITTER
            else min(round(ticks) - 1, int(longest_bridge(self._rate_hz)) + 1)
        )


def _check_rate(rate_hz: float | None, wanted: float | None) -> None:
    if not same_rate(rate_hz, wanted):
        raise InputError(
            f"{_NAME} has {rate_hz:.4g} Hz, and a stream needs the model's {wanted:g} Hz"
        )


def _read_header(
    source: IO[bytes], channels: Sequence[str]
) -> tuple[Layout, list[int], list[bytes]]:
    """Reads no further than the first row of data."""
    lines: list[bytes] = []
    while True:
        lines.append(source.readline(errors.MAX_LINE_BYTES))
        try:
            layout = find_layout(find_header(lines, _NAME))
            return layout, match_columns(layout.channels, channels, _NAME, "channel"), lines
        except InputError:
            if not lines[-1] or len(lines) == LINES_SEARCHED:
                raise


def _tables(source: IO[bytes], header: Header, first_lines: list[bytes]) -> Iterator[Table]:
    """The whole rows that have arrived, without waiting for more."""
    data, lines, more = b"".join(first_lines[header.lines :]), header.lines, b"\n"
    while True:
        end = data.rfind(b"\n") + 1 if more else len(data)
        table, data = parse_rows(data[:end], header, lines), data[end:]
        lines += len(table) + table.empty_rows
        if len(table):
            yield table
        if not more:
            return
        if len(data) >= errors.MAX_LINE_BYTES:
            raise InputError(f"{_NAME} has a line longer than the limit of 1 MiB")
        data += (more := cast(io.BufferedIOBase, source).read1(2**16))
