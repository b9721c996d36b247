"""Time stamps, in the spellings that loggers and spreadsheets give them."""

import dataclasses
import datetime
import re
from typing import Literal

import numpy as np
import polars as pl
from jaxtyping import Float

from tfds_lara.names import column_key
from tfds_lara.tables import Table

Kind = Literal["seconds", "times of day", "dates without a time zone", "dates with a time zone"]

TIME_COLUMN = re.compile(
    r"(t|(date|unix|epoch|elapsed)?time(stamp)?|seconds(elapsed)?|elapsed|epoch|zeit(stempel)?)"
    r"[(\[]?(?P<unit>s|secs?|seconds|ms|us|ns|utc)?[)\]]?"
)
_UNITS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_DAY = 86400
_STAMP = (
    r"(?i)^(?:(?<date>.*?)[T\s,_]+)?(?<hour>\d{1,2}):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?\s*"
    r"(?<zone>(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hour>\d{1,2}):?(?<zone_minute>\d\d)?)?)$"
)
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Clock:
    """A time for each row. Dates count from 1970, in UTC if they have a zone."""

    seconds: Float[np.ndarray, " rows"]
    kind: Kind = "seconds"
    utc_offset: int = 0

    def format(self, seconds: float) -> str:
        """Spells a time so that `read_clock` reads it back."""
        if self.kind == "seconds":
            return f"{seconds:.4f}"
        zone = datetime.timezone(datetime.timedelta(seconds=self.utc_offset))
        moment = datetime.datetime.fromtimestamp(round(seconds, 3), zone)
        if self.kind == "times of day":
            return moment.time().isoformat("milliseconds")
        if self.kind == "dates without a time zone":
            moment = moment.replace(tzinfo=None)
        return moment.isoformat(timespec="milliseconds")


def find_time_column(names: tuple[str, ...]) -> int | None:
    keys = [column_key(name) for name in names]
    if "time" in keys:
        return keys.index("time")
    return next((column for column, key in enumerate(keys) if TIME_COLUMN.fullmatch(key)), None)


def read_clock(table: Table, column: int) -> Clock:
    """Reads a column of seconds, times of day or dates. A `date` column beside it is joined."""
    text = table.cells[:, column].str.strip_chars()
    if not text.str.contains(":", literal=True).any():
        seconds = table.numbers([column])[:, 0]
        table.refuse(np.isnan(seconds), column, "is not a time")
        name = TIME_COLUMN.fullmatch(column_key(table.header.names[column]))
        return Clock(seconds * _UNITS.get(name["unit"] if name else "", 1.0))

    parts = text.str.extract_groups(_STAMP).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        parts[name].str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    unreadable = parts["hour"].is_null().to_numpy() | (hour > 23)
    table.refuse(unreadable, column, "is not a time such as 2024-03-29T14:25:22.170+01:00")
    half = parts["half"].str.to_lowercase().fill_null("")
    hour = np.where((half == "").to_numpy(), hour, hour % 12 + 12 * (half == "pm").to_numpy())
    seconds = hour * 3600 + minute * 60 + second

    dates, date_column = parts["date"].fill_null(""), table.header.find("date")
    if (dates == "").all():
        if date_column is None:
            midnights = np.cumsum(np.diff(seconds, prepend=seconds[0]) < -_DAY / 2)
            return Clock(seconds + _DAY * midnights, "times of day")
        dates, column = table.cells[:, date_column].str.strip_chars(), date_column
    seconds = seconds + _DAY * _days(dates, table, column)

    zoned = (parts["zone"] != "").to_numpy()
    table.refuse(zoned != zoned[0], column, "mixes times with and without a time zone")
    if not zoned[0]:
        return Clock(seconds, "dates without a time zone")
    sign = 1 - 2 * (parts["sign"].fill_null("+") == "-").to_numpy().astype(int)
    offset = sign * (zone_hour * 3600 + zone_minute * 60)
    table.refuse(abs(offset) >= _DAY, column, "has no valid time zone")
    return Clock(seconds - offset, "dates with a time zone", int(offset[0]))


def _days(dates: pl.Series, table: Table, column: int) -> Float[np.ndarray, " rows"]:
    """Days since 1970, by the one spelling that fits every date."""
    distinct = dates.unique(maintain_order=True).to_list()
    readings = {tuple(_day(date, spelling) for date in distinct) for spelling in _DATE_FORMATS}
    complete = [reading for reading in readings if None not in reading]
    if len(complete) > 1:
        raise table.error(0, column, "may be day first or month first; write dates as YYYY-MM-DD")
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
