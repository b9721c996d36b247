"""Which columns of a text file are channels, and which is its clock."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tfds_lara import columns as names
from tfds_lara.clock import Clock, is_unix
from tfds_lara.errors import InputError
from tfds_lara.header import Header, Row, is_value
from tfds_lara.names import column_key, listing
from tfds_lara.recording import numbered_channels
from tfds_lara.settings import UNITS, Settings, parse_zone
from tfds_lara.skeleton import Skeleton
from tfds_lara.tables import Table

_RATE = re.compile(
    r"(?:(?:sampl\w*|output|update|measurement|data|frame|recording)[ _]?(?:rate|freq\w*)|^\W*"
    r"(?:rate|frequency|fs|odr|fps)\b|\bat(?= [\d.,]+ Hz))[^\d\n]{0,12}(\d+(?:[.,]\d+)?)\s*(k)?",
    re.IGNORECASE | re.MULTILINE,
)
_DATE = re.compile(r"\d+([-/.])\d+\1\d+")
_WITH_UNIT = re.compile(r"[-+]?\d+[.,]\d+\s?[^\d\s:.]{1,6}2?")
_ENOUGH_TO_JUDGE = 20


@dataclasses.dataclass(frozen=True)
class Layout:
    """A format gives the header and what else the file states; `complete` finds the rest.

    Attributes:
      columns: those of the channels.
      others: names of columns that a format knows to be no channels.
      doubtful: channels that are empty at first, and may turn out to hold text.
      rate_hz, time_unit, utc_offset, start: what the file states about its clock.
      sensor_column: says whose each row is, where several sensors take turns.
      sensor: the one whose rows to read.
      reference: the lower back's columns, to subtract from every segment.
    """

    header: Header
    format: str = "a table"
    channels: tuple[str, ...] = ()
    columns: tuple[int, ...] = ()
    others: tuple[str, ...] = ()
    doubtful: tuple[int, ...] = ()
    time_column: int | None = None
    counter_column: int | None = None
    sensor_column: int | None = None
    sensor: str | None = None
    rate_hz: float | None = None
    time_unit: float | None = None
    utc_offset: int | None = None
    start: Clock | None = None
    modality: str = ""
    reference: tuple[int, ...] = ()
    skeleton: Skeleton | None = None

    def frames(self, table: Table) -> Float[np.ndarray, "rows channels"]:
        values = table.numbers(self.columns)
        if self.reference and (origin := table.numbers(self.reference)).any():
            values = values - np.tile(origin, len(self.columns) // len(self.reference))
        return values.astype(np.float32, copy=False)


def stated_rate(rows: Sequence[Row]) -> float | None:
    """From a preamble's words, such as `Update Rate: 100.0Hz`."""
    found = _RATE.search("\n".join(" ".join(row) for row in rows))
    return (found and float(found[1].replace(",", ".")) * (1000 if found[2] else 1)) or None


def with_names_above(header: Header, above: Sequence[Row]) -> Header:
    """Puts the names of rows above before each column's own. An empty cell repeats its left."""
    joined = list(header.names)
    for row in above:
        owner, skipped = "", True
        for column, name in enumerate(header.names):
            owner = (row[column] if column < len(row) else "").rpartition(":")[2] or owner
            skipped = skipped and (names.is_bookkeeping(name) or (not column and len(joined) > 3))
            if name and owner and not skipped:
                joined[column] = f"{owner}_{joined[column]}"
    return dataclasses.replace(header, names=tuple(joined))


def complete(layout: Layout, settings: Settings) -> Layout:
    header = _named(layout.header)
    if settings.day_first is not None:
        header = dataclasses.replace(header, day_first=settings.day_first)
    header.check_distinct()
    kept, ignored = (set(map(column_key, given)) for given in (settings.keep, settings.ignore))
    clocks, channels, sensor_column = [], [], None
    for column, name in enumerate(header.names):
        cells, key = header.cells(column), column_key(name)
        if key in kept and key not in ignored:
            channels.append(column)
        elif key not in ignored and _takes_turns(name, cells):
            sensor_column = column
        elif not name or key in ignored or _is_text(cells[:24]):
            clocks += [column] * bool(
                cells and key not in ignored and re.search(r"\d:\d\d", cells[0])
            )
        elif cells and _is_clock(name, cells, first=not column):
            clocks.append(column)
        elif not (
            name in layout.others
            or names.is_bookkeeping(name)
            or (cells and _DATE.fullmatch(cells[0]))
            or _is_row_number(name, cells, first=not column)
        ):
            channels.append(column)
    if not channels:
        raise InputError(f"{header.file} has no sensor channel among {listing(header.names)}")

    clock = max(clocks, key=lambda column: _merit(header, column), default=None)
    if settings.time_column:
        clock = (
            None if settings.time_column.lower() == "none" else header.require(settings.time_column)
        )
    counters = [
        c for c, name in enumerate(header.names) if names.is_counter(name) and header.cells(c)
    ]
    zones = [zone for c in clocks for zone in re.findall(r"\(([-+]?\d\d:?\d\d)\)", header.names[c])]
    units = [] if clock is None else [*header.units[clock : clock + 1], header.names[clock]]
    columns = tuple(column for column in channels if column != clock)
    return dataclasses.replace(
        layout,
        header=header,
        channels=tuple(header.names[column] for column in columns),
        columns=columns,
        doubtful=tuple(column for column in columns if not header.cells(column)),
        time_column=clock,
        sensor_column=sensor_column,
        counter_column=next((c for c in counters if all(map(is_value, header.cells(c)))), None),
        rate_hz=layout.rate_hz or stated_rate(header.preamble),
        time_unit=next(
            filter(None, [settings.time_unit, *map(names.time_unit, units), layout.time_unit]), None
        ),
        utc_offset=parse_zone(zones[0]) if zones else layout.utc_offset,
    )


def _named(header: Header) -> Header:
    """A distinct name for each column of the data, where the file has none or several rows."""
    width = max(map(len, header.sample[:1]), default=len(header.names))
    if not header.names:
        cells = header.cells(0)
        timed = width > 1 and bool(cells) and (":" in cells[0] or _is_clock("", cells, first=True))
        counted = width > 1 and _is_row_number("", cells, first=True)
        leading = ["time"] if timed else ["index"] * counted
        count = max(c + 1 for c in range(width) if header.cells(c)) - len(leading)
        header = dataclasses.replace(header, names=(*leading, *numbered_channels(count)))
    if len(header.names) == width + 1 and header.names[0][:1] in ";#" and all(header.names):
        header = dataclasses.replace(header, names=header.names[1:])  # As in `;Headers, time, Ax`.
    for row in reversed(list(filter(any, header.preamble))[-3:]):
        own = [column_key(name) for name in header.names if name]
        if len(set(own)) == len(own) or len(row) < len(own) - 2 or len(set(row)) < 3:
            break
        header = with_names_above(header, [row])
    # A separator may end the rows and not the names, or the other way round.
    cut = header.names[:width] if not any(header.names[width:]) else header.names
    return dataclasses.replace(header, names=(*cut, *[""] * (width - len(cut))))


def _is_text(cells: Sequence[str]) -> bool:
    """Numbers with a unit in the cell are not: they are refused, and not passed over."""
    return 2 * sum(bool(is_value(cell) or _WITH_UNIT.fullmatch(cell)) for cell in cells) < len(
        cells
    )


def _spacings(cells: Sequence[str]) -> np.ndarray:
    try:
        return np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return np.array([np.nan])


def _is_clock(name: str, cells: Sequence[str], first: bool) -> bool:
    if re.search(r"\d:\d\d", cells[0]):
        return True
    if names.may_be_clock(name):
        spacings = _spacings(cells)
        sure = names.is_bookkeeping(name) and column_key(name) != "date"
        return sure or bool((spacings >= 0).mean() > 0.9 and spacings.any())
    size = abs(float(np.nan_to_num(_spacings(["0", cells[-1]])[0])))
    if any(is_unix(size * unit) for unit in UNITS.values()) and not names.is_bookkeeping(name):
        return bool((_spacings(cells) >= 0).all() and _spacings(cells).any())
    return _rises_evenly(name, cells, first) and not _is_row_number(name, cells, first)


def _is_row_number(name: str, cells: Sequence[str], first: bool) -> bool:
    first = first or names.may_count(name)
    return _rises_evenly(name, cells, first) and bool((_spacings(cells) == 1).all())


def _takes_turns(name: str, cells: Sequence[str]) -> bool:
    """Whether a column names the sensor of each row, and the same few come back."""
    if not (
        names.names_sensor(name)
        or (name.startswith("channel_") and not is_value("".join(cells[:1])))
    ):
        return False
    turns = sum(one != other for one, other in itertools.pairwise(cells))
    return turns >= 2 * len(set(cells)) > 2


def _rises_evenly(name: str, cells: Sequence[str], first: bool) -> bool:
    """A first column that does, and has no axis in its name, is no measurement."""
    axis = column_key(name)[-1:] in names.AXES or names.AXES & set(names.words(name))
    if not first or len(cells) < _ENOUGH_TO_JUDGE or axis or names.is_bookkeeping(name or "?"):
        return False
    spacings = _spacings(cells)
    return bool(
        (spacings > 0).all() and np.mean(abs(spacings / np.median(spacings) - 1) < 0.25) > 0.9
    )


def _merit(header: Header, column: int) -> tuple[bool, ...]:
    """The best clock tells rows apart, is called `time` as labels expect, and knows the date."""
    cells = header.cells(column)
    size = abs(_spacings(["0", cells[-1]])[0])
    unix = any(is_unix(size * unit) for unit in UNITS.values())
    fine, moves = 2 * len(set(cells)) > len(cells), len(set(cells)) > 1
    return fine, moves, column_key(header.names[column]) == "time", unix, ":" in cells[0]
