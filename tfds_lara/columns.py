"""What a column's name says: its words, its unit, and whether it can be a sensor's channel."""

import re

from tfds_lara.names import column_key
from tfds_lara.settings import UNITS

AXES = frozenset("xyzw")

_UNIT_WORDS = {
    "s": "s sec secs second seconds sekunden",
    "ms": "ms msec msecs millis millisec millisecond milliseconds",
    "us": "us usec micros microsec microsecond microseconds",
    "ns": "ns nsec nanos nanosec nanosecond nanoseconds",
}
_SECONDS = {word: UNITS[unit] for unit, words in _UNIT_WORDS.items() for word in words.split()}
# Alone, these name a field of a date, or the least value of a measurement.
_LONG_UNITS = dict.fromkeys(("min", "mins", "minutes"), 60.0) | {"h": 3600.0, "hours": 3600.0}
_CLOCK = frozenset(
    "time times timestamp timestamps stamp ts datetime unixtime unix epoch epoc elapsed "
    "uptime clock millis micros nanos zeit zeitstempel uhrzeit temps tiempo epochtime "
    "elapsedtime".split()
)
_COUNTER = frozenset("packet frame sample seq sequence count counter".split())
# Words that name no sensor, alone or together.
_BOOKKEEPING = (
    _CLOCK
    | _COUNTER
    | _SECONDS.keys()
    | frozenset(
        "t utc gmt rtc local system device host sensor fine date datum year month day hour minute "
        "nano zone unnamed index idx id no nr num number row rows samples frames packets sub "
        "subframe name code label labels class classes classlabel statelabel activity action "
        "state step process target annotation behavior behaviour gesture task operation "
        "category type tag event marker trigger subject person participant user worker "
        "recording session trial take repetition split note notes comment comments remark "
        "remarks status flag flags valid button ground truth".split()
    )
)
_STATUS = frozenset(
    "status flag flags valid label likelihood confidence visibility counter battery rssi "
    "checksum crc accuracy".split()
)
_SENSOR = frozenset(
    "sensor device node unit imu tag mac address source id name type no nr number".split()
)
_BRACKETED = re.compile(r"\s*[(\[][^)\]]*[)\]]\s*$")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|[-%°]|.*/.*|[mkuµμn]?(g|m|s|n|v|t|pa|hz|sec|nm|w)|cm|min|hpa|lux|rpm|bpm|lsb|dps"
    r"|(deg|rad|count|second|met(er|re)|gauss|raw|tick)\w*|°\w|a\.?u\.?|no.?units?|local.flux"
)


def words(name: str) -> list[str]:
    """`SampleTimeFine_2 (µs)` has sample, time, fine and us."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", re.sub("[µμ]", "u", name))
    return re.findall(r"[^\W\d_]+", spaced.lower())


def time_unit(name: str) -> float | None:
    """The seconds in the unit that a name ends with or holds."""
    found = words(name)
    glued = re.fullmatch(r".*(?:time|stamp|start|end)(ms|us|ns)", column_key(name))
    units = [_SECONDS[word] for word in (glued.groups() if glued else found) if word in _SECONDS]
    return units[-1] if units else _LONG_UNITS.get("".join(found[-1:]))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def is_bookkeeping(name: str) -> bool:
    """Whether the name is surely that of a clock, a counter, a status or a label."""
    found = set(words(_BRACKETED.sub("", name)))
    if not found:
        return name in ("", "#")
    plain = re.fullmatch(r"(?i)(time|timestamp|sample|frame|packet|subject|user)\w{2,7}", name)
    return found <= _BOOKKEEPING or bool(found & _STATUS) or bool(plain and len(found) == 1)


def may_be_clock(name: str) -> bool:
    """Values that rise tell `time_since_boot` from a measurement such as `stride_time`."""
    found = set(words(_BRACKETED.sub("", name)))
    alone = len(found) == 1 and found <= {"t", "date", *_SECONDS} - {"second"}
    glued = re.fullmatch(r"(time|timestamp)(ms|us|ns|utc|s)", column_key(name))
    return bool(alone or glued or (found & _CLOCK and not found & AXES))


def names_sensor(name: str) -> bool:
    found = set(words(name))
    return bool(found) and found <= _SENSOR


def may_count(name: str) -> bool:
    return bool(set(words(name)) & _COUNTER)


def is_counter(name: str) -> bool:
    found = set(words(name))
    return bool(found & _COUNTER) and found <= _BOOKKEEPING - _CLOCK - {"sub", "step"}
