"""A time study's figures as tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from lara_jax.app.pages.page import clock_time
from lara_jax.app.pages.tables import Row, Table, interval_of
from lara_jax.segments import NO_SIGNAL, UNKNOWN
from lara_jax.study import segment_table
from lara_jax.study.cycles import Cycles
from lara_jax.study.estimate import Estimate
from lara_jax.study.segment_table import Labelled
from lara_jax.study.study import Grouping, Study

_TO_REVIEW = 20
_MARGINS = (0.05, 0.03, 0.02, 0.01)
_SHARES = {"minutes": ".1f", "share": ".1%"}
_RUNS = {"count": "d", "mean (s)": ".1f", "median (s)": ".1f", "longest (s)": ".1f"}
_UNSEEN = ("median (s)", "longest (s)")


def activities(study: Study) -> Table:
    [seconds] = study.seconds(study.whole)
    shares, counts = _only(study.shares(study.whole, study.each)), study.counts()
    decoded = _only(study.shares(study.whole, study.each, checked=False)).times(seconds.sum())
    means = decoded.over(counts._replace(low=counts.low.clip(1)))
    runs = _runs(study.segments, "activity")
    intervals = _ends(shares, shares.times(seconds.sum() / 60), counts, means)
    rows = [
        (name, share * seconds.sum() / 60, share, *runs.get(name, (0, None, None, None)), *ends)
        for name, share, ends in zip(
            study.activities, shares.value.tolist(), intervals, strict=True
        )
        if share or name not in (UNKNOWN, NO_SIGNAL)
    ]
    ends = _interval_columns({"share": ".1%", "minutes": ".1f", "count": ".0f", "mean (s)": ".1f"})
    columns = {"activity": ""} | _SHARES | _RUNS | ends
    caption = "A count is of unbroken runs, and the mean is their length."
    caption += " Both are the model's, which spot checks cannot correct." * bool(study.checks)
    return Table(
        "activities", "Activities", columns, _by_time(rows), caption, bar=2, unseen=_UNSEEN
    )


def groups(study: Study, grouping: Grouping) -> Table:
    rows = [row[1:] for row in _share_rows(study, study.whole, [""], grouping)]
    columns = {"group": ""} | _SHARES | _interval_columns(_SHARES)
    return Table("groups", "Groups of activities", columns, rows, bar=2)


def attributes(study: Study, names: Sequence[str]) -> Table:
    holds = (pl.when(pl.col("attributes").list.contains(pl.lit(n))).then(pl.lit(n)) for n in names)
    runs = {
        k: v for one in holds for k, v in _runs(study.segments.with_columns(own=one), "own").items()
    }
    shares = _share_rows(study, study.whole, [""], study.by_attributes(names), checked=False)
    rows = [(*row[1:4], *runs[row[1]], *row[4:]) for row in shares]
    columns = {"attribute": ""} | _SHARES | _RUNS | _interval_columns(_SHARES)
    caption = "The intervals hold the model's mistakes of activity, not those within an activity."
    return Table("attributes", "Postures and movements", columns, rows, caption, 2, unseen=_RUNS)


def steps(study: Study) -> Table:
    total = study.segments["seconds"].sum()
    runs = segment_table.durations(study.segments, "step").rows()
    rows = [(step, seconds / 60, seconds / total, *rest) for step, seconds, *rest in runs]
    caption = "As reported, and so without an interval; inferred only where there was no report."
    caption += " A break counts towards the step in which it falls."
    return Table("steps", "Steps", {"step": ""} | _SHARES | _RUNS, rows, caption, bar=2)


def cycles(found: Mapping[str, Sequence[Cycles]]) -> Table:
    def row(source: str, one: Cycles) -> Row:
        (mean, *ends), spread = one.mean, np.quantile(one.observed, [0.5, 0, 1]).tolist()
        return one.marker, len(one.seconds), mean, *spread, *ends, one.begun, source

    seconds = dict.fromkeys(("mean (s)", "median (s)", "shortest (s)", "longest (s)"), ".1f")
    columns = {"step": "", "cycles": "d"} | seconds | _interval_columns({"mean (s)": ".1f"})
    caption = (
        "From one start to the next, so the last cycle begun in a recording is not timed. Unusual "
        "pauses of over a minute are left out. The interval is for the mean of more such cycles."
    )
    rows = [row(source, one) for source, own in found.items() for one in own]
    return Table("cycles", "Cycle times", columns | {"begun": "d", "source": ""}, rows, caption)


def shares_by(study: Study, column: str) -> Table:
    """Of each activity within each step, person or recording."""
    names = study.segments[column].drop_nulls().unique().sort().to_list()
    owners = study.segments[column].replace_strict(names, range(len(names)), default=-1).to_numpy()
    columns = {column: "", "activity": ""} | _SHARES | _interval_columns(_SHARES)
    basis = dict(zip(names, map(_basis, study.checks_in(owners)), strict=True))
    rows = [(*row, basis[row[0]]) for row in _share_rows(study, owners, names, study.each)]
    title, unseen = f"Activities by {column}", ["rests on"] * (not study.checks)
    return Table(f"by_{column}", title, columns | {"rests on": ""}, rows, bar=3, unseen=unseen)


def comparison(study: Study, column: str, grouping: Grouping) -> Table:
    """Each value against all the others together. Of two values, the second adds nothing."""
    values = [one.facts[column] for one in study.recordings]
    names, owners = np.unique(values, return_inverse=True)
    owners, rows = owners.repeat([len(one.segments) for one in study.recordings]), list[Row]()
    for number, name in list(enumerate(names.tolist()))[: 1 if len(names) == 2 else None]:
        sides = [np.where(side, 0, -1) for side in (owners == number, owners != number)]
        own, others = (_only(study.shares(side, grouping)) for side in sides)
        difference = study.difference(sides[0], sides[1], grouping).times(100)
        against = names[1] if len(names) == 2 else "the others"
        clear = np.where((difference.low > 0) | (difference.high < 0), "yes", "")
        checks = [int(study.checks_in(side)[0]) for side in sides]
        basis = "{} and {} spot checks".format(*checks) if any(checks) else _basis(0)
        figures = (own.value, others.value, difference.value, clear)
        found = zip(
            grouping.names,
            *(one.tolist() for one in figures),
            _ends(own, others, difference),
            strict=True,
        )
        rows += sorted(
            ((name, str(against), *row, *ends, basis) for *row, ends in found if row[1] or row[2]),
            key=lambda row: -row[3] - row[4],
        )
    shown = {"share": ".1%", "their share": ".1%", "difference (points)": "+.1f"}
    columns = dict.fromkeys(("value", "against", "activity"), "") | shown | {"clear": ""}
    caption = (
        "A difference is clear if its interval leaves out 0. That interval also holds the work's "
        "own ups and downs. Of many differences, one in twenty may look clear by chance."
    )
    columns |= _interval_columns(shown) | {"rests on": ""}
    if study.checks:
        caption += " A side with under 20 spot checks rests on validation; the CSV file says which."
    return Table("comparison", f"Compared by {column}", columns, rows, caption, unseen=["rests on"])


def recordings(study: Study) -> Table:
    owners = np.arange(len(study.recordings)).repeat([len(r.segments) for r in study.recordings])
    rows = [
        (
            one.name,
            one.person,
            *(moment(one, t) for t in (one.segments[0].start, one.segments[-1].end)),
            *(minutes / 60).tolist(),
        )
        for one, own in zip(study.recordings, study.seconds(owners), strict=True)
        for minutes in [np.array([own.sum(), *own[-2:]])]
    ]
    columns = dict.fromkeys(("recording", "person", "from", "to"), "")
    columns |= dict.fromkeys(("minutes", "unknown (min)", "no signal (min)"), ".1f")
    unseen = ["person"] * (not any(one.person for one in study.recordings))
    return Table("recordings", "What was recorded", columns, rows, unseen=unseen)


def checks_needed(study: Study) -> Table | None:
    rows = [
        (f"± {100 * margin:.0f} points", needed[0], max(needed[0] - study.checks, 0), needed[1])
        for margin in _MARGINS
        if (needed := study.checks_needed(margin))
    ]
    columns = {"precision": "", "checks in all": "d", "more to do": "d", "without the model": "d"}
    caption = (
        "About how many random spot checks give every share this precision, whatever the model's "
        "mistakes. Without the model, that is plain work sampling."
    )
    return Table("checks_needed", "Spot checks needed", columns, rows, caption) if rows else None


def review(study: Study) -> Table:
    signal = study.segments.filter(pl.col("activity") != NO_SIGNAL)
    by_name = {one.name: one for one in study.recordings}
    keys = ("recording", "activity", "start", "start_frame", "end_frame", "seconds", "confidence")
    doubtful = segment_table.least_certain(signal, _TO_REVIEW).select(keys).rows()
    rows = [(*row[:2], moment(by_name[row[0]], row[2]), *row[3:]) for row in doubtful]
    columns = dict.fromkeys(("recording", "activity", "at"), "")
    columns |= {"start frame": "d", "end frame": "d", "seconds": ".1f", "confidence": ".0%"}
    caption = "The most doubtful time: a stretch's length times one minus its confidence."
    return Table("review", "Least certain stretches", columns, rows, caption)


def moment(recording: Labelled, seconds: float | None) -> str:
    """By the recording's clock, or from its start."""
    assert seconds is not None
    by_clock = " ".join(recording.clock.readable(seconds)).strip() if recording.clock else ""
    return by_clock or clock_time(seconds - (recording.segments[0].start or 0))


def _share_rows(
    study: Study, owners: np.ndarray, names: Sequence[str], grouping: Grouping, checked: bool = True
) -> list[Row]:
    """The part, the group, minutes, share, and their intervals."""
    shares = study.shares(owners, grouping, checked)
    minutes = shares.times(study.seconds(owners).sum(axis=1, keepdims=True) / 60)
    parts, own = np.nonzero(shares.value)
    order = np.lexsort((-shares.value[parts, own], parts))
    cells = parts[order], own[order]
    minutes, shares = (Estimate(*(part[cells] for part in one)) for one in (minutes, shares))
    found = zip(
        *cells, minutes.value.tolist(), shares.value.tolist(), _ends(minutes, shares), strict=True
    )
    return [
        (names[part], grouping.names[group], *values, *ends) for part, group, *values, ends in found
    ]


def _basis(checks: int) -> str:
    return f"{checks} spot checks" if checks else "validation"


def _runs(segments: pl.DataFrame, column: str) -> dict[str, Row]:
    return {row[0]: row[2:] for row in segment_table.durations(segments, column).rows()}


def _only(estimate: Estimate) -> Estimate:
    return Estimate(*(part[0] for part in estimate))


def _ends(*estimates: Estimate) -> Iterator[list[Any]]:
    """For each row, the low and the high end of each. One that is not known is None."""
    ends = np.column_stack([end for one in estimates for end in one[1:]])
    return iter(np.where(np.isfinite(ends), ends.astype(object), np.array(None)).tolist())


def _interval_columns(formats: Mapping[str, str]) -> dict[str, str]:
    return {end: spec for heading, spec in formats.items() for end in interval_of(heading)}


def _by_time(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row[1], row[0]))
