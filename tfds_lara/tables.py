"""Reads the rows of a CSV file as numbers or text, remembering each row's line for errors."""

import csv
import dataclasses
import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import LINES_SEARCHED, Header, decode, find_header
from tfds_lara.names import unescape

_BLOCK_BYTES = 2**24
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file. Columns are addressed by position."""

    header: Header
    cells: pl.DataFrame
    lines: Int[np.ndarray, " rows"]
    empty_rows: int = 0

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, column: int, problem: str) -> InputError:
        name, value = self.header.names[column], str(self.cells[row, column])[:60]
        place = f"{self.header.file}, row {self.lines[row]}, column '{name or column + 1}'"
        return InputError(f"{place}: '{value}' {problem}")

    def refuse(self, bad: Bool[np.ndarray, " rows"], column: int, problem: str) -> None:
        """Raises an error at the first bad row, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), column, problem)

    def text(self, column: int) -> list[str]:
        return [unescape(cell) for cell in self.cells[:, column].to_list()]

    def numbers(self, columns: Sequence[int]) -> Float[np.ndarray, "rows columns"]:
        """The columns as a matrix, with NaN for missing values."""
        cells = self.cells[:, list(columns)]
        if cells.dtypes[0] != pl.String:
            return cells.to_numpy()
        text = pl.all().str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.header.separator != ",":
            text = text.str.replace(",", ".", literal=True)
        values = cells.select(text.cast(pl.Float64, strict=False)).to_numpy()
        for row, position in np.argwhere(~(np.abs(values) <= np.finfo(np.float32).max)).tolist():
            if cells[row, position].lower() not in _MISSING:
                raise self.error(row, columns[position], "is not a finite number")
        if self.header.decimal_comma:
            dotted = cells.select(pl.all().str.contains(".", literal=True)).to_numpy()
            for row, position in np.argwhere(dotted)[:1].tolist():
                problem = "has a point where other numbers have a comma; drop thousands separators"
                raise self.error(row, columns[position], problem)
        return values

    def whole_numbers(self, column: int) -> Int[np.ndarray, " rows"]:
        values = self.numbers([column])[:, 0]
        self.refuse(
            (values != np.rint(values)) | (abs(values) > 2**53), column, "is not an integer"
        )
        return values.astype(np.int64)


def read_header(file: File, keys: Collection[str] = ()) -> Header:
    with file.open() as stream:
        return find_header(_first_lines(stream, LINES_SEARCHED), str(file), keys)


def read_table(file: File, header: Header, numeric: Collection[int] = ()) -> Table:
    """Reads a whole file of labels, steps or recordings."""
    blocks = list(read_blocks(file, header, numeric, limit=errors.MAX_ANNOTATION_BYTES))
    blocks = blocks or [parse_rows(b"", header, header.lines)]
    if any(block.cells.schema != blocks[0].cells.schema for block in blocks):
        return read_table(file, header)
    cells = pl.concat([block.cells for block in blocks])
    return Table(header, cells, np.concatenate([block.lines for block in blocks]))


def read_blocks(
    file: File,
    header: Header,
    numeric: Collection[int],
    dtype: type[pl.DataType] = pl.Float32,
    limit: int = errors.MAX_FILE_BYTES,
) -> Iterator[Table]:
    """Reads a file some megabytes at a time. `numeric` names the columns to expect numbers in."""
    lines, size = header.lines, 0
    with file.open() as stream:
        file.check_size(limit)
        _first_lines(stream, header.lines)
        while data := stream.read(_BLOCK_BYTES):
            rest = stream.readline(errors.MAX_LINE_BYTES)
            if len(rest) == errors.MAX_LINE_BYTES:
                raise InputError(f"{file} has a line longer than the limit of 1 MiB")
            data += rest
            size += len(data)
            file.check_size(limit, size)
            table = _parse_clean_numbers(data, header, lines, numeric, dtype) if numeric else None
            if table is None:
                table = parse_rows(data, header, lines)
            lines += len(table) + table.empty_rows
            yield table


def parse_rows(data: bytes, header: Header, lines_before: int) -> Table:
    """Parses rows as text, passing over empty rows and refusing ragged ones."""
    text = io.StringIO(decode(data, header.file, lines_before), newline="")
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True)
    width = len(header.names)
    named = max(column for column, name in enumerate(header.names) if name) + 1
    rows, lines = [], []
    try:
        for cells in reader:
            if not any(map(str.strip, cells)):
                continue
            lines.append(lines_before + reader.line_num)
            if len(cells) < named or any(map(str.strip, cells[named:])):
                cause = "; is the file cut off?" if len(cells) < named else ""
                problem = f"{len(cells)} cells where the header has {named}{cause}"
                raise InputError(f"{header.file}, row {lines[-1]}: {problem}")
            rows.append(cells[:named] + [""] * (width - named))
    except csv.Error as error:
        raise InputError(f"{header.file}, row {lines_before + reader.line_num}: {error}") from None
    frame = pl.DataFrame(rows, {str(column): pl.String for column in range(width)}, orient="row")
    stripped = frame.select(pl.all().str.strip_chars())
    return Table(header, stripped, np.array(lines, np.int64), reader.line_num - len(rows))


def _parse_clean_numbers(
    data: bytes,
    header: Header,
    lines_before: int,
    numeric: Collection[int],
    dtype: type[pl.DataType],
) -> Table | None:
    """Polars' reader, many times faster than `parse_rows`. None if any row needs a closer look."""
    if header.decimal_comma and b"." in data:
        return None
    schema = {str(c): dtype if c in numeric else pl.String for c in range(len(header.names))}
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            schema=schema,
            separator=header.separator,
            decimal_comma=header.decimal_comma,
        )
    except pl.exceptions.PolarsError:
        return None
    for column, (name, gaps) in enumerate(
        zip(header.names, cells.null_count().row(0), strict=True)
    ):
        if gaps != (0 if name or column == 0 else len(cells)):
            return None
    if cells.select(pl.any_horizontal(pl.col(dtype).is_infinite().any())).item():
        return None
    return Table(header, cells, lines_before + 1 + np.arange(len(cells)))


def _first_lines(stream: IO[bytes], count: int) -> list[bytes]:
    return list(itertools.islice(iter(lambda: stream.readline(errors.MAX_LINE_BYTES), b""), count))
