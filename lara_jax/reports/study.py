"""The time study: where the time went, by activity, step, person and recording."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from lara_jax.prediction.segments import Segment
from lara_jax.reports import page
from lara_jax.reports.tables import Table
from lara_jax.spec import ModelSpec

_NO_SIGNAL = "(no signal)"
_TO_REVIEW = 20
_MOST_TIMELINES = 60


class Labelled(NamedTuple):
    name: str
    person: str
    segments: Sequence[Segment]


def study_files(
    recordings: Sequence[Labelled], spec: ModelSpec, notes: Sequence[str]
) -> dict[str, bytes]:
    segments = pl.concat(map(_frame, recordings))
    if any(recording.segments[0].start is None for recording in recordings):
        notes = [*notes, "The sample rate is unknown, so each frame counts as a second."]
    stepped = segments["step"].is_not_null().any()
    tables = [
        _durations(_joined(segments, "activity"), "activity", "activities", "Activities", segments)
    ]
    if spec.attribute_names and spec.attribute_outputs:
        tables.append(_attributes(segments, spec))
    if stepped:
        tables += [
            _durations(_joined(segments, "step"), "step", "steps", "Steps", segments),
            _cycles(segments),
        ]
        tables.append(_shares(segments.filter(pl.col("step").is_not_null()), "step"))
    if any(recording.person for recording in recordings):
        tables.append(_shares(segments, "person"))
    tables += [_shares(segments, "recording"), _review(segments)]

    timelines = []
    for (name,), own in segments.group_by("recording", maintain_order=True):
        spans = (own["start"].to_numpy(), own["end"].to_numpy())
        lanes = ("activity", "step") if own["step"].is_not_null().any() else ("activity",)
        timelines.append(
            page.timeline(name, [page.Track(lane, *spans, own[lane].to_list()) for lane in lanes])
        )
    if len(timelines) > _MOST_TIMELINES:
        notes = [
            *notes,
            f"Timelines show the first {_MOST_TIMELINES} recordings; the tables cover all.",
        ]
    return page.page_files(
        "study.html",
        tables,
        notes=notes,
        recordings=len(recordings),
        total=page.clock_time(float(segments["seconds"].sum())),
        timeline=[row for rows in timelines[:_MOST_TIMELINES] for row in rows],
        palettes={
            "activity": page.colours(spec.class_names)
            | ({_NO_SIGNAL: "#ccc"} if _NO_SIGNAL in segments["activity"] else {}),
            "step": page.colours(segments["step"].drop_nulls().unique().sort(), muted=True),
        },
    )


def _frame(recording: Labelled) -> pl.DataFrame:
    origin = recording.segments[0].start or 0
    rows = [
        (
            s.activity or _NO_SIGNAL,
            s.step,
            list(s.attributes),
            s.start_frame,
            s.end_frame,
            float(s.start_frame if s.start is None else s.start - origin),
            float(s.end_frame if s.end is None else s.end - origin),
            s.confidence,
        )
        for s in recording.segments
    ]
    schema: dict[str, Any] = {
        "activity": pl.String,
        "step": pl.String,
        "attributes": pl.List(pl.String),
    }
    schema |= {"start_frame": pl.Int64, "end_frame": pl.Int64} | dict.fromkeys(
        ("start", "end", "confidence"), pl.Float64
    )
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        recording=pl.lit(recording.name),
        person=pl.lit(recording.person or "(unnamed)"),
        seconds=pl.col("end") - pl.col("start"),
    )


def _joined(segments: pl.DataFrame, column: str) -> pl.DataFrame:
    """Joins neighbours that agree in `column`, unless a gap or a recording's end parts them."""
    parted = (pl.col("start") - pl.col("end").shift() > 1e-3).fill_null(True).cum_sum()
    run = pl.struct("recording", column, parted.alias("stretch")).rle_id().alias("run")
    joined = segments.group_by(run, maintain_order=True).agg(
        pl.first("recording", column, "start"), pl.sum("seconds")
    )
    return joined.drop_nulls(column)


def _durations(
    runs: pl.DataFrame, column: str, name: str, title: str, segments: pl.DataFrame
) -> Table:
    seconds = pl.col("seconds")
    rows = runs.group_by(column).agg(
        minutes=seconds.sum() / 60,
        share=seconds.sum() / segments["seconds"].sum(),
        count=pl.len(),
        mean=seconds.mean(),
        median=seconds.median(),
        longest=seconds.max(),
    )
    columns = (column, "minutes", "share", "count", "mean (s)", "median (s)", "longest (s)")
    ordered = rows.sort("share", column, descending=[True, False]).rows()
    return Table(name, title, columns, ("", ".1f", ".1%", "d", ".1f", ".1f", ".1f"), ordered, bar=2)


def _attributes(segments: pl.DataFrame, spec: ModelSpec) -> Table:
    runs = [
        _joined(
            segments.with_columns(
                attribute=pl.when(pl.col("attributes").list.contains(pl.lit(name))).then(
                    pl.lit(name)
                )
            ),
            "attribute",
        )
        for name in spec.attribute_names
    ]
    return _durations(
        pl.concat(runs), "attribute", "attributes", "Postures and movements", segments
    )


def _cycles(segments: pl.DataFrame) -> Table:
    cycle = pl.col("cycle")
    cycles = _joined(segments, "step").with_columns(
        cycle=pl.col("start").diff().over("recording", "step")
    )
    rows = (
        cycles.drop_nulls("cycle")
        .group_by("step")
        .agg(
            pl.len(),
            mean=cycle.mean(),
            median=cycle.median(),
            shortest=cycle.min(),
            longest=cycle.max(),
        )
    )
    columns = ("step", "cycles", "mean (s)", "median (s)", "shortest (s)", "longest (s)")
    caption = "From one start of a step to its next start in the same recording."
    return Table(
        "cycles", "Cycle times", columns, ("", "d", *[".1f"] * 4), rows.sort("step").rows(), caption
    )


def _shares(segments: pl.DataFrame, column: str) -> Table:
    seconds = pl.col("seconds")
    totals = (
        segments.group_by(column, "activity")
        .agg(seconds.sum())
        .sort(column, "seconds", "activity", descending=[False, True, False])
    )
    rows = totals.select(
        column, "activity", minutes=seconds / 60, share=seconds / seconds.sum().over(column)
    ).rows()
    return Table(
        f"by_{column}",
        f"Activities by {column}",
        (column, "activity", "minutes", "share"),
        ("", "", ".1f", ".1%"),
        rows,
        bar=3,
    )


def _review(segments: pl.DataFrame) -> Table:
    doubt = (1 - pl.col("confidence")) * pl.col("seconds")
    least = (
        segments.filter(pl.col("activity") != _NO_SIGNAL)
        .sort(doubt, descending=True, maintain_order=True)
        .head(_TO_REVIEW)
    )
    rows = [
        (
            row["recording"],
            row["activity"],
            page.clock_time(row["start"]),
            *(row[c] for c in ("start_frame", "end_frame", "seconds", "confidence")),
        )
        for row in least.iter_rows(named=True)
    ]
    columns = ("recording", "activity", "at", "start frame", "end frame", "seconds", "confidence")
    caption = (
        "The segments with the most doubtful time: their length times one minus their confidence."
    )
    return Table(
        "review",
        "Least certain stretches",
        columns,
        ("", "", "", "d", "d", ".1f", ".0%"),
        rows,
        caption,
    )
