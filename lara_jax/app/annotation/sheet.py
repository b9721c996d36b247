"""A recording's labels in its folder: which file holds them, how they are read and written."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from lara_jax.app.annotation.labels import BY_PERSON, Label, blanks
from lara_jax.app.pages.tables import Row, to_csv
from lara_jax.store import files
from tfds_lara import lara, lara_rules
from tfds_lara.catalog import Entry
from tfds_lara.files import File
from tfds_lara.formats.annotations import BY_MODEL, BY_NOBODY, LABELLED_BY
from tfds_lara.formats.intervals import paint
from tfds_lara.names import column_key
from tfds_lara.recording import CORRECTED, MODEL, PERSON, Recording
from tfds_lara.tables import Table, read_header, read_table

_COLUMNS = ("start_frame", "end_frame", "class")

type Vector = tuple[str, frozenset[str] | None]


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Attributes:
    path: where they are saved. It is `NAME_revised.csv` if they came from another tool's file.
    unfinished: whether the time without a label is still to be seen, and not `other`.
    """

    labels: Sequence[Label]
    frames: int
    attribute_names: Sequence[str]
    path: Path
    unfinished: bool

    @classmethod
    def of(cls, recording: Recording, entry: Entry) -> Self:
        """For the recording as its files give it, without the folder's answers."""
        source, frames = entry.beside("revised") or entry.beside("labels"), len(recording.frames)
        table = _own_table(source, recording) if source else None
        settings, path = entry.settings, entry.path.with_name(f"{entry.name}_labels.csv")
        elsewhere = settings.labels_file or settings.class_column or settings.attribute_columns
        if not entry.beside("revised") and (
            elsewhere or entry.beside("windows") or (source and table is None)
        ):
            path = path.with_name(f"{entry.name}_revised.csv")
        elif source:
            path = source.path
        labels = _runs(recording.with_classes(), table)
        unseen = recording.origins is not None and bool((recording.origins == MODEL).any())
        unfinished = unseen or all(one.end - one.start == 1 for one in labels)
        return cls(labels, frames, recording.attribute_names, path, unfinished)

    @functools.cached_property
    def vectors(self) -> Counter[Vector]:
        return Counter((label.name, label.attributes) for label in self.labels)

    @functools.cached_property
    def progress(self) -> dict[str, float]:
        lengths = [(one.end - one.start, one.checked) for one in self.labels]
        return {
            "person": sum(length for length, checked in lengths if checked) / self.frames,
            "model": sum(length for length, checked in lengths if not checked) / self.frames,
            "answers": lengths.count((1, True)),
        }

    def save(self) -> None:
        def row(one: Label) -> Row:
            held = one.attributes
            flags = ("" if held is None else int(name in held) for name in self.attribute_names)
            return (one.start, one.end, one.name, *flags, one.by)

        unseen = blanks(self.labels, self.frames) if self.unfinished else ()
        labels = [*self.labels, *(Label(*span, "", None, BY_NOBODY) for span in unseen)]
        rows = map(row, sorted(labels, key=lambda label: label.start))
        files.write_bytes(self.path, to_csv([*_COLUMNS, *self.attribute_names, LABELLED_BY], rows))


def rewrite_column(file: File, words: Sequence[str], change: Callable[[int, str], str]) -> None:
    """In a file of moments, changes each cell, by its row and its text, of the column so named."""
    table = read_table(file, read_header(file, keys=("recording",)))
    if (column := table.header.find(*words)) is not None:
        cells = [table.text(at) for at in range(len(table.header.names))]
        before, cells[column] = cells[column], [change(*cell) for cell in enumerate(cells[column])]
        if cells[column] != before:
            files.write_bytes(file.path, to_csv(table.header.names, zip(*cells, strict=True)))


def _own_table(file: File, recording: Recording) -> Table | None:
    """None if saving would lose a part of the file, or change its form."""
    if file.path.suffix.lower() != ".csv" or file.path.is_symlink():
        return None
    with file.open() as stream:
        if not column_key(stream.readline(99).decode("utf-8-sig", "replace")).startswith("startfr"):
            return None
    header = read_header(file, keys=("startframe",))
    ours = set(map(column_key, (*_COLUMNS, *recording.attribute_names)))
    if set(map(column_key, header.names)) - {column_key(LABELLED_BY)} != ours:
        return None
    return read_table(file, header)


def _runs(recording: Recording, table: Table | None) -> list[Label]:
    """A table of ours adds what frames cannot show: borders within a class, and who labelled."""
    classes, flags = np.asarray(recording.classes), recording.attributes
    origins = np.full(len(classes), PERSON) if recording.origins is None else recording.origins
    changes, authors = (np.diff(classes) != 0) | (np.diff(origins) != 0), list[str]()
    if table is not None:
        starts, ends = (table.whole_numbers(table.header.require(n)) for n in _COLUMNS[:2])
        rows = paint(starts, ends, len(classes))
        changes |= np.diff(rows) != 0
        if (column := table.header.find(column_key(LABELLED_BY))) is not None:
            authors = table.text(column)
    elif flags is not None:
        changes |= (flags[1:] != flags[:-1]).any(axis=1)
    edges, labels = [0, *(np.flatnonzero(changes) + 1).tolist(), len(classes)], []
    for start, end in itertools.pairwise(edges):
        held = None
        if flags is not None and origins[start] != CORRECTED:
            held = frozenset(recording.attribute_names[at] for at in np.flatnonzero(flags[start]))
        name = recording.class_names[classes[start]] if classes[start] >= 0 else ""
        if not name and held and recording.class_names == lara.CLASSES:
            name = lara_rules.NONE if held >= {*lara_rules.USUAL[lara_rules.NONE]} else ""
        if name:
            by = BY_MODEL if origins[start] == MODEL else authors and authors[rows[start]]
            labels.append(Label(start, end, name, held, by or BY_PERSON))
    return labels
