"""A table that is shown on a page, printed, or saved as CSV."""

import csv
import dataclasses
import functools
import io
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tfds_lara.names import aligned, escape

Row = Sequence[Any]


@dataclasses.dataclass(frozen=True)
class Table:
    """Text columns come first. On a page, `X low` and `X high` show as the interval of `X`.

    Attributes:
      name: of its CSV file, before `_table.csv`.
      columns: each column's heading, and its format, such as `.1%`; empty for text.
      bar: the column, from 0 to 1, to draw as a bar.
      unseen: headings that only the CSV file has.
      marked: the first cell of a row to emphasise.
    """

    name: str
    title: str
    columns: Mapping[str, str] | Sequence[tuple[str, str]]
    rows: Sequence[Row]
    caption: str = ""
    bar: int | None = None
    marked: str = ""
    unseen: Collection[str] = ()

    @property
    def headings(self) -> list[str]:
        return [heading for heading, _ in self._columns]

    @property
    def formats(self) -> list[str]:
        return [spec for _, spec in self._columns]

    @property
    def _columns(self) -> Iterable[tuple[str, str]]:
        return self.columns.items() if isinstance(self.columns, Mapping) else self.columns

    def cells(self, row: Row) -> list[str]:
        return [
            "" if cell is None else format(cell, spec)
            for cell, spec in zip(row, self.formats, strict=True)
        ]

    @functools.cached_property
    def shown(self) -> list[tuple[int, list[int]]]:
        """Each column of the page, with the ends of its interval if it has one."""
        names = self.headings
        ends = [[names.index(e) for e in interval_of(name) if e in names] for name in names]
        hidden = {*itertools.chain(*ends), *(names.index(name) for name in self.unseen)}
        return [(column, own) for column, own in enumerate(ends) if column not in hidden]

    def text(self) -> str:
        rows = [self.headings, *map(self.cells, self.rows)]
        return "\n".join([self.title, *aligned(rows, right=[bool(spec) for spec in self.formats])])


def interval_of(heading: str) -> tuple[str, str]:
    """The headings of its ends. A unit in brackets stays last."""
    name, bracket, unit = heading.partition(" (")
    return f"{name} low{bracket}{unit}", f"{name} high{bracket}{unit}"


def to_csv(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """Text stays text in a spreadsheet."""
    text = io.StringIO()
    for row in (columns, *rows):
        cells = (
            escape(c) if isinstance(c, str) else round(c, 6) if isinstance(c, float) else c
            for c in row
        )
        csv.writer(text, lineterminator="\n").writerow(cells)
    # Excel reads accents rightly only after a byte-order mark, which plain files do better without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
