"""A recording's segments as files: labels CSV, Parquet, and the LARa annotation tool's form."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from lara_jax.app.pages.tables import to_csv
from lara_jax.segments import Segment
from lara_jax.spec import ModelSpec
from tfds_lara import lara
from tfds_lara.clock import Clock
from tfds_lara.formats.annotations import BY_MODEL, LABELLED_BY, PREDICTED
from tfds_lara.formats.lara_labels import MODEL_MARK, window_line
from tfds_lara.recording import Recording

_COLUMNS = {
    "start_frame": pl.Int64,
    "end_frame": pl.Int64,
    "class": pl.String,
    "start": pl.Float64,
    "end": pl.Float64,
    "confidence": pl.Float64,
    "step": pl.String,
}
# They tell the model's rows from those that a person has corrected.
_MARKS = {LABELLED_BY: pl.String, PREDICTED: pl.String}


def export(
    spec: ModelSpec, name: str, recording: Recording, segments: Sequence[Segment]
) -> dict[str, bytes]:
    """The files' contents by their names."""
    rows: list[tuple[Any, ...]] = [
        (
            s.start_frame,
            s.end_frame,
            s.activity,
            s.start,
            s.end,
            round(s.confidence, 4),
            s.step,
            *(int(one in s.attributes) for one in spec.attribute_names),
            BY_MODEL,
            s.name,
        )
        for s in segments
    ]
    schema = _COLUMNS | dict.fromkeys(spec.attribute_names, pl.UInt8) | _MARKS
    parquet = io.BytesIO()
    pl.DataFrame(rows, schema, orient="row").write_parquet(parquet)
    clock = recording.clock or Clock(np.empty(0))
    spelt = [
        (*row[:3], *(t if t is None else clock.format(t) for t in row[3:5]), *row[5:])
        for row in rows
    ]
    files = {"labels.csv": to_csv(list(schema), spelt), "labels.parquet": parquet.getvalue()}
    named = tuple(spec.class_names[: len(spec.class_names) - spec.other])
    if named == lara.CLASSES and tuple(spec.attribute_names) in ((), lara.ATTRIBUTES):
        lines = (window_line(*s[:3], s.attributes) + MODEL_MARK + "\n" for s in segments)
        files["windows.txt"] = "".join(lines).encode()
    return {f"{name}_{suffix}": data for suffix, data in files.items()}
