"""What `recordings.csv` can say about a recording, where its files cannot."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from tfds_lara.names import column_key

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def _number(text: str) -> float:
    if not abs(value := float(text.replace(",", ".").removesuffix("Hz"))) < float("inf"):
        raise ValueError
    return value


def _rate(text: str) -> float:
    if (value := _number(text)) <= 0:
        raise ValueError
    return value


def parse_zone(text: str) -> int:
    """Seconds ahead of UTC, from `+02:00`, `-0700`, `GMT+2` or `5.5`."""
    text = re.sub(r"(?i)gmt|utc|z|\s", "", text) or "0"
    if parts := re.fullmatch(r"([-+]?)(\d\d?):?(\d\d)", text):
        text = f"{parts[1]}{int(parts[2]) + int(parts[3]) / 60}"
    if abs(hours := _number(text)) > 14:
        raise ValueError
    return round(3600 * hours)


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, re.split("[;|,]", text))))


def _field(parse: Callable[[str], Any], expected: str, *aliases: str, default: Any = None) -> Any:
    facts = {"parse": parse, "expected": expected, "aliases": aliases}
    return dataclasses.field(default=default, metadata=facts)


def _one_of(**choices: Any) -> Any:
    return _field(lambda text: choices[text.lower().replace("µ", "u")], " or ".join(choices))


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each field is a column; docs/formats.md explains them.

    Attributes:
      sensors: for a folder of sensors, the fields that were given as `STEM=value`, by stem.
    """

    rate_hz: float | None = _field(_rate, "a sample rate", "rate", "rate(hz)")
    time_column: str | None = _field(str, "a name")
    time_unit: float | None = _one_of(**UNITS)
    utc_offset: int | None = _field(parse_zone, "an offset such as +02:00")
    day_first: bool | None = _one_of(yes=True, no=False)
    offset: float = _field(_number, "a number of seconds", "offsets", default=0.0)
    keep: tuple[str, ...] = _field(_names, "names", default=())
    ignore: tuple[str, ...] = _field(_names, "names", default=())
    suspect_values: bool | None = _one_of(keep=True, drop=False)
    labels_file: str | None = _field(str, "a name")
    class_column: str | None = _field(str, "a name", "labelcolumn", "tier")
    attribute_columns: tuple[str, ...] = _field(_names, "names", default=())
    labels_subject: str | None = _field(str, "a name")
    labels_offset: float = _field(_number, "a number of seconds", default=0.0)
    between_labels: str | None = _one_of(other="other", unchecked="unchecked")
    steps_file: str | None = _field(str, "a name")
    step_column: str | None = _field(str, "a name")
    cycles_file: str | None = _field(str, "a name")
    cycle_column: str | None = _field(str, "a name")
    sensors: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    def with_cell(self, column: str, text: str) -> Self:
        """Sets the field that this column stands for, if any. A bad value is a `ValueError`."""
        if not text or not (field := _COLUMNS.get(column_key(column))):
            return self
        parse, sensors = field.metadata["parse"], dict(self.sensors)
        try:
            if "=" not in text:
                return dataclasses.replace(self, **{field.name: parse(text)})
            for stem, value in (part.split("=") for part in text.split(";") if part.strip()):
                own = sensors.get(column_key(stem), {})
                sensors[column_key(stem)] = {**own, field.name: parse(value.strip())}
        except ValueError, KeyError:
            raise ValueError(f"is not {field.metadata['expected']}") from None
        return dataclasses.replace(self, sensors=sensors)


_COLUMNS = {
    column_key(name): field
    for field in dataclasses.fields(Settings)
    if field.metadata
    for name in (field.name, *field.metadata["aliases"])
}


def misspelt(columns: Sequence[str]) -> dict[str, str]:
    """Unknown columns that are close to a missing one, and that one. Others are the user's own."""
    known = ["recording", "subject", "person", "split", *(f.name for f in _COLUMNS.values())]
    keys = set(map(column_key, columns))
    missing = {column_key(name): name for name in known if column_key(name) not in keys}
    return {
        column: missing[close]
        for column in columns
        if column_key(column) not in (*_COLUMNS, *known)
        for close in difflib.get_close_matches(column_key(column), missing, 1, 0.8)
    }
