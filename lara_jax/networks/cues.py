"""Inputs in which a small, slow movement shows as clearly as a large, fast one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lara_jax.networks.taps import taps, three_taps
from lara_jax.shapes import Array, Float, Int

# Three taps at each of these gaps add up the 81 windows around one.
GAPS = (1, 3, 9, 27)

Signals = Float[Array, "batch windows signals"]


@dataclasses.dataclass(frozen=True)
class Cues:
    """Describes each window's signals: the channels, and then the length of each vector.

    Attributes:
      vectors: the three channels of each.
      zero, stretch: a channel's `(value - zero) * stretch` is its share of a vector, in units of
        the deviation of that vector's length.
      length: each vector's usual length, in the same units.
      drift, movement: what is a small amount of each, for each signal.
      unrest: each signal's usual `log(1 + movement)`, in units of that small amount.
    """

    vectors: Sequence[Sequence[int]]
    zero: Sequence[float]
    stretch: Sequence[float]
    length: Sequence[float]
    drift: Sequence[float]
    movement: Sequence[float]
    unrest: Sequence[float]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Cues":
        """With tuples, so that it can be hashed as a part of a network's structure."""
        tuples: dict[str, Any] = {name: tuple(values) for name, values in fields.items()}
        tuples["vectors"] = tuple(map(tuple, fields["vectors"]))
        return cls(**tuples)

    def __call__(
        self, means: Signals, movements: Signals, places: Int[Array, "batch windows"], centred: bool
    ) -> Float[Array, "batch windows cues"]:
        """The vectors' lengths; each signal's drift and its movement, on logarithmic scales."""
        drift = drifts(means, places, centred) / _row(self.drift)
        unrest = jnp.log1p(movements / _row(self.movement)) - _row(self.unrest)
        slow = jnp.sign(drift) * jnp.log1p(jnp.abs(drift))
        return jnp.concatenate([means[..., len(self.zero) :], 0.5 * slow, 0.7 * unrest], axis=-1)

    def with_lengths(
        self, frames: Float[Array, "batch time channels"]
    ) -> Float[Array, "batch time signals"]:
        """A vector's length is the same however the sensor is turned."""
        squares = jnp.square((frames - _row(self.zero)) * _row(self.stretch))
        axes = np.array(self.vectors, np.int32).reshape(-1, 3).T
        lengths = jnp.sqrt(sum(squares[..., axis] for axis in axes) + 1e-12)
        return jnp.concatenate([frames, lengths - _row(self.length)], axis=-1)


@functools.partial(jax.jit, static_argnums=2, inline=True)
def drifts(means: Signals, places: Int[Array, "batch windows"], centred: bool) -> Signals:
    """How far each window's means lie from those of the windows around it, or before it."""
    sums = jnp.concatenate([means, jnp.ones_like(means[..., :1])], axis=-1)
    for gap in GAPS:
        sums = functools.reduce(jnp.add, taps(sums, places, three_taps(gap, centred)))
    return means - sums[..., :-1] / sums[..., -1:]


def _row(values: Sequence[float]) -> Float[np.ndarray, "1 1 values"]:
    return np.array(values, np.float32)[None, None]
