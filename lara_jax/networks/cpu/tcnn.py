"""The tCNN a few sensor channels at a time, by Winograd's method where that pays."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from lara_jax.networks.base import Layer, resized
from lara_jax.networks.cpu import correlation
from lara_jax.networks.cpu.correlation import correlate_direct, correlate_winograd
from lara_jax.networks.tcnn import CONVOLUTIONS, TCNN, Branch
from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray

# The features and dense weights of the channels that are done at once should fit in the cache.
_CACHED_VALUES = 2**20
# Transforming the dense kernel pays only if enough windows use it.
_WINOGRAD_WINDOWS = 96
_FRAMES_A_TILE = 8


def encode(
    tcnn: TCNN,
    frames: Float[Array, "batch time channels"],
    stretches: Int[Array, "batch time"],
    key: PRNGKeyArray | None,
) -> Float[Array, "batch windows width"]:
    sums = (b.sliding.add_bias(_sums(tcnn, b, b.own(tcnn.cast(frames)))) for b in tcnn.branches)
    return tcnn.join(list(map(jax.nn.relu, sums)), key)


def initial_state(tcnn: TCNN) -> list[list[Array]]:
    """For each branch, the last inputs of each convolution and of the dense layer."""

    def zeros(branch: Branch) -> list[Array]:
        channels, length, filters, _ = branch.sliding.kernel.shape
        shapes = [(len(layer.kernel) - 1, layer.kernel.shape[1]) for layer in branch.convolutions]
        return [jnp.zeros((channels, *shape), "f") for shape in [*shapes, (length, filters)]]

    return list(map(zeros, tcnn.branches))


def advance(
    tcnn: TCNN, state: list[list[Array]], frames: Float[Array, "stride channels"]
) -> tuple[list[list[Array]], Float[Array, "1 width"]]:
    """Describes the window that one more stride of frames ends, convolving only those."""
    remembered, found = [], []
    for branch, histories in zip(tcnn.branches, state, strict=True):
        values, inputs = branch.own(frames).T[..., None], []
        for layer, history in zip(branch.convolutions, histories, strict=False):
            values = jnp.concatenate([history, values], axis=1)
            inputs.append(values[:, tcnn.stride :])
            values = _convolve(layer, values, correlate_direct)
        features = jnp.concatenate([histories[-1], values], axis=1)[:, tcnn.stride :]
        sums = features.reshape(1, -1) @ branch.sliding.kernel[...].reshape(features.size, -1)
        remembered.append([*inputs, features])
        found.append(jax.nn.relu(branch.sliding.add_bias(sums)))
    return remembered, tcnn.join(found, None)


def _sums(tcnn: TCNN, branch: Branch, frames: Array) -> Float[Array, "batch windows units"]:
    """Adds up what each group of sensor channels gives to the first dense layer."""
    batch, time, channels = frames.shape
    windows, (_, length, filters, units) = tcnn.count_windows(time), branch.sliding.kernel.shape
    exact = frames.dtype in (jnp.float32, jnp.float64)  # The transforms magnify rounding.
    fits = 1 < len(branch.convolutions[0].kernel) <= correlation.MOST_POINTS - _FRAMES_A_TILE + 1
    features = _features_in_phases if exact and fits else _features
    reach = ceil_div(length, tcnn.stride)
    blocks, tile, slide = windows + reach - 1, correlation.best_tile(windows, reach), _slide
    if exact and tile > 2 and reach > 2 and batch * windows >= _WINOGRAD_WINDOWS:
        blocks = correlation.tiled_length(windows, tile, reach)
        slide = functools.partial(_slide_by_winograd, tile=tile)
    most = max(_CACHED_VALUES // ((batch * time + length * units) * filters), 1)
    group = max(size for size in range(1, min(most, channels) + 1) if channels % size == 0)

    def contribution(signals: Array, kernels: Array) -> Array:
        values = features(branch, signals.reshape(group * batch, -1), blocks * tcnn.stride)
        kernels = resized(kernels.reshape(group, -1, filters, units), reach * tcnn.stride)
        sums = jax.vmap(slide)(
            values.reshape(group, batch, blocks, tcnn.stride, filters),
            kernels.astype(frames.dtype).reshape(group, reach, -1, units),
        )
        return sums[:, :, :windows].sum(0, dtype=branch.sliding.bias.dtype)

    inputs = (frames[:, : tcnn.span(windows)].transpose(2, 0, 1), branch.sliding.kernel[...])
    if group == channels:
        return contribution(*inputs)
    if group > 1:  # Even a reshape that changes nothing would copy the kernel.
        inputs = jax.tree.map(lambda x: x.reshape(-1, group, *x.shape[1:]), inputs)
    # Recomputing a group's activations in cache is quicker than fetching them from memory.
    recomputed = jax.checkpoint(contribution, prevent_cse=False)
    nothing = jnp.zeros((batch, windows, units), branch.sliding.bias.dtype)
    return jax.lax.scan(lambda sums, x: (sums + recomputed(*x), None), nothing, inputs)[0]


def _features(branch: Branch, signals: Array, length: int) -> Array:
    """`[rows, time]` to `[rows, length, filters]`; what lies past the signals is filler."""
    values = resized(signals, length + CONVOLUTIONS * (len(branch.convolutions[0].kernel) - 1))
    values = values[..., None]
    for layer in branch.convolutions:
        values = _convolve(layer, values, correlate_direct)
    return values


def _features_in_phases(branch: Branch, signals: Array, length: int) -> Array:
    """Equals `_features`. The rows run end to end, and each layer loses one tile in all."""
    (rows, time), (first, *others), tile = signals.shape, branch.convolutions, _FRAMES_A_TILE
    spacing = max(time, length)
    tiles = ceil_div(rows * spacing, tile) + CONVOLUTIONS
    line = resized(resized(signals, spacing).reshape(1, -1), tile * tiles)
    tiled = correlation.overlapping_tiles(correlation.to_phases(line, tile), len(first.kernel))
    taps = jnp.stack([tiled[tap : tap + tile] for tap in range(len(first.kernel))])
    values = jax.nn.relu(first.add_bias(jnp.tensordot(taps, first.kernel[:, 0], (0, 0))))
    for layer in others:
        values = _convolve(layer, values, correlate_winograd)
    line = correlation.from_phases(values)[0, : rows * spacing]
    return line.reshape(rows, spacing, -1)[:, :length]


def _convolve(layer: Layer, values: Array, correlate: Callable[[Array, Array], Array]) -> Array:
    return jax.nn.relu(layer.add_bias(correlate(values, layer.kernel[...].astype(values.dtype))))


def _slide(blocks: Array, kernel: Array) -> Array:
    return correlate_direct(blocks.reshape(*blocks.shape[:2], -1), kernel)


def _slide_by_winograd(blocks: Array, kernel: Array, tile: int) -> Array:
    return correlation.from_phases(correlate_winograd(correlation.to_phases(blocks, tile), kernel))
