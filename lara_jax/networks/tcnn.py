"""The tCNN of Niemann et al. 2020, with its convolutions shared between overlapping windows.

Its convolutions are unpadded and run along time alone, so a stretch of frames is convolved once,
and the first dense layer slides over the result: a correlation of stride-sized blocks.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.networks.base import Layer, Network, dropout
from lara_jax.networks.correlation import (
    MOST_POINTS,
    best_tile,
    correlate_direct,
    correlate_native,
    correlate_winograd,
    from_phases,
    overlapping_tiles,
    tiled_length,
    to_phases,
)
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray

CONVOLUTIONS = 4

# The features and dense weights of the sensor channels that are done at once; a CPU wants them in
# its cache.
_CPU_VALUES = 2**20
_ACCELERATOR_VALUES = 2**28
# Transforming the dense kernel pays only if enough windows use it.
_WINOGRAD_WINDOWS = 192
_FRAMES_A_TILE = 8

_Correlate = Callable[[Array, Array], Array]
_Features = Callable[[Array, int], Array]


class TCNN(Network):
    """Four convolutions of `filters` x `taps` on each sensor channel, then three dense layers."""

    def __init__(
        self,
        *,
        channels: int,
        outputs: int,
        window: int,
        stride: int,
        filters: int = 64,
        taps: int = 5,
        units: Sequence[int] = (128, 128),
        dropout: float = 0.5,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        length = window - CONVOLUTIONS * (taps - 1)
        if length < 1:
            raise ValueError(f"the tCNN needs a window of at least {window - length + 1} frames")
        self.dropout, self.chunk_sizes = dropout, (480, 240, 32)
        depths = (1, *[filters] * (CONVOLUTIONS - 1))
        self.convolutions = nnx.List([Layer((taps, depth, filters), rngs) for depth in depths])
        self.sliding = Layer((channels, length, filters, units[0]), rngs)
        self.hidden = Layer((units[0], units[1]), rngs)
        self.head = Layer((units[1], outputs), rngs, variance=1.0)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        segments: Int[Array, "batch time"] | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows outputs"]:
        sums = jax.lax.platform_dependent(frames, cpu=self.sums_on_cpu, default=self.sums_natively)
        return self._classify(sums, dropout_key)

    def sums_on_cpu(
        self, frames: Float[Array, "batch time channels"]
    ) -> Float[Array, "batch windows units"]:
        """The first dense layer's sums, by Winograd's method where that pays."""
        batch, time, _ = frames.shape
        windows, taps = self.count_windows(time), self.convolutions[0].kernel.shape[0]
        exact = frames.dtype in (jnp.float32, jnp.float64)  # The transforms magnify rounding.
        features = functools.partial(self._features, correlate=correlate_direct)
        if exact and 1 < taps <= MOST_POINTS - _FRAMES_A_TILE + 1:
            features = self._features_in_phases  # type: ignore[assignment]
        blocks, slide = windows + self._blocks - 1, _slide_directly
        tile = best_tile(windows, self._blocks)
        if exact and tile > 2 and self._blocks > 2 and batch * windows >= _WINOGRAD_WINDOWS:
            blocks = tiled_length(windows, tile, self._blocks)
            slide = functools.partial(_slide_by_winograd, tile=tile)
        return self._sums(frames, features, slide, blocks, _CPU_VALUES)

    def sums_natively(
        self, frames: Float[Array, "batch time channels"]
    ) -> Float[Array, "batch windows units"]:
        """The first dense layer's sums, with the back end's own convolution."""
        features = functools.partial(self._features, correlate=correlate_native)
        blocks = self.count_windows(frames.shape[1]) + self._blocks - 1
        return self._sums(frames, features, _slide_directly, blocks, _ACCELERATOR_VALUES)

    def initial_state(self) -> list[Array]:
        """The last inputs of each convolution, then those of the first dense layer."""
        channels, length, filters, _ = self.sliding.kernel.shape
        shapes = [(layer.kernel.shape[0] - 1, layer.kernel.shape[1]) for layer in self.convolutions]
        return [
            jnp.zeros((channels, *shape), jnp.float32) for shape in [*shapes, (length, filters)]
        ]

    def advance(
        self, state: list[Array], frames: Float[Array, "stride channels"], present: Bool[Array, ""]
    ) -> tuple[list[Array], Float[Array, " outputs"]]:
        values, remembered = frames.T[..., None], []
        for layer, history in zip(self.convolutions, state, strict=False):
            values = jnp.concatenate([history, values], axis=1)
            remembered.append(values[:, self.stride :])
            values = _convolve(layer, values, correlate_direct)
        features = jnp.concatenate([state[-1], values], axis=1)[:, self.stride :]
        kernel = self.sliding.kernel[...].reshape(features.size, -1)
        return [*remembered, features], self._classify(features.reshape(1, -1) @ kernel, None)[0]

    @property
    def _blocks(self) -> int:
        return -(-self.sliding.kernel.shape[1] // self.stride)

    def _sums(
        self, frames: Array, features: _Features, slide: _Correlate, blocks: int, most_values: int
    ) -> Array:
        """Adds up what each group of sensor channels gives to the first dense layer."""
        batch, time, channels = frames.shape
        windows, (_, length, filters, units) = self.count_windows(time), self.sliding.kernel.shape
        a_channel = (batch * time + length * units) * filters
        group = max(
            size
            for size in range(1, channels + 1)
            if channels % size == 0 and (size == 1 or size * a_channel <= most_values)
        )

        def contribution(signals: Array, kernels: Array) -> Array:
            values = features(signals.reshape(group * batch, -1), blocks * self.stride)
            # A stride that does not divide the window leaves a last block that is partly zeros.
            kernels = kernels.reshape(group, -1, filters, units)
            kernels = _resized(kernels, self._blocks * self.stride)
            sums = jax.vmap(slide)(
                values.reshape(group, batch, blocks, self.stride, filters),
                kernels.astype(frames.dtype).reshape(group, self._blocks, -1, units),
            )
            return sums[:, :, :windows].sum(0, dtype=self.sliding.bias.dtype)

        inputs = (frames[:, : self.span(windows)].transpose(2, 0, 1), self.sliding.kernel[...])
        if group == channels:
            return contribution(*inputs)
        if group > 1:  # Even a reshape that changes nothing would copy the kernel.
            inputs = jax.tree.map(lambda x: x.reshape(-1, group, *x.shape[1:]), inputs)
        # Recomputing a group's activations in cache is quicker than fetching them from memory.
        recomputed = jax.checkpoint(contribution, prevent_cse=False)
        nothing = jnp.zeros((batch, windows, units), self.sliding.bias.dtype)
        return jax.lax.scan(lambda sums, x: (sums + recomputed(*x), None), nothing, inputs)[0]

    def _features(self, signals: Array, length: int, correlate: _Correlate) -> Array:
        """`[rows, time]` to `[rows, length, filters]`; what lies past the signals is filler."""
        lost = self.window - self.sliding.kernel.shape[1]
        first, *others = self.convolutions
        values = _convolve(first, _resized(signals, length + lost)[..., None], correlate_direct)
        for layer in others:
            values = _convolve(layer, values, correlate)
        return values

    def _features_in_phases(self, signals: Array, length: int) -> Array:
        """Equals `_features`. The rows run end to end, and each layer loses one tile in all."""
        (rows, time), (first, *others) = signals.shape, self.convolutions
        spacing = max(time, length)
        tile = _FRAMES_A_TILE
        tiles = -(-rows * spacing // tile) + CONVOLUTIONS
        line = _resized(_resized(signals, spacing).reshape(1, -1), tile * tiles)
        tiled = overlapping_tiles(to_phases(line, tile), len(first.kernel))
        taps = jnp.stack([tiled[tap : tap + tile] for tap in range(len(first.kernel))])
        values = jax.nn.relu(first.add_bias(jnp.tensordot(taps, first.kernel[:, 0], (0, 0))))
        for layer in others:
            values = _convolve(layer, values, correlate_winograd)
        return from_phases(values)[0, : rows * spacing].reshape(rows, spacing, -1)[:, :length]

    def _classify(self, sums: Array, key: PRNGKeyArray | None) -> Array:
        keys = (None, None) if key is None else jax.random.split(key)
        drop = functools.partial(dropout, rate=self.dropout)
        values = jax.nn.relu(self.sliding.add_bias(sums))
        values = jax.nn.relu(self.hidden(drop(values, key=keys[0], shape=values.shape)))
        return self.head(drop(values, key=keys[1], shape=values.shape))


def _convolve(layer: Layer, values: Array, correlate: _Correlate) -> Array:
    return jax.nn.relu(layer.add_bias(correlate(values, layer.kernel[...].astype(values.dtype))))


def _slide_directly(blocks: Array, kernel: Array) -> Array:
    return correlate_direct(blocks.reshape(*blocks.shape[:2], -1), kernel)


def _slide_by_winograd(blocks: Array, kernel: Array, tile: int) -> Array:
    return from_phases(correlate_winograd(to_phases(blocks, tile), kernel))


def _resized(rows: Array, length: int) -> Array:
    """Rows cut, or padded with zeros, to a length."""
    return jnp.pad(
        rows[:, :length], ((0, 0), (0, max(length - rows.shape[1], 0)), *[(0, 0)] * (rows.ndim - 2))
    )
