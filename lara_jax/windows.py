"""Where a model's windows lie in a recording."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError
from tfds_lara.grid import Grid, regrid
from tfds_lara.recording import Recording


class Borders(NamedTuple):
    """Where one window's rows end and the next one's begin, and how far apart their centres are."""

    middles: Float[np.ndarray, " borders"]
    spacings: Float[np.ndarray, " borders"]

    def first_rows(self, shifts: Float[np.ndarray, " windows"]) -> Int[np.ndarray, " windows"]:
        """Of each window, once its start is moved by this share of a spacing."""
        return np.append(0, np.floor(self.middles + shifts[1:] * self.spacings).astype(int) + 1)


@dataclasses.dataclass(frozen=True)
class Windows:
    """Attributes:
    centres: in rows of the recording.
    starts: true for the first window of each stretch.
    covered: true for the rows of stretches that are long enough for a window.
    """

    grid: Grid
    centres: Float[np.ndarray, " windows"]
    starts: Bool[np.ndarray, " windows"]
    covered: Bool[np.ndarray, " rows"]

    def __len__(self) -> int:
        return len(self.centres)

    def at_centres(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row to one for each window."""
        return values[self.centres.astype(np.int64)]

    def borders(self) -> Borders:
        """A row goes to the window with the nearest centre. Its own stretch's windows go first."""
        middles = (self.centres[1:] + self.centres[:-1]) / 2
        firsts = np.array([stretch.rows.start for stretch in self.grid.stretches])
        later = np.flatnonzero(self.starts)[1:]
        middles[later - 1] = firsts[np.searchsorted(firsts, self.centres[later], "right") - 1] - 0.5
        return Borders(middles, np.diff(self.centres) * ~self.starts[1:])


def centres(
    spec: ModelSpec, positions: Float[np.ndarray, " frames"]
) -> Float[np.ndarray, " windows"]:
    """The position of the middle of each window of these frames."""
    firsts = np.arange(0, len(positions) - spec.window + 1, spec.stride)
    return (positions[firsts + (spec.window - 1) // 2] + positions[firsts + spec.window // 2]) / 2


def check_rate(name: str, rate_hz: float | None) -> None:
    if not rate_hz:
        raise InputError(f"{name} has no sample rate: give it a rate_hz, or a time column")


def place_windows(spec: ModelSpec, recording: Recording) -> Windows:
    if spec.rate_hz:
        check_rate(recording.name, recording.rate_hz)
    grid = regrid(recording, spec.channels, spec.rate_hz, spec.spares)
    middles, starts = [np.empty(0)], [np.empty(0, bool)]
    covered = np.zeros(len(recording.frames), bool)
    for stretch in grid.stretches:
        middles.append(centres(spec, stretch.positions))
        starts.append(np.arange(len(middles[-1])) == 0)
        covered[stretch.rows] = len(middles[-1]) > 0
    return Windows(grid, np.concatenate(middles), np.concatenate(starts), covered)
