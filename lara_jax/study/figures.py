"""A study's figures, each from a table of segments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lara_jax.segments import Segment

NO_SIGNAL = "(no signal)"

_SECONDS = pl.col("seconds")
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("recording", "person", "activity", "step"), pl.String),
    "attributes": pl.List(pl.String),
    **dict.fromkeys(("start_frame", "end_frame"), pl.Int64),
    **dict.fromkeys(("start", "end", "confidence"), pl.Float64),
}


class Labelled(NamedTuple):
    name: str
    person: str
    segments: Sequence[Segment]
    cycle_starts: Sequence[float] = ()


def segment_table(recordings: Sequence[Labelled]) -> pl.DataFrame:
    """A row for each segment. Times are seconds from the start of its recording."""
    rows = [
        s._asdict() | {"recording": name, "person": person or None, "attributes": [*s.attributes]}
        for name, person, segments, _ in recordings
        for s in segments
    ]
    table = pl.DataFrame(rows, _SCHEMA).with_columns(
        pl.col("person").fill_null("(unnamed)"), pl.col("activity").fill_null(NO_SIGNAL)
    )
    table = table.with_columns(pl.col("start", "end") - pl.first("start").over("recording"))
    return table.with_columns(seconds=pl.col("end") - pl.col("start"))


def durations(segments: pl.DataFrame, column: str) -> pl.DataFrame:
    """For each value of `column`: minutes, share, count, and the mean, median and longest run."""
    rows = (
        _runs(segments, column)
        .group_by(column)
        .agg(
            minutes=_SECONDS.sum() / 60,
            share=_SECONDS.sum() / segments["seconds"].sum(),
            count=pl.len(),
            mean=_SECONDS.mean(),
            median=_SECONDS.median(),
            longest=_SECONDS.max(),
        )
    )
    return rows.sort("share", column, descending=[True, False])


def attribute_durations(segments: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    holds = (pl.when(pl.col("attributes").list.contains(pl.lit(n))).then(pl.lit(n)) for n in names)
    rows = pl.concat(durations(segments.with_columns(attribute=one), "attribute") for one in holds)
    return rows.sort("share", "attribute", descending=[True, False])


def cycles(segments: pl.DataFrame) -> pl.DataFrame:
    """From one start of a step to its next: the count, mean, median, shortest and longest."""
    runs, cycle = _runs(segments, "step"), pl.col("cycle")
    runs = runs.with_columns(cycle=pl.col("start").diff().over("recording", "step"))
    figures = {
        "mean": cycle.mean(),
        "median": cycle.median(),
        "min": cycle.min(),
        "max": cycle.max(),
    }
    return runs.drop_nulls("cycle").group_by("step").agg(pl.len(), **figures).sort("step")


def scanned_cycles(recordings: Sequence[Labelled]) -> list[tuple[Any, ...]]:
    """The same figures between the starts of cycles that a scanner marked, if there are any."""
    if not len(times := np.concatenate([np.diff(one.cycle_starts) for one in recordings])):
        return []
    return [
        (
            "(scanner)",
            len(times),
            *map(float, (times.mean(), np.median(times), min(times), max(times))),
        )
    ]


def shares(segments: pl.DataFrame, column: str) -> pl.DataFrame:
    """The minutes and share of each activity within each value of `column`."""
    totals = segments.drop_nulls(column).group_by(column, "activity").agg(_SECONDS.sum())
    totals = totals.sort(column, "seconds", "activity", descending=[False, True, False])
    share = _SECONDS / _SECONDS.sum().over(column)
    return totals.select(column, "activity", minutes=_SECONDS / 60, share=share)


def least_certain(segments: pl.DataFrame, count: int) -> pl.DataFrame:
    """The segments with the most doubtful time."""
    doubt, known = (1 - pl.col("confidence")) * _SECONDS, pl.col("activity") != NO_SIGNAL
    return segments.filter(known).sort(doubt, descending=True, maintain_order=True).head(count)


def _runs(segments: pl.DataFrame, column: str) -> pl.DataFrame:
    """Joins neighbours that agree in `column`, unless a gap or a recording's end parts them."""
    parted = (pl.col("start") - pl.col("end").shift() > 1e-3).fill_null(True).cum_sum()
    run = pl.struct("recording", column, parted.alias("stretch")).rle_id().alias("run")
    firsts = pl.first("recording", column, "start")
    return (
        segments.group_by(run, maintain_order=True).agg(firsts, _SECONDS.sum()).drop_nulls(column)
    )
