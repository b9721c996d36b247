"""What every network offers."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray


class Network(nnx.Module, abc.ABC):
    """Gives logits for the windows that start at frames 0, `stride`, 2 * `stride` and so on.

    A network computes in the dtype of its frames; weights and logits are float32.

    Attributes:
      context: how many windows before and after its own a window's logits depend on.
      chunk_sizes: numbers of windows that are efficient to compute at once, largest first.
    """

    context: tuple[int, int] = (0, 0)
    chunk_sizes: tuple[int, ...]

    def __init__(self, *, window: int, stride: int, **settings: Any) -> None:
        if settings:
            raise ValueError(f"unknown network settings: {', '.join(settings)}")
        self.window, self.stride = window, stride

    @abc.abstractmethod
    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        segments: Int[Array, "batch time"] | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows outputs"]:
        """Computes all windows of the frames.

        Args:
          segments: numbers the stretches that are packed into a row; -1 is padding. No window sees
            another stretch, and the logits of one that straddles two mean nothing.
          dropout_key: turns dropout on.
        """

    @abc.abstractmethod
    def initial_state(self) -> Any:
        """What `advance` remembers, before the first frame."""

    @abc.abstractmethod
    def advance(
        self, state: Any, frames: Float[Array, "stride channels"], present: Bool[Array, ""]
    ) -> tuple[Any, Float[Array, " outputs"]]:
        """Takes one more stride of frames, reusing what was computed for the earlier ones.

        Args:
          present: whether the window that these frames end lies within the recording.

        Returns:
          The new state, and the logits of the window `context[1]` before that one.
        """

    def span(self, windows: int) -> int:
        """The frames that so many consecutive windows cover."""
        return (windows - 1) * self.stride + self.window

    def count_windows(self, frames: int) -> int:
        return max((frames - self.window) // self.stride + 1, 0)


class Layer(nnx.Module):
    """A kernel, whose last axis is the outputs, and a bias."""

    def __init__(self, shape: tuple[int, ...], rngs: nnx.Rngs, variance: float = 2.0) -> None:
        limit = math.sqrt(3 * variance / math.prod(shape[:-1]))
        self.kernel = nnx.Param(
            jax.random.uniform(rngs.params(), shape, jnp.float32, -limit, limit)
        )
        self.bias = nnx.Param(jnp.zeros(shape[-1], jnp.float32))

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return self.add_bias(inputs @ self.kernel[...].astype(inputs.dtype))

    def add_bias(self, sums: Float[Array, "*shape"], axis: int = -1) -> Float[Array, "*shape"]:
        bias = self.bias[...].astype(sums.dtype)
        return sums + jax.lax.broadcast_in_dim(bias, sums.shape, [axis % sums.ndim])


def dropout(
    values: Float[Array, "*shape"], rate: float, key: PRNGKeyArray | None, shape: tuple[int, ...]
) -> Float[Array, "*shape"]:
    """Drops values by a mask of `shape`, which is broadcast."""
    if key is None or rate == 0:
        return values
    return values * (jax.random.bernoulli(key, 1 - rate, shape).astype(values.dtype) / (1 - rate))
