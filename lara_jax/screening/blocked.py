"""A recording as a row of blocks, each of which can be changed without a copy of the frames."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax.screening.profile import Profile, describe
from lara_jax.screening.traits import Blocks, Traits, block_length, in_blocks
from tfds_lara.grid import Stretch

_SAMPLE = 100


class Changes(NamedTuple):
    """In each block, a channel becomes the one in `sources`, times `factors`, plus `shifts`."""

    sources: Int[np.ndarray, "blocks channels"]
    factors: Float[np.ndarray, "blocks channels"]
    shifts: Float[np.ndarray, "blocks channels"]


@dataclasses.dataclass(frozen=True)
class Changed:
    """A stretch with its changes. Its blocks start at `first`; the last takes what is left."""

    stretch: Stretch
    changes: Changes
    first: int
    length: int

    def __len__(self) -> int:
        return len(self.stretch)

    def blocks(self, frames: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        last = self.first + len(self) // self.length - 1
        return np.minimum(self.first + frames // self.length, max(last, 0))

    def __getitem__(self, frames: slice) -> Float[np.ndarray, "frames channels"]:
        values, blocks = self.stretch[frames], self.blocks(np.arange(*frames.indices(len(self))))
        if not len(values):
            return values
        sources, factors, shifts = (rows[blocks[0] : blocks[-1] + 1] for rows in self.changes)
        if (sources == range(values.shape[1])).all() and (factors == 1).all():
            return values
        own = blocks - blocks[0]
        return np.take_along_axis(values, sources[own], axis=1) * factors[own] + shifts[own]


class Blocked:
    """What it gives follows `changes`, which start as none."""

    def __init__(self, profile: Profile, stretches: Sequence[Stretch]) -> None:
        self._sensors, self._length = profile.sensors, block_length(profile.spec)
        self._firsts = [0, *itertools.accumulate(len(one) // self._length for one in stretches)]
        sources = np.tile(np.arange(len(profile.spec.channels), dtype=np.int32), (len(self), 1))
        self.changes = Changes(sources, *(np.full(sources.shape, n, np.float32) for n in (1, 0)))
        places = zip(stretches, self._firsts, strict=False)
        self.stretches = [Changed(one, self.changes, at, self._length) for one, at in places]

    def __len__(self) -> int:
        return self._firsts[-1]

    def traits(self) -> list[Traits]:
        lots = (lot for one in self.stretches for lot in in_blocks(one, self._length))
        return describe(self._sensors, lots)

    def sample(self, blocks: slice) -> Blocks:
        """Some of these, evenly spread."""
        chosen = np.arange(len(self))[blocks]
        chosen = chosen[:: len(chosen) // _SAMPLE + 1]
        owners = [self.stretches[n - 1] for n in np.searchsorted(self._firsts, chosen, "right")]
        starts = (
            (one, (at - one.first) * self._length) for one, at in zip(owners, chosen, strict=True)
        )
        return np.array([one[start : start + self._length] for one, start in starts])
