"""A small network with long context: residual blocks of dilated convolutions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.networks.base import Layer, Network, dropout
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray

# From one frame to the next a scaled signal changes far less than its range.
_CHANGE_GAIN = 3.0


class TCN(Network):
    """Embeds each window's frames and their changes, then mixes windows with three taps a block.

    Args:
      look_ahead: how many later windows a window may see. Blocks are centred while that allows,
        and causal after; None centres them all.
    """

    def __init__(
        self,
        *,
        channels: int,
        outputs: int,
        window: int,
        stride: int,
        width: int = 64,
        dilations: Sequence[int] = (1, 2, 4, 8, 16, 32, 64),
        look_ahead: int | None = None,
        dropout: float = 0.15,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        self.dropout, self.chunk_sizes = dropout, (2048,)
        self.stem = Layer((window * channels, width), rngs, variance=1.0)
        self.changes = Layer((window * channels, width), rngs, variance=1.0)
        blocks, ahead = [], 0
        for dilation in dilations:
            centred = look_ahead is None or ahead + dilation <= look_ahead
            blocks.append(Block(width, dilation, centred, rngs))
            ahead += blocks[-1].ahead
        self.blocks = nnx.List(blocks)
        self.head = Layer((width, outputs), rngs, variance=0.1)
        # One window more before, for the change into a window's first frame.
        self.context = (2 * sum(dilations) - ahead + 1, ahead)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        segments: Int[Array, "batch time"] | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows outputs"]:
        if segments is None:
            segments = jnp.zeros(frames.shape[:2], jnp.int32)
        continues = jnp.pad(segments[:, 1:] == segments[:, :-1], ((0, 0), (1, 0)))
        changes = jnp.where(continues[..., None], frames - jnp.roll(frames, 1, axis=1), 0)
        values = self._embed(self._windows(frames), self._windows(changes))
        first, last = (self._windows(segments)[..., end] for end in (0, -1))
        segments = jnp.where(first == last, first, -1)
        for number, block in enumerate(self.blocks):
            key = None if dropout_key is None else jax.random.fold_in(dropout_key, number)
            margins = ((0, 0), (2 * block.dilation - block.ahead, block.ahead))
            padded = jnp.pad(segments, margins, constant_values=-1)
            values += block(
                jnp.pad(_normalise(values), (*margins, (0, 0))), padded, self.dropout, key
            )
        return self._classify(values)

    def initial_state(self) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        """The last frames, whether a window has been seen, and each block's last inputs."""
        inputs, width = self.stem.kernel.shape
        channels = inputs // self.window
        histories = [
            (
                jnp.zeros((2 * block.dilation, width), jnp.float32),
                jnp.full(2 * block.dilation, -1, jnp.int32),
            )
            for block in self.blocks
        ]
        return jnp.zeros((self.window + 1, channels), jnp.float32), jnp.zeros((), bool), histories

    def advance(
        self,
        state: tuple[Array, Array, list[tuple[Array, Array]]],
        frames: Float[Array, "stride channels"],
        present: Bool[Array, ""],
    ) -> tuple[tuple[Array, Array, list[tuple[Array, Array]]], Float[Array, " outputs"]]:
        recent, started, histories = state
        recent = jnp.concatenate([recent, frames])[self.stride :]
        changes = jnp.diff(recent, axis=0)
        changes = changes.at[0].set(jnp.where(started, changes[0], 0))
        values = self._embed(recent[1:].reshape(1, -1), changes.reshape(1, -1))
        segment, remembered = jnp.where(present, jnp.int32(0), -1)[None], []
        for block, (earlier_values, earlier_segments) in zip(self.blocks, histories, strict=True):
            values = jnp.concatenate([earlier_values, values])
            segment = jnp.concatenate([earlier_segments, segment])
            remembered.append((values[1:], segment[1:]))
            update = block(_normalise(values)[None], segment[None], 0.0, None)[0]
            own = 2 * block.dilation - block.ahead
            values, segment = values[own : own + 1] + update, segment[own : own + 1]
        return (recent, present, remembered), self._classify(values)[0]

    def _windows(self, values: Array) -> Array:
        """`[batch, time, ...]` to `[batch, windows, each window's values in a row]`."""
        batch, windows = len(values), self.count_windows(values.shape[1])
        if self.window == self.stride:
            return values[:, : self.span(windows)].reshape(batch, windows, -1)
        indices = self.stride * jnp.arange(windows)[:, None] + jnp.arange(self.window)[None]
        return values[:, indices].reshape(batch, windows, -1)

    def _embed(self, frames: Array, changes: Array) -> Array:
        return self.stem(frames) + self.changes(changes * _CHANGE_GAIN)

    def _classify(self, values: Array) -> Array:
        return self.head(_normalise(values).astype(self.head.bias.dtype))


class Block(nnx.Module):
    """A dilated convolution, a ReLU and a projection. Its input comes padded by the taps' reach."""

    def __init__(self, width: int, dilation: int, centred: bool, rngs: nnx.Rngs) -> None:
        self.dilation, self.ahead = dilation, dilation if centred else 0
        self.convolution = Layer((3 * width, width), rngs, variance=1.0)
        self.projection = Layer((width, width), rngs, variance=0.1)

    def __call__(
        self,
        values: Float[Array, "batch padded width"],
        segments: Int[Array, "batch padded"],
        rate: float,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "batch windows width"]:
        batch, padded, width = values.shape
        windows = padded - 2 * self.dilation

        def shifted(array: Array, offset: int) -> Array:
            return array[:, offset : offset + windows]

        own = shifted(segments, 2 * self.dilation - self.ahead)
        taps = [
            jnp.where((shifted(segments, offset) == own)[..., None], shifted(values, offset), 0)
            for offset in (0, self.dilation, 2 * self.dilation)
        ]
        hidden = jax.nn.relu(self.convolution(jnp.concatenate(taps, axis=-1)))
        return self.projection(dropout(hidden, rate, key, (batch, 1, width)))


def _normalise(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """RMS normalisation of each window alone, so that it changes nothing about what is causal."""
    return values * jax.lax.rsqrt(jnp.square(values).mean(-1, keepdims=True) + 1e-5)
