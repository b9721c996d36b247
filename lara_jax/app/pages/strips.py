"""A recording as a strip for each activity, darker where it takes more of the time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lara_jax import metrics
from lara_jax.app.pages.page import clock_time
from lara_jax.study.segment_table import Labelled

_BINS, _SHADES, _TICKS = 600, 3, 6


class Strips(NamedTuple):
    """Attributes:
    lanes: each name, with an SVG path for each shade.
    ticks: each one's place in percent, and its time.
    """

    title: str
    lanes: list[tuple[str, list[str]]]
    ticks: list[tuple[float, str]]


def strips(recording: Labelled, names: Sequence[str | None], order: Sequence[str]) -> Strips:
    """From a name for each segment. Time that was not recorded takes no room."""
    starts, ends = np.array([(s.start, s.end) for s in recording.segments]).T
    passed = np.append(0, np.cumsum(ends - starts))
    edges, lanes = np.linspace(0, passed[-1], _BINS + 1), []
    for name in filter(set(names).__contains__, order):
        own = np.append(0, np.cumsum((ends - starts) * (np.array(names) == name)))
        shares = np.diff(np.interp(edges, passed, own)) / edges[1]
        firsts, lasts, shades = metrics.runs(np.ceil(_SHADES * shares - 0.05))
        bars = np.array([f"M{first} 0H{last}" for first, last in zip(firsts, lasts, strict=True)])
        lanes.append((name, ["".join(bars[shades == n + 1]) for n in range(_SHADES)]))

    places = np.arange(_TICKS) / _TICKS
    holding = np.searchsorted(passed, places * passed[-1], "right") - 1
    times = starts[holding] + places * passed[-1] - passed[holding]
    readable = [recording.clock.readable(t) if recording.clock else ("", "") for t in times]
    labels = [
        own[:8] or clock_time(t - starts[0]) for (_, own), t in zip(readable, times, strict=True)
    ]
    title = ", ".join(filter(None, [recording.name, readable[0][0]]))
    return Strips(title, lanes, list(zip((100 * places).tolist(), labels, strict=True)))
