"""Finds the header of a text file, with its separator and decimal mark."""

import csv
import dataclasses
import re
import statistics
from collections.abc import Collection, Sequence

from tfds_lara import errors
from tfds_lara.columns import is_unit, words
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, unescape

LINES_SEARCHED = 200

Row = tuple[str, ...]

_SEPARATORS = "\t;,|"
_VALUE = re.compile(
    r"[-+\N{MINUS SIGN}]?(\d[\d.,:/ T_+-]*|[.,]\d+)(e[-+]?\d+|z|[ap]m|utc)?|nan|-?inf",
    re.IGNORECASE,
)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    """How a file is laid out.

    Attributes:
      names: a name for each column; empty where the cell is, and none if there is no header.
      preamble: the rows above the names.
      lines: the number of lines before the first row of data.
      units: the row of units below the names, if there is one.
      sample: the first rows of data.
      day_first: how to read `01/02/2024`, if that is known.
      sections: whether an empty row and a title end the data, as another table follows.
    """

    file: str
    names: Row
    separator: str
    decimal_comma: bool
    preamble: tuple[Row, ...]
    lines: int
    units: Row = ()
    sample: tuple[Row, ...] = ()
    day_first: bool | None = None
    sections: bool = False

    def find(self, *keys: str) -> int | None:
        """The column with the first of these `column_key`s that there is."""
        found = [column_key(name) for name in self.names]
        return next((found.index(key) for key in keys if key in found), None)

    def require(self, name: str) -> int:
        column = self.find(column_key(name))
        if column is None:
            raise InputError(f"{self.file} has no column '{name}'")
        return column

    def date_column(self) -> int | None:
        return next((c for c, name in enumerate(self.names) if words(name)[-1:] == ["date"]), None)

    def check_distinct(self) -> None:
        seen = set()
        for name in filter(None, self.names):
            if column_key(name) in seen:
                raise InputError(f"{self.file} has two columns named '{name}'")
            seen.add(column_key(name))

    def cells(self, column: int) -> list[str]:
        """The filled cells of a column of the sample."""
        return [row[column] for row in self.sample if column < len(row) and row[column]]


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a time."""
    return bool(_VALUE.fullmatch(cell))


def decode(data: bytes, file: str, lines_before: int = 0) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = lines_before + data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, row {row}: not UTF-8 text; save it as 'CSV UTF-8'") from None


def find_header(lines: Sequence[bytes], file: str, keys: Collection[str] = ()) -> Header:
    """Finds the header among a file's first lines.

    It is the widest row that has one of the columns in `keys`. Without `keys`, it is the last row
    of names above rows of numbers, if there is one.
    """
    if any(len(line) >= errors.MAX_LINE_BYTES for line in lines):
        raise InputError(f"{file} has a line longer than the limit of 1 MiB")
    text = [line.rstrip("\r") for line in decode(b"".join(lines), file).split("\n")]
    if any("\r" in line for line in text):
        raise InputError(f"{file} has Macintosh line ends; save it as 'CSV UTF-8'")

    found, whole = [], "".join(text)
    for separator in [mark for mark in _SEPARATORS if mark in whole or mark == "\t"]:
        rows = [_cells(line, separator, file) for line in text]
        if (
            header := _keyed(rows, keys, file, separator)
            if keys
            else _above_data(rows, file, separator)
        ):
            found.append(header)
    if not keys:  # One cell of several numbers looks like a date and a time.
        found = [
            one for one in found if not any(len(r) == 1 and " " in r[0] for r in one.sample[:1])
        ]
    if not found and not keys and " " in whole:
        header = _above_data([tuple(line.split()) for line in text], file, " ")
        found += [header] if header else []
    if not found:
        wanted = f"the column '{next(iter(keys))}'" if keys else "rows of numbers below it"
        raise InputError(f"{file}: found no header with {wanted}")

    header = max(
        found,
        key=lambda one: (
            sum(map(bool, one.names)) or _numbers_in_a_row(one),
            _numbers_in_a_row(one),
        ),
    )
    if (width := len(header.names)) > errors.MAX_COLUMNS:
        raise InputError(f"{file} has {width} columns; the limit is {errors.MAX_COLUMNS}")
    below = (cell for row in header.sample[:32] for cell in row)
    comma = header.separator != "," and any(map(_DECIMAL_COMMA.fullmatch, below))
    return dataclasses.replace(
        header, decimal_comma=comma, names=tuple(map(unescape, header.names))
    )


def _cells(line: str, separator: str, file: str) -> Row:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        if separator in line:
            raise InputError(f"{file}: {error}") from None
        return ()
    return tuple(map(str.strip, cells))


def _numbers_in_a_row(header: Header) -> int:
    return sum(map(is_value, header.sample[0])) if header.sample else 0


def _keyed(rows: Sequence[Row], keys: Collection[str], file: str, separator: str) -> Header | None:
    # A preamble's rows are narrow, so the search can stop at the first wide one of numbers.
    hits = []
    for number, row in enumerate(rows):
        if len(row) > 16 and all(map(is_value, row[:8])):
            break
        hits += [number] * any(column_key(cell) in keys for cell in row if not cell[:1].isdigit())
    if (at := max(hits, key=lambda n: sum(map(bool, rows[n])), default=None)) is None:
        return None
    sample = tuple(filter(any, rows[at + 1 :]))
    return Header(file, rows[at], separator, False, tuple(rows[:at]), at + 1, (), sample)


def _above_data(rows: Sequence[Row], file: str, separator: str) -> Header | None:
    filled, values = [sum(map(bool, row)) for row in rows], [_count_values(row) for row in rows]
    numeric = [n for n, count in enumerate(values) if count and 2 * count >= filled[n]]
    if not numeric:
        return None
    # The data runs to the end of the sample; a preamble's rows of numbers are shorter, or apart.
    width = statistics.median_high(filled[n] for n in numeric[-9:])
    first = next(n for n in numeric if filled[n] >= width and not _titles_follow(n, filled, values))
    names = [n for n in range(first) if not values[n] and filled[n] >= min(max(width - 1, 1), 3)]
    names = [n for n in names if _extent(rows[n]) >= _extent(rows[first]) - 3]
    if _is_numbering(rows[first]):
        names, first = [first], first + 1
    elif names and any(_is_a_setting(row) for row in rows[names[-1] + 1 : first]):
        names = []
    if not names:
        return Header(
            file,
            (),
            separator,
            False,
            tuple(rows[:first]),
            first,
            (),
            tuple(filter(any, rows[first:])),
        )
    at, units = names[-1], ()
    if len(names) > 1 and _are_units(rows[at], above=rows[names[-2]]):
        at, units = names[-2], rows[at]  # type: ignore[assignment]
    elif at + 1 < first and filled[at + 1] and all(map(is_unit, filter(None, rows[at + 1]))):
        names[-1], units = at + 1, rows[at + 1]  # type: ignore[assignment]
    lines = names[-1] + 1
    lines += next((n for n, row in enumerate(rows[lines:]) if any(row)), 0)
    sample = tuple(filter(any, rows[lines:]))
    return Header(file, rows[at], separator, False, tuple(rows[:at]), lines, units, sample)


def _count_values(row: Row) -> int:
    """Judged by the first cells of a wide row."""
    cells = [cell for cell in row if cell]
    return round(sum(map(is_value, cells[:12])) * max(len(cells) / 12, 1))


def _extent(row: Row) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell), default=0)


def _titles_follow(row: int, filled: Sequence[int], values: Sequence[int]) -> bool:
    """Whether this row of numbers is the only one above a row of names."""
    later = next((n for n in range(row + 1, len(filled)) if filled[n]), None)
    return (
        later is not None
        and not values[later]
        and any(values[later:])
        and row > 0
        and filled[later] > 2
    )


def _is_a_setting(row: Row) -> bool:
    return (
        0 < sum(map(bool, row)) <= 2
        and bool(row[0])
        and not is_value(row[0])
        and not is_unit(row[0])
    )


def _is_numbering(row: Row) -> bool:
    """Whether it is the header that pandas gives an array."""
    numbers = list(row[row[:1] == ("",) :])
    return len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]


def _are_units(row: Row, above: Row) -> bool:
    cells, names = [cell for cell in row if cell], [cell for cell in above if cell]
    repeats = len(set(cells)) < len(cells) <= len(set(names)) == len(names)
    return repeats or 2 * sum(map(is_unit, cells)) > len(cells)
