"""Reads time stamps, in the spellings that loggers and spreadsheets give them."""

import dataclasses
import datetime
import re

import numpy as np
import polars as pl
from jaxtyping import Float

from tfds_lara.clock import DAY, Clock
from tfds_lara.tables import Table

_STAMP = (
    r"(?i)^(?:(?<date>.*?)[T\s,_]+)?(?<hour>\d{1,2}):(?<minute>[0-5]\d)"
    r"(?:(?::(?<second>[0-6]\d(?:[.,:_]\d+)?))|(?<fraction>[.,]\d+))?\s*(?<half>[ap]m)?\s*"
    r"(?<zone>(?:z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zone_hour>\d{1,2}):?(?<zone_minute>\d\d)?)?)$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(:\d{3}|\.\d+)?(Z|[-+]\d\d:\d\d)?")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)


def read_stamps(table: Table, column: int) -> Clock:
    """Reads a column of numbers, which stay in their unit, of times of day, or of dates.

    A `date` column beside it is joined.
    """
    text = table.cells[:, column]
    if text.dtype != pl.String or not (":" in str(text.first()) or text.str.contains(":").any()):
        numbers = table.numbers([column])[:, 0]
        table.refuse(np.isnan(numbers), column, "is not a time")
        return Clock(numbers)
    return _read_iso(text) or _read_any(table, column)


def joined(clocks: list[Clock]) -> Clock:
    """One clock from those of a file's blocks, which must be of one kind."""
    seconds = np.concatenate([clock.seconds for clock in clocks])
    if clocks[0].kind == "times of day":
        seconds = np.unwrap(seconds, period=DAY)
    return dataclasses.replace(clocks[0], seconds=seconds)


def _read_iso(text: pl.Series) -> Clock | None:
    """The commonest spelling, many times faster than `_read_any`."""
    if not (first := _ISO.fullmatch(text[0] or "")):
        return None
    between, fraction, zone = first.groups("")
    # A fraction of a fixed width is parsed several times as fast.
    fixed = len(fraction) in (4, 7, 10) and text.str.len_bytes().n_unique() == 1
    decimals = f"{fraction[0]}%{len(fraction) - 1}f" if fixed else "%.f"
    spelling = f"%Y-%m-%d{between}%H:%M:%S{decimals}"
    spelling += zone if zone in ("", "Z") else "%:z"
    moments = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    if moments.has_nulls():
        return None
    seconds = moments.to_physical().to_numpy() / 1e6
    if not zone:
        return Clock(seconds, "dates without a time zone")
    offset = datetime.datetime.strptime(zone, "%z").utcoffset() or datetime.timedelta()
    return Clock(seconds, "dates with a time zone", int(offset.total_seconds()))


def _read_any(table: Table, column: int) -> Clock:
    parts = table.cells[:, column].str.strip_chars().str.extract_groups(_STAMP).struct.unnest()
    hour, minute, second, fraction, zone_hour, zone_minute = (
        parts[name].str.replace("[,:_]", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "fraction", "zone_hour", "zone_minute")
    )
    # With a fraction and no seconds, `59:30.5` is how spreadsheets show minutes and seconds.
    short = parts["fraction"].is_not_null().to_numpy()
    unreadable = parts["hour"].is_null().to_numpy() | (
        (hour > 23) & ~short & parts["date"].is_not_null().to_numpy()
    )
    table.refuse(unreadable, column, "is not a time such as 2024-03-29T14:25:22.170+01:00")
    half = parts["half"].str.to_lowercase().fill_null("")
    hour = np.where((half == "").to_numpy(), hour, hour % 12 + 12 * (half == "pm").to_numpy())
    seconds = np.where(short, hour * 60 + minute + fraction, hour * 3600 + minute * 60 + second)

    dates, date_column = parts["date"].fill_null(""), table.header.date_column()
    if (dates == "").all():
        if date_column in (None, column):
            return Clock(np.unwrap(seconds, period=DAY), "times of day")
        assert date_column is not None
        dates, column = table.cells[:, date_column].str.strip_chars(), date_column
    seconds = seconds + DAY * _days(dates, table, column)

    zoned = (parts["zone"] != "").to_numpy()
    table.refuse(zoned != zoned[0], column, "mixes times with and without a time zone")
    if not zoned[0]:
        return Clock(seconds, "dates without a time zone")
    sign = 1 - 2 * (parts["sign"].fill_null("+") == "-").to_numpy().astype(int)
    offset = sign * (zone_hour * 3600 + zone_minute * 60)
    table.refuse(abs(offset) >= DAY, column, "has no valid time zone")
    return Clock(seconds - offset, "dates with a time zone", int(offset[0]))


def _days(dates: pl.Series, table: Table, column: int) -> Float[np.ndarray, " rows"]:
    """Days since 1970, by the one spelling that fits every date."""
    distinct, day_first = dates.unique(maintain_order=True).to_list(), table.header.day_first
    ruled_out = {None: (), True: ("%m/", "%m-"), False: ("%d/", "%d-%m")}[day_first]
    spellings = [spelling for spelling in _DATE_FORMATS if not spelling.startswith(ruled_out)]
    readings = {tuple(_day(date, spelling) for date in distinct) for spelling in spellings}
    complete = [reading for reading in readings if None not in reading]
    if len(complete) > 1:
        advice = "give day_first (yes or no) in recordings.csv"
        raise table.error(0, column, f"may be day first or month first: {advice}")
    if not complete:
        closest = min(readings, key=lambda reading: reading.count(None))
        row = int((dates == distinct[closest.index(None)]).to_numpy().argmax())
        raise table.error(row, column, "has no date such as 2024-03-29")
    return dates.replace_strict(distinct, list(complete[0]), return_dtype=pl.Float64).to_numpy()


def _day(date: str, spelling: str) -> int | None:
    try:
        return (datetime.datetime.strptime(date, spelling) - datetime.datetime(1970, 1, 1)).days
    except ValueError:
        return None
