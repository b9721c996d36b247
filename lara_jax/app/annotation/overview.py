"""What the page needs to know of a recording, apart from its labels and its values."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from lara_jax import metrics
from lara_jax.app.annotation.labels import Label
from lara_jax.app.annotation.signals import Signals
from tfds_lara.catalog import Entry
from tfds_lara.channels import find_triples
from tfds_lara.figure import Figure
from tfds_lara.files import find
from tfds_lara.formats.intervals import frame_times
from tfds_lara.recording import Recording

_VIDEOS = (".mp4", ".webm", ".mov", ".m4v", ".ogv", ".mkv")
_KNOTS, _LONG_STEP = 1000, 5


@dataclasses.dataclass(frozen=True)
class Lane:
    """Channels that are drawn together, and the values that it spans."""

    name: str
    channels: list[int]
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Overview:
    """Attributes:
    knots: some frames, and their seconds since the start; none if the rate is unknown.
    gaps: the frames after which the clock jumps.
    """

    frames: int
    rate: float | None
    knots: list[list[float]]
    gaps: list[int]
    lanes: list[Lane]
    steps: list[Label]
    notes: list[str]
    figure: dict[str, Any] | None


def overview(recording: Recording, signals: Signals, figure: Figure | None) -> Overview:
    steps = []
    if recording.steps is not None:
        runs = np.transpose(metrics.runs(recording.steps)).tolist()
        steps = [Label(start, end, recording.step_names[at]) for start, end, at in runs if at >= 0]
    drawn = figure and {name: getattr(figure, name) for name in ("bones", "sides", "axes", "size")}
    (knots, gaps), lanes, notes = _clock(recording), _lanes(signals), list(recording.notes)
    notes += [f"its clock jumps {len(gaps)} time(s), marked red on the ruler"] * bool(gaps)
    notes += ["where a line breaks off, there is no signal"] * bool(np.isnan(signals.bins).any())
    return Overview(
        len(recording.frames), recording.rate_hz, knots, gaps, lanes, steps, notes, drawn
    )


def video_of(entry: Entry, data: Path) -> Path | None:
    """None too for a link that leads out of the folder."""
    file = find(entry.directory, *(entry.name + suffix for suffix in _VIDEOS))
    return file.path if file and file.path.resolve().is_relative_to(data) else None


def _clock(recording: Recording) -> tuple[list[list[float]], list[int]]:
    if not recording.rate_hz:
        return [[], []], []
    times, period = frame_times(recording), 1 / recording.rate_hz
    times = np.append(times, times[-1] + period)
    gaps = np.flatnonzero(np.diff(times) > _LONG_STEP * period)[: 10 * _KNOTS]
    frames = np.unique([*np.linspace(0, len(times) - 1, _KNOTS).astype(int), *gaps, *gaps + 1])
    return [frames.tolist(), (times[frames] - times[0]).round(4).tolist()], gaps.tolist()


def _lanes(signals: Signals) -> list[Lane]:
    channels, ranges = signals.recording.channels, signals.ranges()
    # Read without their R, LARa's angles come in threes too.
    triples = find_triples([name.replace("_R", "_r") for name in channels]).tolist()
    grouped = {channel for triple in triples for channel in triple}
    lanes = []
    for own in sorted([*triples, *([at] for at in range(len(channels)) if at not in grouped)]):
        letters = zip(channels[own[0]], channels[own[-1]], strict=True)
        name = "".join(first for first, last in letters if first == last).strip("_ ") or "x, y, z"
        lanes.append(Lane(name, own, float(ranges[own].min()), float(ranges[own].max())))
    return lanes
