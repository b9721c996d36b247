"""Finds the cycles of repeated work, and times them."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lara_jax import metrics
from lara_jax.segments import NO_SIGNAL, UNKNOWN
from lara_jax.study.estimate import margin_of_mean
from tfds_lara.names import value_key
from tfds_lara.recording import OTHER

# So many seconds without a known activity are a pause, which is part of no cycle.
PAUSE = 60.0

# As shares of the usual gap: an event that follows sooner belongs to the one before.
_REPEAT, _RESCAN = 0.4, 0.1
# Work is cyclic if at least so many activities, and this share of all, mostly come once a cycle.
_LEAST_MARKERS, _LEAST_SHARE, _MOSTLY = 3, 0.4, 0.8

Times = Float[np.ndarray, " n"]
Events = Sequence[Times]
"""For each recording, in its working time."""


class Timeline(NamedTuple):
    """A recording's intervals in order, in seconds. An empty name is none."""

    names: np.ndarray
    starts: Times
    ends: Times

    def working_time(self, times: Times) -> Times:
        """These times less the pauses before them."""
        idle = [name for name in set(self.names) if not is_work(name)]
        works = ~np.isin(self.names, idle)
        begins = np.append(self.starts[0], self.ends[works])
        lengths = np.append(self.starts[works], self.ends[-1]) - begins
        pauses = lengths >= PAUSE
        return times - (times[:, None] - begins[pauses]).clip(0, lengths[pauses]).sum(axis=1)

    def onsets(self) -> dict[str, Times]:
        firsts, _, names = metrics.runs(self.names)
        return {n: self.starts[firsts[names == n]] for n in set(names.tolist()) if is_work(n)}


class Cycles(NamedTuple):
    """Attributes:
    marker: what starts each.
    begun: how many began. A recording's last has no next start, and so is not timed.
    """

    marker: str
    begun: int
    seconds: Times

    @property
    def mean(self) -> tuple[float, float | None, float | None]:
        """With the 95 % interval for the mean of such cycles."""
        mean, margin = float(self.seconds.mean()), float(margin_of_mean(self.seconds))
        return (
            (mean, None, None) if np.isnan(margin) else (mean, max(mean - margin, 0), mean + margin)
        )


def is_work(name: str) -> bool:
    return value_key(name) not in ("", OTHER, NO_SIGNAL, UNKNOWN)


def from_events(marker: str, events: Events) -> Cycles:
    """Each event starts a cycle, but for a burst of them."""
    starts = _without_repeats(events, _RESCAN)
    return Cycles(marker, sum(map(len, starts)), np.concatenate(list(map(np.diff, starts))))


def from_onsets(onsets: Mapping[str, Events], marker: str | None = None) -> Cycles | None:
    """By this marker or, if the work is cyclic, by the first of those that come once a cycle.

    The others vote on how many cycles lie between two of its onsets, so one that is missed or
    made up does no harm.
    """
    starts = {name: _without_repeats(own, _REPEAT) for name, own in sorted(onsets.items())}
    counts = {name: sum(map(len, own)) for name, own in starts.items()}
    repeated = [name for name, own in starts.items() if max(map(len, own)) > 1]
    usual = np.median([counts[name] for name in repeated] or [0])
    voters = [starts[name] for name in repeated if abs(counts[name] - usual) <= 0.25 * usual]

    def agreement(name: str) -> float:
        return float((np.hstack(_votes(starts[name], voters)) == 1).mean())

    agreements = {name: agreement(name) for name in repeated} if voters else {}
    steady = [name for name in agreements if agreements[name] >= _MOSTLY]
    if len(steady) < max(_LEAST_MARKERS, _LEAST_SHARE * len(repeated)):
        return _timed(marker, starts[marker], [starts[marker]]) if marker in repeated else None
    exact = min(abs(counts[name] - usual) for name in steady) + 0.02 * usual
    best = (name for name in steady if abs(counts[name] - usual) <= exact)
    lead = min(best, key=lambda name: np.median([own[0] for own in starts[name] if len(own)]))
    if (marker := marker or lead) not in repeated:
        return None
    if marker not in steady:  # Of several onsets in one cycle, the first counts.
        pairs = zip(starts[marker], starts[lead], strict=True)
        starts[marker] = [
            own[np.unique(np.searchsorted(led, own, "right"), True)[1]] for own, led in pairs
        ]
    return _timed(marker, starts[marker], voters)


def onsets_of(timelines: Sequence[Timeline], clocks: Sequence[Timeline]) -> dict[str, Events]:
    """Each name's, in the working time of `clocks`."""
    found: dict[str, list[Times]] = collections.defaultdict(lambda: [np.empty(0)] * len(clocks))
    for number, (timeline, clock) in enumerate(zip(timelines, clocks, strict=True)):
        onsets = timeline.onsets()
        times = clock.working_time(np.concatenate([np.empty(0), *onsets.values()]))
        parts = np.split(times, np.cumsum([len(own) for own in onsets.values()]))
        for name, own in zip(onsets, parts, strict=False):
            found[name][number] = own
    return dict(found)


def _without_repeats(events: Events, share: float) -> Events:
    """The usual gap is the one in which most time lies, so flicker does not shorten it."""
    gaps = np.sort(np.concatenate(list(map(np.diff, events))))
    # But for the longest tenth, which may hold other work.
    gaps = gaps[: len(gaps) - len(gaps) // 10]
    if not len(gaps):
        return events
    least, kept = share * gaps[np.searchsorted(np.cumsum(gaps), gaps.sum() / 2)], []
    for times in events:
        own = times[:1].tolist()
        for time in times[1:].tolist():
            if time - own[-1] >= least:
                own.append(time)
        kept.append(np.array(own))
    return kept


def _votes(starts: Events, voters: Sequence[Events]) -> list[np.ndarray]:
    """For each recording, how many onsets each voter has between one start and the next."""
    return [
        np.array([np.diff(np.searchsorted(voter[number], own)) for voter in voters])
        for number, own in enumerate(starts)
    ]


def _timed(marker: str, starts: Events, voters: Sequence[Events]) -> Cycles:
    begun, seconds = 0, [np.empty(0)]
    for own, votes in zip(starts, _votes(starts, voters), strict=True):
        passed = np.cumsum(np.rint(np.median(votes, axis=0)).astype(int))
        numbers, firsts = np.unique(np.append(0, passed)[: len(own)], return_index=True)
        seconds.append(np.repeat(np.diff(own[firsts]) / np.diff(numbers), np.diff(numbers)))
        begun += len(seconds[-1]) + bool(len(own))
    return Cycles(marker, begun, np.concatenate(seconds))
