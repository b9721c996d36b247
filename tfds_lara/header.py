"""Finds the header of a CSV file, with its separator and decimal mark."""

import csv
import dataclasses
import re
import statistics
from collections.abc import Collection, Sequence

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, unescape

LINES_SEARCHED = 32

_SEPARATORS = "\t;,|"
_VALUE = re.compile(r"[-+]?(\d[\d.,:/ T+-]*|[.,]\d+)(e[-+]?\d+|z)?|nan", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    """How a file is laid out.

    Attributes:
      names: a name for each column; empty where the cell is.
      preamble: the rows above the header.
      lines: the number of lines before the first row of data.
    """

    file: str
    names: tuple[str, ...]
    separator: str
    decimal_comma: bool
    preamble: tuple[tuple[str, ...], ...]
    lines: int

    def find(self, *keys: str) -> int | None:
        """The column with the first of these `column_key`s that there is."""
        found = [column_key(name) for name in self.names]
        return next((found.index(key) for key in keys if key in found), None)

    def require(self, name: str) -> int:
        column = self.find(column_key(name))
        if column is None:
            raise InputError(f"{self.file} has no column '{name}'")
        return column

    def check_distinct(self) -> None:
        keys = [column_key(name) for name in self.names]
        for column, key in enumerate(keys):
            if key and keys.index(key) < column:
                raise InputError(f"{self.file} has two columns named '{self.names[column]}'")


def decode(data: bytes, file: str, lines_before: int = 0) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = lines_before + data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, row {row}: not UTF-8 text; save it as 'CSV UTF-8'") from None


def find_header(lines: Sequence[bytes], file: str, keys: Collection[str] = ()) -> Header:
    """Finds the header among a file's first lines.

    It is the first row that has one of the columns in `keys` or, without `keys`, the first row of
    names that is as wide as the data below it.
    """
    if any(len(line) >= errors.MAX_LINE_BYTES for line in lines):
        raise InputError(f"{file} has a line longer than the limit of 1 MiB")
    text = [line.rstrip("\r") for line in decode(b"".join(lines), file).split("\n")]
    if any("\r" in line for line in text):
        raise InputError(f"{file} has Macintosh line ends; save it as 'CSV UTF-8'")

    candidates = []
    for separator in _SEPARATORS:
        rows = [_cells(line, separator, file) for line in text]
        row = _keyed_row(rows, keys) if keys else _row_above_data(rows)
        if row is not None:
            candidates.append((sum(map(bool, rows[row])), separator, rows, row))
    if not candidates:
        wanted = (
            f"the column '{next(iter(keys))}'" if keys else "column names above rows of numbers"
        )
        raise InputError(f"{file}: found no header with {wanted}")

    width, separator, rows, row = max(candidates, key=lambda candidate: candidate[0])
    if width > errors.MAX_COLUMNS:
        raise InputError(f"{file} has {width} columns; the limit is {errors.MAX_COLUMNS}")
    below = (cell for cells in rows[row + 1 :] for cell in cells)
    return Header(
        file=file,
        names=tuple(map(unescape, rows[row])),
        separator=separator,
        decimal_comma=separator != "," and any(map(_DECIMAL_COMMA.fullmatch, below)),
        preamble=tuple(rows[:row]),
        lines=row + 1,
    )


def _cells(line: str, separator: str, file: str) -> tuple[str, ...]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        if separator in line:
            raise InputError(f"{file}: {error}") from None
        return ()
    return tuple(map(str.strip, cells))


def _keyed_row(rows: Sequence[tuple[str, ...]], keys: Collection[str]) -> int | None:
    hits = [row for row, cells in enumerate(rows) if any(column_key(c) in keys for c in cells)]
    return max(hits, key=lambda row: sum(map(bool, rows[row])), default=None)


def _row_above_data(rows: Sequence[tuple[str, ...]]) -> int | None:
    filled = [sum(map(bool, cells)) for cells in rows]
    values = [sum(bool(_VALUE.fullmatch(cell)) for cell in cells) for cells in rows]
    data = [row for row, count in enumerate(values) if count and 2 * count >= filled[row]]
    if not data:
        return None
    width = statistics.median_high(filled[row] for row in data)
    first = next(row for row in data if filled[row] >= width)
    # One name may be missing, above a column of row numbers.
    names = [row for row in range(first) if filled[row] >= max(width - 1, 1) and not values[row]]
    # Units may follow the names, but a single column's name follows any title.
    return max(names if width > 1 else names[::-1], key=filled.__getitem__, default=None)
