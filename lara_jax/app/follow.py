"""Follows CSV rows on standard input, and prints an activity for each window."""

import csv
import logging
from typing import IO

from lara_jax.recognizer import Recognizer
from lara_jax.stream import Activity
from tfds_lara.feed import Feed
from tfds_lara.names import escape, listing

_UNLIKE = "the signal is unlike the training data: a break, or other units or angles"
_log = logging.getLogger(__name__)


def follow(
    recognizer: Recognizer,
    source: IO[bytes],
    sink: IO[str],
    decoder: str | None = None,
    rate_hz: float | None = None,
    step_error: float | None = None,
) -> None:
    """A `step` column reports steps. A `time` column gives the rate, dropouts and gaps."""
    stream, writer = recognizer.stream(decoder, step_error), csv.writer(sink, lineterminator="\n")
    _log.info("results follow %d frames after each window's centre", stream.delay_frames)
    feed = Feed(
        source, "standard input", recognizer.channels, rate_hz, recognizer.model.spec.spares
    )
    if feed.absent:
        _log.warning("doing without %s", listing([recognizer.channels[at] for at in feed.absent]))
    current_hz, unknown = recognizer.rate_hz, False

    def emit(activities: list[Activity]) -> None:
        nonlocal unknown
        for frame, activity, confidence, _, step in activities:
            if activity is None and not unknown:
                _log.warning("from frame %d on, %s", frame, _UNLIKE)
            unknown = activity is None
            writer.writerow(
                [frame, escape(activity or ""), f"{confidence:.4f}", escape(step or "")]
            )
        sink.flush()

    writer.writerow(["frame", "class", "confidence", "step"])
    try:
        for frames, ticks, own_hz, steps in feed.rows(usual_hz=current_hz):
            if own_hz and own_hz != current_hz:
                _log.info("from row %d on, the rate is %.4g Hz", stream.regridder.received, own_hz)
                emit(stream.set_rate(current_hz := own_hz))
            for row, step in steps.items():
                stream.set_step(step, stream.regridder.received + row)
            emit(stream.push(frames, ticks))
    finally:  # Whatever ends the input, the rows before it get their results.
        emit(stream.flush())
        counts = (feed.bad_rows, stream.regridder.bridged, stream.regridder.gaps)
        if any(counts):
            _log.warning("unreadable rows: %d; short dropouts bridged: %d; long gaps: %d", *counts)
