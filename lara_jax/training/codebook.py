"""A model's pairs of class and attribute vector, from the labels or from a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import Header
from tfds_lara.names import positions, vocabulary
from tfds_lara.recording import match_columns
from tfds_lara.summary import Summary
from tfds_lara.tables import read_header, read_table

Codes = Int[np.ndarray, "codes 1+attributes"]
"""Distinct rows of a class's index, then an attribute vector."""


def from_labels(
    summaries: Sequence[Summary],
    class_names: Sequence[str],
    attribute_names: Sequence[str],
    earlier: ModelSpec | None = None,
) -> Codes:
    """The pairs of class and vector that occur, here or in the `earlier` model's codebook.

    Without attributes each class is its own. A class whose labels state none has all zeros.
    """
    if not any(summary.segments for summary in summaries) and not earlier:
        raise InputError("the training split has no labelled frame")
    if not attribute_names:
        count = len(class_names)
        return np.column_stack([np.arange(count), np.eye(count)]).astype(np.int32)
    given = _inherited(earlier, class_names, attribute_names) if earlier else []
    guessed, corrected = list[tuple[int, ...]](), dict[tuple[int, ...], str]()
    for summary in filter(lambda summary: summary.attribute_names, summaries):
        classes = positions(summary.class_frames, class_names).tolist()
        columns = match_columns(summary.attribute_names, attribute_names, summary.name, "attribute")
        for rows, codes in ((given, summary.codes), (guessed, summary.model_codes)):
            for index, *flags in codes:
                row = (classes[max(index, -1 - index)], *(flags[c] for c in columns))
                if index >= 0:
                    rows.append(row)
                elif any(flags):
                    corrected[row] = summary.name
    # A model's vectors serve only for a class that has no other, and never if they are another's.
    for rows in (guessed, list(corrected)):
        labels, vectors = {row[0] for row in given}, {row[1:] for row in given}
        given += [row for row in rows if row[0] not in labels and row[1:] not in vectors]
    lacking = set(range(len(class_names))) - {row[0] for row in given}
    for (label, *_), name in corrected.items():
        if label in lacking:
            raise InputError(
                f"{name}: the rows changed to '{class_names[label]}' still have another class's "
                "attributes, and no other row has that class: set their attributes too"
            )
    given += [(label, *[0] * len(attribute_names)) for label in lacking]
    return np.unique(np.array(given, np.int32), axis=0)


def _inherited(
    earlier: ModelSpec, class_names: Sequence[str], attribute_names: Sequence[str]
) -> list[tuple[int, ...]]:
    classes = positions(earlier.class_names, class_names).tolist()
    if min(columns := positions(attribute_names, earlier.attribute_names)) < 0:
        return []
    rows = ((classes[old], *(flags[c] for c in columns)) for old, *flags in earlier.codes)
    return [row for row in rows if row[0] >= 0 and any(row[1:])]


def from_file(
    path: Path, class_names: Sequence[str], attribute_names: Sequence[str]
) -> tuple[Codes, tuple[str, ...]]:
    """Reads `class` and a column for each attribute, or LARa's form: numbers, with no header.

    Returns the codes, and `class_names` followed by the classes that only the file has.
    """
    file, names = File(path), ("class", *attribute_names)
    with file.open() as stream:
        numbered = stream.read(1).isdigit()
    bare = Header(str(file), names, ",", False, (), 0)
    table = read_table(file, bare if numbered else read_header(file, ("class",)))
    class_column, *columns = match_columns(table.header.names, names, str(file), "column")
    flags = np.stack([table.whole_numbers(column) for column in columns], axis=1)
    for column, values in zip(columns, flags.T, strict=True):
        table.refuse((values < 0) | (values > 1), column, "is neither 0 nor 1")
    if numbered:
        classes = table.whole_numbers(class_column)
        unknown = (classes < 0) | (classes > len(class_names))  # One more is LARa's None.
        table.refuse(unknown, class_column, "is not a class of the data")
    else:
        found, known = vocabulary(table.text(class_column)), [*class_names, "None"]
        class_names = [*class_names, *(name for name in found if positions([name], known)[0] < 0)]
        classes = positions(table.text(class_column), class_names).astype(np.int64)
    if not (scored := (classes >= 0) & (classes < len(class_names))).any():
        raise InputError(f"{path} lists no attribute vectors")
    codes = np.unique(np.column_stack([classes, flags])[scored], axis=0)
    return codes.astype(np.int32), tuple(class_names)
