"""A small network with long context: residual blocks of dilated convolutions.

Inside it, features run down and the windows of a whole batch across, end to end. Every product
then has its weights on the left, and shifts, masks and norms work on whole vectors.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.networks.base import Layer, Network, dropout
from lara_jax.networks.product import product, transposed
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray

# From one frame to the next a scaled signal changes far less than its range.
_CHANGE_GAIN = 3.0

_State = tuple[Array, Array, list[tuple[Array, Array]]]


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
        batch, time, channels = frames.shape
        if segments is None:
            segments = jnp.zeros((batch, time), jnp.int32)
        firsts = self.stride * jnp.arange(self.count_windows(time), dtype=jnp.int32)
        own, befores = segments[:, firsts], jnp.maximum(firsts - 1, 0)
        befores = jnp.where(segments[:, befores] == own, befores[None], firsts[None])
        previous = jax.vmap(lambda row, at: row[at])(frames, befores).reshape(-1, channels)
        values = self._embed(self._windows(frames), previous)

        own = jnp.where(own == segments[:, firsts + self.window - 1], own, -1)
        continues = jnp.pad(own[:, 1:] == own[:, :-1], ((0, 0), (1, 0)))
        stretches = jnp.cumsum(~continues.ravel(), dtype=jnp.int32)
        for number, block in enumerate(self.blocks):
            key = None if dropout_key is None else jax.random.fold_in(dropout_key, number)
            margins = (2 * block.dilation - block.ahead, block.ahead)
            padded = jnp.pad(_normalise(values), ((0, 0), margins))
            values += block(padded, jnp.pad(stretches, margins), batch, self.dropout, key)
        return self._classify(values).reshape(batch, len(firsts), -1)

    def initial_state(self) -> _State:
        """The last frames, whether a window has been seen, and each block's last inputs."""
        inputs, width = self.stem.kernel.shape
        channels = inputs // self.window
        histories = [
            (
                jnp.zeros((width, 2 * block.dilation), jnp.float32),
                jnp.zeros(2 * block.dilation, jnp.int32),
            )
            for block in self.blocks
        ]
        return jnp.zeros((self.window + 1, channels), jnp.float32), jnp.zeros((), bool), histories

    def advance(
        self, state: _State, frames: Float[Array, "stride channels"], present: Bool[Array, ""]
    ) -> tuple[_State, Float[Array, " outputs"]]:
        recent, started, histories = state
        recent = jnp.concatenate([recent, frames])[self.stride :]
        previous = jnp.where(started, recent[:1], recent[1:2])
        values = self._embed(recent[1:].reshape(1, -1), previous)
        stretch, remembered = present.astype(jnp.int32)[None], []
        for block, (earlier_values, earlier_stretch) in zip(self.blocks, histories, strict=True):
            values = jnp.concatenate([earlier_values, values], axis=1)
            stretch = jnp.concatenate([earlier_stretch, stretch])
            remembered.append((values[:, 1:], stretch[1:]))
            own = 2 * block.dilation - block.ahead
            update = block(_normalise(values), stretch, 1, 0.0, None)
            values, stretch = values[:, own : own + 1] + update, stretch[own : own + 1]
        return (recent, present, remembered), self._classify(values)[0]

    def _windows(self, frames: Array) -> Float[Array, "windows values"]:
        batch, time, _ = frames.shape
        windows = self.count_windows(time)
        if self.window == self.stride:
            return frames[:, : self.span(windows)].reshape(batch * windows, -1)
        indices = self.stride * jnp.arange(windows)[:, None] + jnp.arange(self.window)[None]
        return frames[:, indices].reshape(batch * windows, -1)

    def _embed(
        self, rows: Float[Array, "windows values"], previous: Float[Array, "windows channels"]
    ) -> Float[Array, "width windows"]:
        """Changes are linear in the frames, so one kernel does the work of both layers."""
        channels, changes = previous.shape[1], _CHANGE_GAIN * self.changes.kernel[...]
        following = jnp.pad(changes[channels:], ((0, channels), (0, 0)))
        sums = _apply(self.stem.kernel[...] + changes - following, rows.T)
        sums -= _apply(changes[:channels], previous.T)
        return self.changes.add_bias(self.stem.add_bias(sums, axis=0), axis=0)

    def _classify(self, values: Float[Array, "width windows"]) -> Float[Array, "windows outputs"]:
        values = _normalise(values).astype(self.head.bias.dtype)
        return self.head.add_bias(_apply(self.head.kernel[...], values), axis=0).T


class Block(nnx.Module):
    """A dilated convolution, a ReLU and a projection. Its input comes padded by the taps' reach."""

    def __init__(self, width: int, dilation: int, centred: bool, rngs: nnx.Rngs) -> None:
        self.dilation, self.ahead = dilation, dilation if centred else 0
        self.convolution = Layer((3 * width, width), rngs, variance=1.0)
        self.projection = Layer((width, width), rngs, variance=0.1)

    def __call__(
        self,
        values: Float[Array, "width padded"],
        stretches: Int[Array, " padded"],
        runs: int,
        rate: float,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "width windows"]:
        """A tap sees only its window's own stretch. Dropout is drawn once for each of the runs,
        of single features and of the whole block.
        """
        width, windows = len(values), len(stretches) - 2 * self.dilation

        def shifted(array: Array, offset: int) -> Array:
            return array[..., offset : offset + windows]

        own = shifted(stretches, 2 * self.dilation - self.ahead)
        side_by_side = jnp.hstack(jnp.split(self.convolution.kernel[...], 3))
        taps = jnp.split(_apply(side_by_side, values), 3)
        sums = functools.reduce(
            jnp.add,
            (
                jnp.where((shifted(stretches, offset) == own)[None], shifted(tap, offset), 0)
                for offset, tap in zip((0, self.dilation, 2 * self.dilation), taps, strict=True)
            ),
        )
        hidden = jax.nn.relu(self.convolution.add_bias(sums, axis=0)).reshape(width, runs, -1)
        if key is not None:
            for part, features in zip(jax.random.split(key), (width, 1), strict=True):
                hidden = dropout(hidden, rate, part, (features, runs, 1))
        update = _apply(self.projection.kernel[...], hidden.reshape(width, windows))
        return self.projection.add_bias(update, axis=0)


def _apply(
    kernel: Float[Array, "inputs outputs"], values: Float[Array, "inputs windows"]
) -> Float[Array, "outputs windows"]:
    return product(transposed(kernel.astype(values.dtype)), values)


def _normalise(values: Float[Array, "width windows"]) -> Float[Array, "width windows"]:
    """RMS normalisation of each window alone, so that it changes nothing about what is causal."""
    return values * jax.lax.rsqrt(jnp.square(values).mean(0, keepdims=True) + 1e-5)
