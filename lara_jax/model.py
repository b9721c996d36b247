"""A network with its spec: recordings in, windows with logits out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import jax
import numpy as np
from flax import nnx
from jaxtyping import Bool, Float, Int

from lara_jax.networks import Network
from lara_jax.networks.inference import Frames, infer
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError
from tfds_lara.grid import Grid, regrid
from tfds_lara.recording import Recording


@dataclasses.dataclass(frozen=True)
class Windows:
    """Where a recording's windows lie.

    Attributes:
      centres: in rows of the recording.
      starts: true for the first window of each stretch.
      covered: true for the rows of stretches that are long enough for a window.
    """

    grid: Grid
    centres: Float[np.ndarray, " windows"]
    starts: Bool[np.ndarray, " windows"]
    covered: Bool[np.ndarray, " rows"]

    def at_centres(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row to one for each window."""
        return values[self.centres.astype(np.int64)]

    def nearest(self) -> Int[np.ndarray, " rows"]:
        """For each row, the window with the nearest centre. Its own stretch's windows go first."""
        borders = (self.centres[1:] + self.centres[:-1]) / 2
        firsts = np.array([stretch.rows.start for stretch in self.grid.stretches])
        later = np.flatnonzero(self.starts)[1:]
        borders[later - 1] = firsts[np.searchsorted(firsts, self.centres[later], "right") - 1] - 0.5
        return np.searchsorted(borders, np.arange(len(self.covered)))


def place_windows(spec: ModelSpec, recording: Recording) -> Windows:
    grid = regrid(recording, spec.channels, spec.rate_hz)
    centres, starts = [np.empty(0)], [np.empty(0, bool)]
    covered = np.zeros(len(recording.frames), bool)
    for stretch in grid.stretches:
        firsts = np.arange(0, len(stretch) - spec.window + 1, spec.stride)
        centres.append(stretch.source_positions(firsts + (spec.window - 1) / 2))
        starts.append(firsts == 0)
        covered[stretch.rows] = len(firsts) > 0
    return Windows(grid, np.concatenate(centres), np.concatenate(starts), covered)


@dataclasses.dataclass(frozen=True)
class Model:
    spec: ModelSpec
    network: Network

    @classmethod
    def from_arrays(cls, spec: ModelSpec, arrays: Mapping[str, np.ndarray]) -> Self:
        graph, shapes = nnx.split(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))))

        def fetch(path: jax.tree_util.KeyPath, wanted: jax.ShapeDtypeStruct) -> jax.Array:
            name = _name(path)
            if name not in arrays or arrays[name].shape != wanted.shape:
                raise InputError(f"the stored weights do not fit the network at '{name}'")
            return jax.device_put(arrays[name])

        return cls(spec, nnx.merge(graph, jax.tree.map_with_path(fetch, shapes)))

    def arrays(self) -> dict[str, np.ndarray]:
        leaves = jax.tree.leaves_with_path(nnx.state(self.network))
        return {_name(path): np.asarray(leaf) for path, leaf in leaves}

    def logits(
        self, stretches: Sequence[Frames], chunk_sizes: Sequence[int] | None = None
    ) -> Float[np.ndarray, "windows outputs"]:
        """The logits of the windows of unscaled stretches, one stretch after another."""
        usable = (stretch for stretch in stretches if len(stretch) >= self.spec.window)
        parts = [infer(self.network, stretch, self.spec.scaled, chunk_sizes) for stretch in usable]
        return np.concatenate([np.empty((0, self.spec.outputs), np.float32), *parts])


def _name(path: jax.tree_util.KeyPath) -> str:
    """A stored name such as `blocks/0/projection/kernel`, free of how Flax wraps its arrays."""
    return "/".join(str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey))
