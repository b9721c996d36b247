"""Reads the rows of a CSV file as numbers or text, remembering each row's line for errors."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import IO, Any, Self

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.header import LINES_SEARCHED, Header, decode, find_header
from tfds_lara.names import unescape

_BLOCK_BYTES = 2**22
_HEADER_BYTES, _FEWEST_LINES = 2**15, 36
_NEXT_SECTION = re.compile(rb"(?:^|\n)[,;\t ]*\r?\n(?=[A-Za-z])")
_COMMENTS = ("#", ";", "//")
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

    @classmethod
    def of(
        cls, file: str, names: Sequence[str], rows: Sequence[Sequence[object]], lines: Sequence[int]
    ) -> Self:
        """A table of text, from another form of file."""
        schema = {str(column): pl.String for column in range(len(names))}
        cells = pl.DataFrame([list(map(str, row)) for row in rows], schema, orient="row")
        return cls(Header(file, tuple(names), ",", False, (), 0), cells, np.array(lines, np.int64))

    def rows(self, kept: Bool[np.ndarray, " rows"]) -> Self:
        return dataclasses.replace(self, cells=self.cells.filter(kept), lines=self.lines[kept])

    def error(self, row: int, column: int, problem: str) -> InputError:
        name, value = self.header.names[column], str(self.cells[row, column])[:60]
        place = f"{self.header.file}, row {self.lines[row]}, column '{name or column + 1}'"
        return InputError(f"{place}: '{value}' {problem}")

    def refuse(self, bad: Bool[np.ndarray, " rows"], column: int, problem: str) -> None:
        """Raises an error at the first bad row, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), column, problem)

    def text(self, column: int) -> list[str]:
        return [unescape(cell or "") for cell in self.cells[:, column].to_list()]

    def numbers(self, columns: Sequence[int]) -> Float[np.ndarray, "rows columns"]:
        """The columns as a matrix, with NaN for missing values."""
        cells = self.cells[:, list(columns)]
        if pl.String not in cells.dtypes and not np.isinf(values := cells.to_numpy()).any():
            return values
        cells = cells.select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
        text = pl.all().str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.header.separator != ",":
            text = text.str.replace(",", ".", literal=True)
        values = cells.select(text.cast(pl.Float64, strict=False)).to_numpy()
        if (odd := ~(np.abs(values) <= np.finfo(np.float32).max)).any():
            odd &= ~cells.select(pl.all().str.to_lowercase().is_in(_MISSING)).to_numpy()
            for row, position in np.argwhere(odd)[:1].tolist():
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


def read_header(file: File, keys: Collection[str] = (), skip: int = 0) -> Header:
    """The first header after `skip` lines."""
    with file.open() as stream:
        lines, size = [], 0
        for line in itertools.islice(read_lines(stream), skip, skip + LINES_SEARCHED):
            lines.append(line)
            if (size := size + len(line)) > _HEADER_BYTES and len(lines) >= _FEWEST_LINES:
                break
    header = find_header(lines, str(file), keys)
    return dataclasses.replace(header, lines=header.lines + skip)


def read_table(file: File, header: Header, numeric: Collection[int] = ()) -> Table:
    """Reads a whole file of labels, steps or recordings."""
    types = dict.fromkeys(numeric, pl.Float32)
    blocks = list(read_blocks(file, header, types, errors.MAX_ANNOTATION_BYTES))
    blocks = blocks or [parse_rows(b"", header, header.lines)]
    if any(block.cells.schema != blocks[0].cells.schema for block in blocks):
        return read_table(file, header)
    cells = pl.concat([block.cells for block in blocks])
    return Table(header, cells, np.concatenate([block.lines for block in blocks]))


def read_blocks(
    file: File,
    header: Header,
    types: Mapping[int, type[pl.DataType]],
    limit: int = errors.MAX_FILE_BYTES,
) -> Iterator[Table]:
    """Reads a file some megabytes at a time. `types` has the columns to expect numbers in."""
    # Polars has a cost for each column of a block, and small blocks stay in the cache.
    lines, size, block_bytes = header.lines, 0, _BLOCK_BYTES * (4 if len(header.names) > 48 else 1)
    with file.open() as stream:
        file.check_size(limit)
        next(itertools.islice(read_lines(stream), header.lines, header.lines), None)
        while data := stream.read(block_bytes):
            rest = stream.readline(errors.MAX_LINE_BYTES)
            if len(rest) == errors.MAX_LINE_BYTES:
                raise InputError(f"{file} has a line longer than the limit of 1 MiB")
            data += rest
            size += len(data)
            file.check_size(limit, size)
            if header.separator == " ":
                data = _single_spaces(data)
            table = _parse_clean_numbers(data, header, lines, types) if types else None
            if table is None and header.sections and (end := _NEXT_SECTION.search(data)):
                data = data[: end.start()]
                yield _parse_clean_numbers(data, header, lines, types) or parse_rows(
                    data, header, lines
                )
                return
            if table is None:
                table = parse_rows(data, header, lines)
            lines += len(table) + table.empty_rows
            yield table


def parse_rows(data: bytes, header: Header, lines_before: int) -> Table:
    """Parses rows as text, less empty ones, comments and repeated headers. None may be ragged."""
    text = io.StringIO(decode(data, header.file, lines_before), newline="")
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True)
    width = len(header.names)
    named = max(column for column, name in enumerate(header.names) if name) + 1
    rows, lines = [], []
    try:
        for cells in reader:
            if not any(map(str.strip, cells)) or (named > 1 and tuple(cells) == header.names):
                continue
            if len(cells) < named and cells[0].startswith(_COMMENTS):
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
    data: bytes, header: Header, lines_before: int, types: Mapping[int, type[pl.DataType]]
) -> Table | None:
    """Polars' reader, many times faster than `parse_rows`. None if any row needs a closer look."""
    schema = {str(column): types.get(column, pl.String) for column in range(len(header.names))}
    marks: dict[str, Any] = {"separator": header.separator, "decimal_comma": header.decimal_comma}
    if header.decimal_comma and b"." in data and len(types) == len(schema):
        return None
    try:
        cells = pl.read_csv(data, has_header=False, schema=schema, **marks)
    except pl.exceptions.PolarsError:
        return None
    nulls = cells.null_count().row(0)
    if any(
        not name and nulls[column] < len(cells)
        for column, name in enumerate(header.names)
        if column
    ):
        return None
    table = Table(header, cells, np.arange(lines_before + 1, lines_before + 1 + len(cells)))
    if all(nulls):
        empty = cells.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        table = dataclasses.replace(table.rows(~empty), empty_rows=int(empty.sum()))
    # Polars fills a short row with nulls, as it does an empty cell.
    if nulls[-1] > table.empty_rows:
        separators = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(header.separator))
        if separators / max(len(schema) - 1, 1) not in (len(table), len(cells)):
            return None
    return table


def _single_spaces(data: bytes) -> bytes:
    """Many times faster than a regular expression."""
    values = np.frombuffer(b"".join([b"\n", data.replace(b"\t", b" "), b"\n"]), np.uint8)
    if (spare := (values[1:] == ord(" ")) & (values[:-1] <= ord(" "))).any():
        values = values[np.append(True, ~spare)]
    if (spare := (values[:-1] == ord(" ")) & (values[1:] < ord(" "))).any():
        values = values[np.append(~spare, True)]
    return values[1:-1].tobytes()


def read_lines(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.readline(errors.MAX_LINE_BYTES), b"")
