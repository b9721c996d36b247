"""The tCNN of Niemann et al. 2020, with its convolutions shared between overlapping windows.

Its convolutions are unpadded and run along time alone, so a stretch of frames is convolved once,
and the first dense layer slides over the result: a correlation of stride-sized blocks.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lara_jax.networks.base import Layer, Network, dropout
from lara_jax.networks.correlation import (
    TILE,
    WINOGRAD_TAPS,
    correlate_direct,
    correlate_native,
    correlate_winograd,
)

CONVOLUTIONS = 4

# Frames times sensor channels that are convolved at once: a CPU wants them in its cache.
_CPU_ROWS = 2**14
_ACCELERATOR_ROWS = 2**22
# Transforming the dense kernel pays only if enough windows use it.
_WINOGRAD_WINDOWS = 192

_Correlate = Callable[[Array, Array], Array]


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
        units: tuple[int, int] = (128, 128),
        dropout: float = 0.5,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        length = window - CONVOLUTIONS * (taps - 1)
        if length < 1:
            raise ValueError(f"the tCNN needs a window of at least {window - length + 1} frames")
        self.dropout, self.chunk_sizes = dropout, (960, 240, 32)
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
    ) -> Float[Array, "batch _ units"]:
        """The first dense layer's sums, by Winograd's method where that pays."""
        batch, time, _ = frames.shape
        windows, taps = self.count_windows(time), self.convolutions[0].kernel.shape[0]
        exact = frames.dtype in (jnp.float32, jnp.float64)  # The transforms magnify rounding.
        many = windows >= TILE and batch * windows >= _WINOGRAD_WINDOWS

        def choose(pays: bool) -> _Correlate:
            return correlate_winograd if exact and pays else correlate_direct

        convolve, slide = (
            choose(taps in WINOGRAD_TAPS),
            choose(many and self._blocks in WINOGRAD_TAPS),
        )
        return self._sums(frames, convolve, slide, _CPU_ROWS)

    def sums_natively(
        self, frames: Float[Array, "batch time channels"]
    ) -> Float[Array, "batch _ units"]:
        """The first dense layer's sums, with the back end's own convolution."""
        return self._sums(frames, correlate_native, correlate_direct, _ACCELERATOR_ROWS)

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

    def _sums(self, frames: Array, convolve: _Correlate, slide: _Correlate, rows: int) -> Array:
        batch, time, channels = frames.shape
        windows, (_, length, filters, units) = self.count_windows(time), self.sliding.kernel.shape
        group = max(
            size
            for size in range(1, channels + 1)
            if channels % size == 0 and (size == 1 or size * batch * time <= rows)
        )
        # A stride that does not divide the window leaves a last block that is partly zeros.
        padding = ((0, 0), (0, self._blocks * self.stride - length), (0, 0))

        def contribution(signals: Array, kernels: Array) -> Array:
            values = signals.reshape(group * batch, -1, 1)
            for layer in self.convolutions:
                values = _convolve(
                    layer, values, convolve if values.shape[-1] > 1 else correlate_direct
                )
            blocks = jnp.pad(values, padding).reshape(group, batch, -1, self.stride * filters)
            kernels = jnp.pad(kernels.astype(frames.dtype), (*padding, (0, 0)))
            sums = jax.vmap(slide)(blocks, kernels.reshape(group, self._blocks, -1, units))
            return sums.sum(0, dtype=self.sliding.bias.dtype)

        signals = frames[:, : self.span(windows)].transpose(2, 0, 1)
        if group == channels:
            return contribution(signals, self.sliding.kernel[...])
        # Recomputing a group's activations in cache is quicker than fetching them from memory.
        recomputed = jax.checkpoint(contribution, prevent_cse=False)
        groups = (x.reshape(-1, group, *x.shape[1:]) for x in (signals, self.sliding.kernel[...]))
        nothing = jnp.zeros((batch, windows, units), self.sliding.bias.dtype)
        return jax.lax.scan(lambda sums, x: (sums + recomputed(*x), None), nothing, tuple(groups))[
            0
        ]

    def _classify(self, sums: Array, key: PRNGKeyArray | None) -> Array:
        keys = (None, None) if key is None else jax.random.split(key)
        drop = functools.partial(dropout, rate=self.dropout)
        values = jax.nn.relu(self.sliding.add_bias(sums))
        values = jax.nn.relu(self.hidden(drop(values, key=keys[0], shape=values.shape)))
        return self.head(drop(values, key=keys[1], shape=values.shape))


def _convolve(layer: Layer, values: Array, correlate: _Correlate) -> Array:
    return jax.nn.relu(layer.add_bias(correlate(values, layer.kernel[...].astype(values.dtype))))
