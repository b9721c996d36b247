"""Which attribute vectors belong to which class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import Header
from tfds_lara.names import positions
from tfds_lara.recording import match_columns
from tfds_lara.summary import Summary
from tfds_lara.tables import read_header, read_table

Codebook = Int[np.ndarray, "codes 1+attributes"]
"""Distinct rows of a class's index, then an attribute vector."""


def from_labels(
    summaries: Sequence[Summary], class_names: Sequence[str], attribute_names: Sequence[str]
) -> Codebook:
    """The pairs of class and vector that occur. Without attributes each class is its own."""
    rows = []
    for summary in summaries:
        classes = positions(summary.class_frames, class_names)
        columns = match_columns(summary.attribute_names, attribute_names, summary.name, "attribute")
        for index, *flags in summary.codes:
            own = np.arange(len(class_names)) == classes[index]
            rows.append([classes[index], *([flags[c] for c in columns] if columns else own)])
    if not rows:
        raise InputError("the training split has no labelled frame")
    return np.unique(np.array(rows, np.int32), axis=0)


def from_file(path: Path, class_names: Sequence[str], attribute_names: Sequence[str]) -> Codebook:
    """Reads `class` and a column for each attribute, or LARa's form: numbers, with no header."""
    file, names = File(path), ("class", *attribute_names)
    with file.open() as stream:
        numbered = stream.read(1).isdigit()
    header = (
        Header(str(file), names, ",", False, (), 0) if numbered else read_header(file, ("class",))
    )
    table = read_table(file, header)
    class_column, *columns = match_columns(header.names, names, str(file), "column")
    flags = np.stack([table.whole_numbers(column) for column in columns], axis=1)
    for column, values in zip(columns, flags.T, strict=True):
        table.refuse((values < 0) | (values > 1), column, "is neither 0 nor 1")
    if numbered:
        classes = table.whole_numbers(class_column)
        unscored = classes == len(class_names)  # LARa's None
    else:
        classes = positions(table.text(class_column), class_names).astype(np.int64)
        unscored = (classes < 0) & (positions(table.text(class_column), ["None"]) == 0)
    unknown = ((classes < 0) | (classes >= len(class_names))) & ~unscored
    table.refuse(unknown, class_column, "is not a class of the data")
    if unscored.all():
        raise InputError(f"{path} lists no attribute vectors")
    return np.unique(np.column_stack([classes, flags])[~unscored], axis=0).astype(np.int32)
