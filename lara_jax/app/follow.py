"""Follows CSV rows on standard input, and prints an activity for each window."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from typing import IO, cast

import numpy as np

from lara_jax.recognizer import Recognizer
from lara_jax.stream import Activity
from tfds_lara import errors
from tfds_lara.clock import read_clock
from tfds_lara.errors import InputError
from tfds_lara.header import LINES_SEARCHED, Header, find_header
from tfds_lara.names import escape
from tfds_lara.recording import match_columns
from tfds_lara.regridder import LONGEST_JITTER
from tfds_lara.signals import Layout, find_layout
from tfds_lara.tables import Table, parse_rows

_NAME = "standard input"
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
    if rate_hz := rate_hz or layout.rate_hz or spec.rate_hz:
        stream.set_rate(rate_hz)
    writer = csv.writer(sink, lineterminator="\n")

    def emit(activities: list[Activity]) -> None:
        for frame, activity, confidence, _, step in activities:
            writer.writerow([frame, escape(activity), f"{confidence:.4f}", escape(step or "")])
        sink.flush()

    writer.writerow(["frame", "class", "confidence", "step"])
    step_column, time, tick = layout.header.find("step"), np.inf, -1.0
    for table in _tables(source, layout.header, first_lines):
        for row, step in enumerate([] if step_column is None else table.text(step_column)):
            if step:  # An empty cell leaves the last scan in force.
                stream.set_step(step, stream.regridder.received + row)
        ticks = None
        if rate_hz and layout.time_column is not None and not layout.modality:
            times = read_clock(table, layout.time_column).seconds
            periods = np.diff(times, prepend=time) * rate_hz
            ticks = tick + np.cumsum(np.where(periods <= LONGEST_JITTER, 1, np.rint(periods)))
            time, tick = times[-1], ticks[-1]
        emit(stream.push(layout.frames(table)[:, columns], ticks))
    emit(stream.flush())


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
