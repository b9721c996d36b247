"""Keeps a recording going while one of its sensors has no signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tfds_lara.names import column_key
from tfds_lara.recording import match_columns


class Spares(NamedTuple):
    """The channels of sensors, any one of which may be missing, and the values that stand in."""

    sensors: Sequence[Sequence[int]]
    values: Sequence[float]


def match_sparing(
    found: Sequence[str], wanted: Sequence[str], spares: Spares | None, file: str
) -> tuple[list[int], list[int]]:
    """The column of each wanted channel, and those that have none, all of one spare sensor."""
    keys = set(map(column_key, found))
    absent = [at for at, name in enumerate(wanted) if column_key(name) not in keys]
    if not (found and spares and any(set(absent) <= set(own) for own in spares.sensors)):
        absent = []
    present = [found[0] if at in absent else name for at, name in enumerate(wanted)]
    return match_columns(found, present, file, "channel"), absent


class StandIns:
    """Fills rows in which just one sensor has a dropout, once that has lasted `patience` rows."""

    def __init__(self, spares: Spares, patience: int) -> None:
        self._values, self._patience, self._lasted = (
            np.array(spares.values, np.float32),
            patience,
            0,
        )
        self._members = np.array([np.isin(range(len(spares.values)), s) for s in spares.sensors])

    def fill(
        self, frames: Float[np.ndarray, "time channels"]
    ) -> Float[np.ndarray, "time channels"]:
        if not (lost := ~np.isfinite(frames)).any():
            self._lasted = 0
            return frames
        rows = np.arange(len(frames))
        last_whole = np.maximum.accumulate(np.where(lost.any(axis=1), -1 - self._lasted, rows))
        self._lasted = int(rows[-1] - last_whole[-1])
        own = self._members[self._members[:, lost.argmax(axis=1)].argmax(axis=0)]
        alone = ~(lost & ~own).any(axis=1) & (rows - last_whole >= self._patience)
        return np.where(own & alone[:, None], self._values, frames)
