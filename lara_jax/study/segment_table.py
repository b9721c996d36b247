"""The segments of a study's recordings as one table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from lara_jax.segments import Segment
from tfds_lara.clock import Clock

SECONDS = pl.col("seconds")

_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("recording", "person", "activity", "step"), pl.String),
    "attributes": pl.List(pl.String),
    **dict.fromkeys(("start_frame", "end_frame"), pl.Int64),
    **dict.fromkeys(("start", "end", "confidence"), pl.Float64),
}


class Labelled(NamedTuple):
    """Attributes:
    cycle_starts: a scanner's, in the seconds of the segments.
    facts: the values by which it can be compared.
    notes: what was assumed about it.
    stepped: whether steps were reported.
    """

    name: str
    person: str
    segments: Sequence[Segment]
    cycle_starts: Sequence[float] = ()
    clock: Clock | None = None
    facts: Mapping[str, str] = {}
    notes: Sequence[str] = ()
    stepped: bool = False


def segment_table(recordings: Sequence[Labelled]) -> pl.DataFrame:
    rows = [
        (
            one.name,
            one.person or "(unnamed)",
            s.name,
            s.step,
            [*s.attributes],
            *s[:2],
            s.start,
            s.end,
            s.confidence,
        )
        for one in recordings
        for s in one.segments
    ]
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    table = table.with_columns(seconds=pl.col("end") - pl.col("start"))
    return table.with_columns(begins=begins("activity"))


def begins(column: str) -> pl.Expr:
    """Whether a run of `column` begins: also at a recording's start, and after a gap."""
    parted = (pl.col("start") - pl.col("end").shift() > 1e-3).fill_null(True)
    return parted | (pl.struct("recording", column).rle_id().diff() != 0).fill_null(True)


def durations(segments: pl.DataFrame, column: str) -> pl.DataFrame:
    """For each value of `column`: the count of its runs, and their seconds."""
    run = begins(column).cum_sum().alias("run")
    runs = segments.group_by(run).agg(pl.first(column), SECONDS.sum()).drop_nulls(column)
    figures = {"mean": SECONDS.mean(), "median": SECONDS.median(), "longest": SECONDS.max()}
    rows = runs.group_by(column).agg(SECONDS.sum(), count=pl.len(), **figures)
    return rows.sort("seconds", column, descending=[True, False])


def least_certain(segments: pl.DataFrame, count: int) -> pl.DataFrame:
    """The segments with the most doubtful time."""
    doubt = (1 - pl.col("confidence")) * SECONDS
    return segments.sort(doubt, descending=True, maintain_order=True).head(count)
