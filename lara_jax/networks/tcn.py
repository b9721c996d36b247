"""A small network with long context: residual blocks of dilated convolutions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.networks.base import Encoder, Layer, dropout, split_key
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray, Size

# From one frame to the next a scaled signal changes far less than its range.
CHANGE_GAIN = 3.0


class TCN(Encoder):
    """Embeds each window's frames and their changes, then mixes windows with three taps a block.

    Args:
      look_ahead: how many later windows a window may see. Blocks are centred while that allows,
        and causal after; None centres them all.
    """

    chunk_sizes, live_size, head_variance = (2048,), 8, 0.1

    def __init__(
        self,
        *,
        channels: int,
        window: int,
        stride: int,
        width: int = 64,
        dilations: Sequence[int] = (1, 2, 4, 8, 16, 32, 64),
        look_ahead: int | None = None,
        dropout: float = 0.15,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        self.width = width
        self.stem = Layer((window * channels, width), rngs, variance=1.0)
        self.changes = Layer((window * channels, width), rngs, variance=1.0)
        blocks, ahead = [], 0
        for dilation in dilations:
            centred = look_ahead is None or ahead + dilation <= look_ahead
            blocks.append(Block(width, dilation, centred, dropout, rngs))
            ahead += blocks[-1].offsets[-1]
        self.blocks = nnx.List(blocks)
        # One window more before, for the change into a window's first frame.
        self.context = (2 * sum(dilations) - ahead + 1, ahead)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows width"]:
        stretches = jnp.zeros(frames.shape[:2], jnp.int32) if stretches is None else stretches
        continues = _shifted(stretches, -1, fill=-2) == stretches
        changes = CHANGE_GAIN * jnp.where(continues[..., None], frames - _shifted(frames, -1), 0)
        values = self.stem(jax.lax.collapse(self.windows(frames), 2))
        values += self.changes(jax.lax.collapse(self.windows(changes), 2))
        places = self.window_stretches(stretches)
        for block, own_key in zip(self.blocks, split_key(key, len(self.blocks)), strict=True):
            values += block(normalise(values), places, own_key)
        return normalise(values)

    def window_stretches(self, stretches: Int[Array, "batch time"]) -> Int[Array, "batch windows"]:
        """Numbers the unbroken runs of windows from 1. Those that straddle are a run apart."""
        ends = self.windows(stretches)
        own = jnp.where(ends[..., 0] == ends[..., -1], ends[..., 0], -1)
        return jnp.cumsum(own != _shifted(own, -1, fill=-2), axis=1, dtype=jnp.int32)


class Block(nnx.Module):
    """A dilated convolution, a ReLU, dropout and a projection."""

    def __init__(
        self, width: int, dilation: int, centred: bool, dropout: float, rngs: nnx.Rngs
    ) -> None:
        self.offsets = tuple(dilation * (tap - 2 + centred) for tap in range(3))
        self.dropout = dropout
        self.convolution = Layer((3 * width, width), rngs, variance=1.0)
        self.projection = Layer((width, width), rngs, variance=0.1)

    def __call__(
        self,
        values: Float[Array, "batch windows width"],
        stretches: Int[Array, "batch windows"],
        key: PRNGKeyArray | None,
    ) -> Float[Array, "batch windows width"]:
        taps = [
            jnp.where((_shifted(stretches, by) == stretches)[..., None], _shifted(values, by), 0)
            for by in self.offsets
        ]
        hidden = jax.nn.relu(self.convolution(jnp.concatenate(taps, axis=-1)))
        return self.projection(hidden * self.kept(values.shape[0], values.dtype, key)[:, None])

    def kept(self, runs: Size, dtype: jnp.dtype, key: PRNGKeyArray | None) -> Array:
        """Dropout's factors for each run: it drops single features, and the whole block."""
        features, whole = split_key(key, 2)
        factors = dropout(
            jnp.ones((runs, len(self.projection.bias)), dtype), self.dropout, features
        )
        return dropout(factors, self.dropout, whole, (runs, 1))


def normalise(values: Float[Array, "*shape"], axis: int = -1) -> Float[Array, "*shape"]:
    """RMS normalisation of each window alone, so that it changes nothing about what is causal."""
    return values * jax.lax.rsqrt(jnp.square(values).mean(axis, keepdims=True) + 1e-5)


def _shifted(values: Array, by: int, fill: int = 0) -> Array:
    """`values[:, t + by]` at `t`, or `fill` past the ends."""
    margins = [(-by, by, 0) if axis == 1 else (0, 0, 0) for axis in range(values.ndim)]
    return jax.lax.pad(values, jnp.array(fill, values.dtype), margins)
