"""What the channels' names show together: vectors, quantities and devices."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from tfds_lara.columns import AXES, words

# An axis ends a name or stands alone in it: acc_x, AccX_L, x_wrist.
_AXIS = re.compile(r"(?i:[xyz])$|(?<![A-Za-z])(?i:[xyz])(?![A-Za-z])|(?<=[a-z])[XYZ](?![A-Za-z])")
_EULER_ANGLE = re.compile(r".*_R[XYZ]")
_QUANTITY = re.compile(
    r"(acc|gyr|mag|quat|lin|free|grav|eul|rot|pos|vel|axis|cal|deg|rad)\w*|[agms]"
)


def find_triples(channels: Sequence[str]) -> Int[np.ndarray, "vectors 3"]:
    """The channels whose names differ only in x, y and z. Euler angles are not vectors."""
    groups: dict[tuple[str, str], dict[str, int]] = {}
    for index, name in enumerate(channels):
        if (axis := _AXIS.search(name)) and not _EULER_ANGLE.fullmatch(name):
            group = groups.setdefault((name[: axis.start()], name[axis.end() :]), {})
            group[axis[0].lower()] = index
    triples = [[group[axis] for axis in "xyz"] for group in groups.values() if len(group) == 3]
    return np.array(triples, np.int32).reshape(-1, 3)


def devices(channels: Sequence[str]) -> list[list[int]]:
    """The channels of each device, whose names differ only in quantity and axis; else all."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for column, name in enumerate(channels):
        if AXES & set(words(name)):
            groups.setdefault(_device_words(name), []).append(column)
    return [group for group in groups.values() if len(group) > 2] or [list(range(len(channels)))]


def device_name(channels: Sequence[str]) -> str:
    """For a message about the device that has these channels."""
    shared = [w for w in _device_words(channels[0]) if all(w in _device_words(c) for c in channels)]
    return f"the sensor {'_'.join(shared)}" if shared else "the sensor"


def quantities(channels: Sequence[str]) -> dict[str, list[int]]:
    """The channels of each quantity, such as `acc`, on all devices. The rest have the name ''."""
    groups: dict[str, list[int]] = {}
    for column, name in enumerate(channels):
        quantity = "angle" if _EULER_ANGLE.fullmatch(name) else ""
        quantity = quantity or next(filter(_QUANTITY.fullmatch, words(name)), "")
        groups.setdefault(quantity, []).append(column)
    return groups


def _device_words(name: str) -> tuple[str, ...]:
    own = [word for word in words(name) if word not in AXES and not _QUANTITY.fullmatch(word)]
    return (*own, *re.findall(r"\d+", name))
