"""A time study: its figures, each with an interval."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from lara_jax.decoders.record import Record
from lara_jax.segments import NO_SIGNAL, UNKNOWN
from lara_jax.study import model_errors, spot_checks
from lara_jax.study.cycles import Cycles, Rounds, Timeline, WorkingTime, from_scans
from lara_jax.study.estimate import Estimate, margin_of_mean, with_margin
from lara_jax.study.segment_table import Labelled, segment_table
from tfds_lara.names import positions, vocabulary

UNGROUPED = "(ungrouped)"

# With fewer recordings than the first, a part's spread is taken between the second's slices.
_ENOUGH_RECORDINGS, _SLICES = 5, 8
_LEAST_CHECKS = 20

Owners = Int[np.ndarray, " segments"]
"""The part that each segment belongs to, or -1."""


class Answer(NamedTuple):
    recording: str
    frame: int
    activity: str


class Grouping(NamedTuple):
    """How much of each activity belongs to each group."""

    names: Sequence[str]
    members: Float[np.ndarray, "activities groups"]


class Study:
    """Attributes:
    activities: the model's classes, those that only answers name, and the two kinds of blank.
    record: the decoder's mistakes on validation. Without it or answers, there are no intervals.
    """

    def __init__(
        self,
        recordings: Sequence[Labelled],
        class_names: Sequence[str],
        record: Record | None = None,
        answers: Sequence[Answer] = (),
    ) -> None:
        self.recordings, self.record, self.classes = recordings, record, len(class_names)
        self.segments, named = segment_table(recordings), [one.activity for one in answers]
        new = (
            n
            for n in vocabulary(named)
            if positions([n], [*class_names, UNKNOWN, NO_SIGNAL])[0] < 0
        )
        self.activities = [*class_names, *new, UNKNOWN, NO_SIGNAL]
        numbers = {name: number for number, name in enumerate(self.activities)}
        self._decoded = self.segments["activity"].replace_strict(numbers).to_numpy()
        self._seconds = self.segments["seconds"].to_numpy()
        self._answered, self._checked = positions(named, self.activities), self._holding(answers)
        self.whole: Owners = np.zeros(len(self.segments), int)

    @property
    def checks(self) -> int:
        return len(self._answered)

    @property
    def each(self) -> Grouping:
        return Grouping(self.activities, np.eye(len(self.activities)))

    def grouped(self, groups: Mapping[str, str]) -> Grouping:
        """From the group of each activity. Blanks stay apart."""
        labels = [*groups.values(), UNGROUPED]
        own = [
            labels[at] for at in positions(self.activities[:-2], list(groups))
        ] + self.activities[-2:]
        names = vocabulary(own)
        return Grouping(names, np.eye(len(names))[positions(own, names)])

    def by_attributes(self, names: Sequence[str]) -> Grouping:
        """Each holds for the share of an activity's time in which the model saw it."""
        holds = [self.segments["attributes"].list.contains(pl.lit(n)).to_numpy() for n in names]
        seconds = [self.seconds(np.where(own, 0, -1))[0] for own in holds]
        return Grouping(names, (seconds / self.seconds(self.whole).clip(1e-9)).T)

    def seconds(self, owners: Owners) -> Float[np.ndarray, "parts activities"]:
        """As decoded."""
        return self._sums(owners, self._seconds)

    def shares(self, owners: Owners, grouping: Grouping, checked: bool = True) -> Estimate:
        """`[parts, groups]`. Where a part has answers, and if `checked`, they correct it."""
        seconds, known, members = self.seconds(owners), slice(self.classes), grouping.members
        decoded = seconds / seconds.sum(axis=1, keepdims=True).clip(1e-9)
        found = with_margin(decoded @ members, np.nan)
        if self.record:
            counts = self._sums(owners, self.segments["begins"].to_numpy())[:, known]
            own = model_errors.shares(self.record, decoded[:, known], counts, members[known])
            found = Estimate(*(part + (found.value - own.value) for part in own))
            # The record says nothing of what only answers name.
            found.high[:, members[self.classes : -2].any(axis=0)] = np.nan
            found.low[np.isnan(found.high)] = np.nan
        parts = owners[self._checked]
        for part in np.flatnonzero(self.checks_in(owners)) if checked else ():
            rows = (row[parts == part] for row in (self._decoded[self._checked], self._answered))
            guessed, answered = (np.eye(len(members), dtype=bool)[row] for row in rows)
            each = spot_checks.shares(decoded[part], guessed, answered).value
            sides = (guessed @ members > 0, answered @ members > 0)
            corrected = spot_checks.shares(decoded[part] @ members, *sides).around(each @ members)
            for whole, own_part in zip(found, corrected, strict=True):
                whole[part] = own_part
        return found

    def checks_in(self, owners: Owners) -> Int[np.ndarray, " parts"]:
        """How many answers each part rests on. A few of many say too little, and count as none."""
        parts = owners[self._checked]
        counts = np.bincount(parts[parts >= 0], minlength=max(owners.max(), 0) + 1)
        return counts * (counts >= min(_LEAST_CHECKS, self.checks))

    def counts(self) -> Estimate:
        """Of each activity's runs."""
        [decoded] = self._sums(self.whole, self.segments["begins"].to_numpy())
        if not self.record:
            return with_margin(decoded, np.nan)
        known = model_errors.counts(self.record, decoded[: self.classes])
        return Estimate(*(np.append(part, decoded[self.classes :]) for part in known))

    def difference(self, first: Owners, second: Owners, grouping: Grouping) -> Estimate:
        """Of two parts' shares, with the model's error and the work's own ups and downs."""
        sides = (
            self.shares(own, grouping).plus(with_margin(np.zeros(1), self._spread(own, grouping)))
            for own in (first, second)
        )
        return Estimate(*(part[0] for part in Estimate.minus(*sides)))

    def agreement(self) -> Estimate:
        """The share of the answers that the model had right."""
        right = (self._decoded[self._checked] == self._answered).sum()
        return spot_checks.proportion(np.array(right), np.array(self.checks))

    def checks_needed(self, margin: float) -> tuple[int, int] | None:
        """In all, by the mistakes that answers and the record show: with the model, and without."""
        count, [seconds] = len(self.activities), self.seconds(self.whole)
        mixed = np.zeros((count, count))
        np.add.at(mixed, (self._decoded[self._checked], self._answered), 1)
        if not (self.record or self.checks):
            return None
        if self.record:
            mixed[: self.classes, : self.classes] += model_errors.mixtures(self.record)
        mixed += 1e-3 * np.eye(count)
        joint = seconds[:, None] / seconds.sum() * mixed / mixed.sum(axis=1, keepdims=True)
        return spot_checks.checks_needed(
            joint.sum(axis=1), joint.sum(axis=0), joint.diagonal(), margin
        )

    def cycles(self, marker: str | None = None) -> dict[str, list[Cycles]]:
        """By their source: `scanner`, `step` or `activity`. The best to go by is first."""
        working = WorkingTime(timelines := self._timelines("activity"))
        steps, activities = working.onsets(self._timelines("step")), working.onsets(timelines)
        by_step, by_activity = Rounds(steps), Rounds(activities)
        lead = marker if marker in steps else by_step.lead
        found: dict[str, Iterable[Cycles | None]] = {
            "scanner": [
                from_scans(working.of([np.array(r.cycle_starts) for r in self.recordings]))
            ],
            "step": map(by_step.by, sorted(steps, key=lambda name: name != lead)),
            "activity": [by_activity.by(marker if marker in activities else by_activity.lead)],
        }
        first = "step" if marker in steps else "activity" if marker else "scanner"
        timed = {source: list(filter(None, found[source])) for source in {first: 0} | found}
        return {source: own for source, own in timed.items() if own}

    def _timelines(self, column: str) -> list[Timeline]:
        table = self.segments.select(pl.col(column).fill_null(""), "start", "end")
        cuts = np.cumsum([len(one.segments) for one in self.recordings])[:-1]
        names, starts, ends = (np.split(own.to_numpy(), cuts) for own in table.get_columns())
        return list(map(Timeline, names, starts, ends, strict=True))

    def _holding(self, answers: Sequence[Answer]) -> Int[np.ndarray, " answers"]:
        """The segment that holds each."""
        ends = np.cumsum((self.segments["end_frame"] - self.segments["start_frame"]).to_numpy())
        firsts = np.cumsum([0, *(one.segments[-1].end_frame for one in self.recordings)])
        owners = positions((one.recording for one in answers), [r.name for r in self.recordings])
        return np.searchsorted(ends, firsts[owners] + [one.frame for one in answers], "right")

    def _sums(self, owners: Owners, values: np.ndarray) -> Float[np.ndarray, "parts activities"]:
        sums = np.zeros((max(owners.max(), 0) + 1, len(self.activities)))
        np.add.at(sums, (owners[owners >= 0], self._decoded[owners >= 0]), values[owners >= 0])
        return sums

    def _spread(self, part: Owners, grouping: Grouping) -> Float[np.ndarray, " groups"]:
        """How far its shares might lie from those of more such work."""
        units = np.unique(
            self.segments["recording"].rle_id().to_numpy()[part == 0], return_inverse=True
        )[1]
        by_activity = np.eye(len(self.activities))[self._decoded[part == 0]]
        seconds = self._seconds[part == 0, None] * by_activity @ grouping.members
        if units.max() + 1 >= _ENOUGH_RECORDINGS:
            sums = np.add.reduceat(seconds, np.flatnonzero(np.diff(units, prepend=-1)))
        else:
            passed = np.cumsum(np.pad(seconds, ((1, 0), (0, 0))), axis=0)
            edges = np.linspace(0, passed[-1].sum(), _SLICES + 1)
            sums = np.diff([np.interp(edges, passed.sum(axis=1), own) for own in passed.T]).T
        totals = sums.sum(axis=1, keepdims=True)
        return margin_of_mean((sums - totals * sums.sum(axis=0) / totals.sum()) / totals.mean())
