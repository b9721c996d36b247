"""A network is an encoder, which describes each window, and named heads that read that."""

import abc
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from lara_jax.shapes import Array, Float, Int, PRNGKeyArray, Size

Logits = dict[str, Float[Array, "..."]]
"""Each head's logits by its name, such as `attributes` and `classes`."""


class Encoder(nnx.Module, abc.ABC):
    """Describes the windows that start at frames 0, `stride`, 2 * `stride` and so on.

    Attributes:
      dtype: what it computes in, by default that of its frames. Weights are float32.
      width: how many features describe a window.
      context: how many windows before and after its own a window's features depend on.
      grain: a part of a stretch gives the whole's features if it starts at a multiple of so many
        windows.
      chunk_sizes: numbers of windows that are efficient to compute at once, largest first.
      short_size: a smaller number, for input that needs no more with its context; 0 if none.
      live_size: the most windows that a stream computes at once.
    """

    width: int
    dtype: DTypeLike | None = None
    context: tuple[int, int] = (0, 0)
    grain: int = 1
    chunk_sizes: tuple[int, ...] = (256,)
    short_size: int = 0
    live_size: int = 1
    head_variance: float = 1.0

    def __init__(self, *, window: int, stride: int) -> None:
        self.window, self.stride = window, stride

    @abc.abstractmethod
    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows width"]:
        """Describes all windows of the frames.

        Args:
          stretches: numbers the stretches that are packed into a row; -1 is padding. No window
            sees another stretch, and the features of one that straddles two mean nothing.
          key: is given in training, and turns dropout on.
        """

    def cast(self, values: Array) -> Array:
        return values.astype(self.dtype or values.dtype)

    def span(self, windows: int) -> int:
        """The frames that so many consecutive windows cover."""
        return (windows - 1) * self.stride + self.window

    def count_windows(self, frames: Size) -> Size:
        return jax.core.max_dim((frames - self.window) // self.stride + 1, 0)

    def windows(self, values: Array) -> Array:
        """Cuts `[batch, time, ...]` into `[batch, windows, window, ...]`."""
        if self.window == self.stride:
            windows = self.count_windows(values.shape[1])
            whole = jax.lax.slice_in_dim(values, 0, windows * self.window, axis=1)
            return whole.reshape(values.shape[0], windows, self.window, *values.shape[2:])
        firsts = self.stride * jnp.arange(self.count_windows(values.shape[1]))
        return jnp.take(values, firsts[:, None] + jnp.arange(self.window)[None], 1, mode="clip")


class Layer(nnx.Module):
    """A kernel, whose last axis is the outputs, and a bias."""

    def __init__(self, shape: tuple[int, ...], rngs: nnx.Rngs, variance: float = 2.0) -> None:
        limit = math.sqrt(3 * variance / math.prod(shape[:-1]))
        self.kernel = nnx.Param(jax.random.uniform(rngs.params(), shape, "f", -limit, limit))
        self.bias = nnx.Param(jnp.zeros(shape[-1], jnp.float32))

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return self.add_bias(inputs @ self.kernel[...].astype(inputs.dtype))

    def add_bias(self, sums: Float[Array, "*shape"], axis: int = -1) -> Float[Array, "*shape"]:
        bias = self.bias[...].astype(sums.dtype)
        return sums + jax.lax.broadcast_in_dim(bias, sums.shape, [axis % sums.ndim])


class Heads(nnx.Module):
    """A dense layer for each name, side by side in one kernel."""

    def __init__(self, encoder: Encoder, sizes: Mapping[str, int], rngs: nnx.Rngs) -> None:
        self.sizes = tuple(sizes.items())
        self.dense = Layer((encoder.width, sum(sizes.values())), rngs, encoder.head_variance)

    def __call__(self, features: Float[Array, "*batch width"]) -> Logits:
        names, sizes = zip(*self.sizes, strict=True)
        logits = self.dense(features.astype(self.dense.bias.dtype))
        return dict(zip(names, jnp.split(logits, np.cumsum(sizes[:-1]), axis=-1), strict=True))


class Network(nnx.Module):
    def __init__(self, encoder: Encoder, heads: Mapping[str, int], rngs: nnx.Rngs) -> None:
        self.encoder, self.heads = encoder, Heads(encoder, heads, rngs)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Logits:
        """Each head's `[batch, windows, outputs]`. The arguments are the encoder's."""
        return self.heads(self.encoder(frames, stretches, key))


def dropout(values: Array, rate: float, key: PRNGKeyArray | None) -> Array:
    if key is None or rate == 0:
        return values
    kept = jax.random.bernoulli(key, 1 - rate, values.shape)
    return values * (kept.astype(values.dtype) / (1 - rate))


def split_key(key: PRNGKeyArray | None, count: int) -> list[PRNGKeyArray | None]:
    return [None] * count if key is None else list(jax.random.split(key, count))


def resized(rows: Array, length: Size) -> Array:
    """Rows cut, or padded with zeros, to a length along the second axis."""
    margins = [(0, length - rows.shape[1] if axis == 1 else 0, 0) for axis in range(rows.ndim)]
    return jax.lax.pad(rows, jnp.zeros((), rows.dtype), margins)
