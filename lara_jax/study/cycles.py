"""Finds the cycles of repeated work, and times them.

Events lie on one axis of working time, where recordings are too far apart for a cycle to span two.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax import metrics
from lara_jax.segments import NO_SIGNAL, UNKNOWN
from lara_jax.study.estimate import margin_of_mean
from tfds_lara.names import value_key
from tfds_lara.recording import OTHER

# A pause has no known activity for so many seconds, and this many times as long as most cycles do.
_PAUSE, _UNUSUAL = 60.0, 3
_APART = 1e8
# As shares of the usual gap: an event that follows sooner belongs to the one before.
_REPEAT, _RESCAN = 0.4, 0.1
# Work is cyclic if at least so many activities, and this share of all, mostly come once a cycle.
_LEAST_MARKERS, _LEAST_SHARE, _MOSTLY = 3, 0.4, 0.8

Times = Float[np.ndarray, " n"]


class Timeline(NamedTuple):
    """A recording's intervals in order, in seconds. An empty name is none."""

    names: np.ndarray
    starts: Times
    ends: Times

    def onsets(self) -> tuple[np.ndarray, Times]:
        """The name and the start of each run of work."""
        firsts, _, names = metrics.runs(self.names)
        works = _are_work(names)
        return names[works], self.starts[firsts[works]]


class WorkingTime:
    """Takes the pauses out of recordings, by their activities."""

    def __init__(self, activities: Sequence[Timeline]) -> None:
        self._origins, self._pauses = [one.starts[0] for one in activities], []
        for one in activities:
            works, counts = _are_work(one.names), collections.Counter(one.onsets()[0].tolist())
            begins = np.append(one.starts[0], one.ends[works])
            lengths = np.append(one.starts[works], one.ends[-1]) - begins
            rounds = int(np.median([*counts.values()] or [0]))
            usual = np.append(-np.sort(-lengths), 0)[max(rounds // 2, 1)]
            pauses = lengths >= max(_PAUSE, _UNUSUAL * usual)
            waiting = usual if _UNUSUAL * usual > _PAUSE else 0
            self._pauses.append((begins[pauses], lengths[pauses] - waiting))

    def of(self, events: Sequence[Times]) -> Times:
        """From each recording's own seconds."""
        parts = (
            times - origin - (times[:, None] - begins).clip(0, lengths).sum(axis=1)
            for times, origin, (begins, lengths) in zip(
                events, self._origins, self._pauses, strict=True
            )
        )
        return np.concatenate([own + number * _APART for number, own in enumerate(parts)])

    def onsets(self, timelines: Sequence[Timeline]) -> dict[str, Times]:
        names, events = zip(*(one.onsets() for one in timelines), strict=True)
        joined, times = np.concatenate(names), self.of(events)
        return {name: times[joined == name] for name in sorted(set(joined.tolist()))}


class Cycles(NamedTuple):
    """Attributes:
    marker: what starts each.
    begun: how many began. A recording's last has no next start, and so is not timed.
    observed: the `seconds` whose start and end were both seen. The others share a longer gap.
    """

    marker: str
    begun: int
    seconds: Times
    observed: Times

    @property
    def mean(self) -> tuple[float, float | None, float | None]:
        """With the 95 % interval for the mean of such cycles."""
        mean, margin = float(self.seconds.mean()), float(margin_of_mean(self.seconds))
        return (
            (mean, None, None) if np.isnan(margin) else (mean, max(mean - margin, 0), mean + margin)
        )


class Rounds:
    """The cycles that the onsets of activities or steps show.

    Those that come about once a cycle vote on how many cycles lie between two starts, so a start
    that is missed or made up does no harm.

    Attributes:
      lead: the first of them, if the work is cyclic.
    """

    def __init__(self, onsets: Mapping[str, Times]) -> None:
        starts = {name: _without_repeats(own, _REPEAT) for name, own in onsets.items()}
        self._starts = starts = {name: own for name, own in starts.items() if len(_gaps(own))}
        usual = np.median([len(own) for own in starts.values()] or [0])
        excess = {name: abs(len(own) - usual) / usual for name, own in starts.items()}
        self._voters = [own for name, own in starts.items() if excess[name] <= 0.25]
        self._steady = [
            n for n in starts if self._voters and (self._votes(starts[n]) == 1).mean() >= _MOSTLY
        ]
        self.lead = None
        if len(self._steady) >= max(_LEAST_MARKERS, _LEAST_SHARE * len(starts)):
            least = min(excess[name] for name in self._steady)
            whole = (name for name in self._steady if excess[name] <= least + 0.02)
            self.lead = min(whole, key=lambda name: np.median(_firsts(starts[name]) % _APART))

    def by(self, marker: str | None) -> Cycles | None:
        if marker is None or (starts := self._starts.get(marker)) is None:
            return None
        if self.lead is None:
            return Cycles(marker, len(starts), _gaps(starts), _gaps(starts))
        if marker not in self._steady:  # Of several onsets in one cycle, the first counts.
            led = self._starts[self.lead]
            starts = starts[np.unique(np.searchsorted(starts, led).clip(max=len(starts) - 1))]
        passed = np.ones(len(starts) - 1, int)
        passed[np.diff(starts) < _APART / 2] = np.rint(np.median(self._votes(starts), axis=0))
        kept = starts[np.append(True, passed > 0)]
        within, passed = np.diff(kept) < _APART / 2, passed[passed > 0]
        gaps, counts = _gaps(kept), passed[within]
        if 2 * (counts == 1).sum() <= counts.sum():  # Most cycles go without it.
            return None
        seconds = np.repeat(gaps / counts, counts)
        return Cycles(marker, 1 + int(passed.sum()), seconds, gaps[counts == 1])

    def _votes(self, starts: Times) -> Int[np.ndarray, "voters gaps"]:
        """How many onsets each voter has between one start and the next."""
        votes = np.diff([np.searchsorted(voter, starts) for voter in self._voters])
        return votes[:, np.diff(starts) < _APART / 2]


def is_work(name: str) -> bool:
    return value_key(name) not in ("", OTHER, NO_SIGNAL, UNKNOWN)


def from_scans(events: Times) -> Cycles | None:
    """Each event starts a cycle, but for a burst of them."""
    starts = _without_repeats(events, _RESCAN)
    gaps = _gaps(starts)
    return Cycles("(scanner)", len(starts), gaps, gaps) if len(gaps) else None


def _are_work(names: np.ndarray) -> np.ndarray:
    works = {name: is_work(name) for name in set(names.tolist())}
    return np.array([works[name] for name in names.tolist()], bool)


def _gaps(events: Times) -> Times:
    gaps = np.diff(events)
    return gaps[gaps < _APART / 2]


def _firsts(events: Times) -> Times:
    return events[np.diff(events, prepend=-_APART) >= _APART / 2]


def _without_repeats(events: Times, share: float) -> Times:
    """The usual gap is the one in which most time lies, so flicker does not shorten it."""
    gaps = np.sort(_gaps(events))
    # But for the longest tenth, which may hold other work.
    if not len(gaps := gaps[: len(gaps) - len(gaps) // 10]):
        return events
    least, kept = share * gaps[np.searchsorted(np.cumsum(gaps), gaps.sum() / 2)], [events[0]]
    for time in events[1:].tolist():
        if time - kept[-1] >= least:
            kept.append(time)
    return np.array(kept)
