"""The page of a time study: where the time went, by activity, step, person and recording."""

from collections.abc import Iterator, Sequence

import polars as pl

from lara_jax.app.pages import page
from lara_jax.app.pages.tables import Table
from lara_jax.spec import ModelSpec
from lara_jax.study import figures
from lara_jax.study.figures import NO_SIGNAL, Labelled

_TO_REVIEW = 20
_MOST_TIMELINES = 60
_TYPICAL = dict.fromkeys(("mean (s)", "median (s)"), ".1f")
_DURATIONS = {"minutes": ".1f", "share": ".1%", "count": "d", **_TYPICAL, "longest (s)": ".1f"}


def study_files(
    recordings: Sequence[Labelled], spec: ModelSpec, notes: Sequence[str]
) -> dict[str, bytes]:
    segments, timeline = figures.segment_table(recordings), []
    for own in segments.partition_by("recording")[:_MOST_TIMELINES]:
        spans = (own["start"].to_numpy(), own["end"].to_numpy())
        lanes = ("activity", "step") if own["step"].is_not_null().any() else ("activity",)
        tracks = [page.Track(lane, *spans, own[lane].to_list()) for lane in lanes]
        timeline += page.timeline(own["recording"][0], tracks)
    if len(recordings) > _MOST_TIMELINES:
        notes = [
            *notes,
            f"Timelines show the first {_MOST_TIMELINES} recordings; tables cover all.",
        ]
    blank = {NO_SIGNAL: "#ccc"} if NO_SIGNAL in segments["activity"] else {}
    return page.page_files(
        "study.html",
        list(_tables(segments, spec, recordings)),
        notes=notes,
        recordings=len(recordings),
        total=page.clock_time(float(segments["seconds"].sum())),
        timeline=timeline,
        palettes={
            "activity": page.colours(spec.class_names) | blank,
            "step": page.colours(segments["step"].drop_nulls().unique().sort(), muted=True),
        },
    )


def _tables(
    segments: pl.DataFrame, spec: ModelSpec, recordings: Sequence[Labelled]
) -> Iterator[Table]:
    def durations(name: str, title: str, rows: pl.DataFrame) -> Table:
        return Table(name, title, {rows.columns[0]: ""} | _DURATIONS, rows.rows(), bar=2)

    yield durations("activities", "Activities", figures.durations(segments, "activity"))
    if spec.attribute_names and "attributes" in spec.heads:
        rows = figures.attribute_durations(segments, spec.attribute_names)
        yield durations("attributes", "Postures and movements", rows)
    if stepped := bool(segments["step"].is_not_null().any()):
        yield durations("steps", "Steps", figures.durations(segments, "step"))
    if cycles := figures.scanned_cycles(recordings) + figures.cycles(segments).rows():
        columns = {
            "step": "",
            "cycles": "d",
            **_TYPICAL,
            "shortest (s)": ".1f",
            "longest (s)": ".1f",
        }
        caption = "From one start of a step, or of a scanned cycle, to its next in a recording."
        yield Table("cycles", "Cycle times", columns, cycles, caption)
    people = any(recording.person for recording in recordings)
    for owner in ["step"] * stepped + ["person"] * people + ["recording"]:
        columns = {owner: "", "activity": "", "minutes": ".1f", "share": ".1%"}
        rows = figures.shares(segments, owner)
        yield Table(f"by_{owner}", f"Activities by {owner}", columns, rows.rows(), bar=3)

    keys = ("recording", "activity", "start", "start_frame", "end_frame", "seconds", "confidence")
    doubtful = figures.least_certain(segments, _TO_REVIEW).select(keys).rows()
    columns = dict.fromkeys(("recording", "activity", "at"), "")
    columns |= {"start frame": "d", "end frame": "d", "seconds": ".1f", "confidence": ".0%"}
    review = [(*row[:2], page.clock_time(row[2]), *row[3:]) for row in doubtful]
    caption = (
        "The segments with the most doubtful time: their length times one minus their confidence."
    )
    yield Table("review", "Least certain stretches", columns, review, caption)
