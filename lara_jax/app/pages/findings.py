"""What a time study found, and how far to trust it, in sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lara_jax import metrics
from lara_jax.app.pages.tables import Table, interval_of
from lara_jax.study.cycles import is_work
from lara_jax.study.study import Study
from tfds_lara.names import value_key
from tfds_lara.recording import OTHER

_MOST = 3


def findings(study: Study, tables: Mapping[str, Table]) -> Iterator[str]:
    if "groups" in tables:
        groups = (f"{row['group']} {_figure(row, 'share')}" for row in _rows(tables["groups"]))
        yield f"The time divides into {', '.join(groups)}."
    rows = [row for row in _rows(tables["activities"]) if row["share"]]
    if most := [f"{r['activity']}, {_figure(r, 'share')}" for r in rows if is_work(r["activity"])]:
        yield f"Of the activities, most time went to {'; then '.join(most[:_MOST])}."
    for row in (row for row in rows if value_key(row["activity"]) == OTHER):
        yield f"{_figure(row, 'share')} of the time is other: between the named activities."
    if "cycles" in tables:
        row = _rows(tables["cycles"])[0]
        marker = "a scan" if row["source"] == "scanner" else row["step"]
        yield (
            f"{row['begun']} cycles began, each with {marker}. The {row['cycles']} timed to the "
            f"next start took {_figure(row, 'mean (s)', '.1f', ' s')} on average."
        )
    if "comparison" in tables:
        clear = [row for row in _rows(tables["comparison"]) if row["clear"]]
        for row in sorted(clear, key=lambda row: -abs(row["difference (points)"]))[:_MOST]:
            difference = _figure(row, "difference (points)", "+.1f", " points")
            yield f"{row['value']} against {row['against']}: {row['activity']} {difference}."
        if not clear and (study.record or study.checks):
            yield f"{tables['comparison'].title}, no difference is beyond its uncertainty."
    [seconds] = study.seconds(study.whole)
    blanks = ("is unlike anything the model has seen", "has no signal")
    fate = "The spot checks say what it was" if study.checks else "It counts as no activity"
    for own, what in zip(seconds[-2:], blanks, strict=True):
        if own:
            yield f"{own / seconds.sum():.1%} of the time, {own / 60:.1f} minutes, {what}. {fate}."


def trust(study: Study) -> Iterator[str]:
    if study.record:
        confusion = np.array(study.record.confusion)
        yield (
            f"On its validation recordings, with {sum(study.record.true):,} labelled stretches, "
            f"the model named {metrics.overall_scores(confusion).accuracy:.0%} of the time rightly "
            f"and misplaced {metrics.misplaced(confusion):.1%} in the totals."
        )
    if study.checks:
        value, low, high = study.agreement()
        yield f"It agrees with {value:.0%} ({low:.0%} to {high:.0%}) of {study.checks} spot checks."
        yield (
            "Shares and minutes are corrected by these checks. Their 95 % intervals, in brackets, "
            "hold however wrong the model is. A row that rests on validation had too few checks."
        )
    elif study.record:
        yield (
            "The 95 % intervals, in brackets, assume that it errs here as it did there. Other "
            "people, work or sensors can make it worse: only spot checks would show that."
        )
    else:
        yield "Its mistakes are not on record, so shares have no interval without spot checks."


def _rows(table: Table) -> list[dict[str, Any]]:
    return [dict(zip(table.headings, row, strict=True)) for row in table.rows]


def _figure(row: Mapping[str, Any], heading: str, spec: str = ".1%", unit: str = "") -> str:
    low, high = (row[end] for end in interval_of(heading))
    interval = (
        ""
        if low is None or f"{low:{spec}}" == f"{high:{spec}}"
        else f" ({low:{spec}} to {high:{spec}})"
    )
    return f"{row[heading]:{spec}}{unit}{interval}"
