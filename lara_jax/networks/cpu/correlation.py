"""Unpadded cross-correlation along time, by products.

XLA's CPU back end differentiates a convolution inside `lax.scan` an order of magnitude more slowly
than a product, and only products can use Winograd's saving.
"""

import functools

import jax.numpy as jnp
import numpy as np

from lara_jax.networks.cpu.product import product
from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Float

# The transforms' rounding error grows with their size; up to here it stays near 1e-5 in float32.
MOST_POINTS = 12


def correlate_direct(
    signal: Float[Array, "batch time inputs"], kernel: Float[Array, "taps inputs outputs"]
) -> Float[Array, "batch valid outputs"]:
    """Computes `out[t] = sum_k signal[t + k] @ kernel[k]` as one product."""
    taps, _, outputs = kernel.shape
    valid = signal.shape[1] - taps + 1
    shifted = jnp.concatenate([signal[:, tap : tap + valid] for tap in range(taps)], axis=-1)
    return shifted @ kernel.reshape(-1, outputs)


def correlate_winograd(
    phases: Float[Array, "tile batch tiles *inputs"],
    kernel: Float[Array, "taps flat_inputs outputs"],
) -> Float[Array, "tile batch valid outputs"]:
    """Gives the whole tiles of `correlate_direct`, in the layout of `to_phases`.

    Tiles and kernel are transformed, multiplied point by point, and transformed back. That takes
    `tile + taps - 1` products for a tile, in place of `tile * taps`.
    """
    tile, (taps, inputs, outputs) = len(phases), kernel.shape
    to_points, kernel_to_points, from_points = (
        jnp.asarray(matrix, phases.dtype) for matrix in _transforms(tile, taps)
    )
    tiled = overlapping_tiles(phases, taps)
    points, batch, tiles = tiled.shape[:3]
    left = product(to_points, tiled.reshape(points, -1)).reshape(points, -1, inputs)
    right = product(kernel_to_points, kernel.reshape(taps, -1)).reshape(points, inputs, outputs)
    sums = product(from_points, (left @ right).reshape(points, -1))
    return sums.reshape(tile, batch, tiles, outputs)


def best_tile(valid: int, taps: int) -> int:
    """The tile that gives so many outputs with the fewest products; 1 saves nothing."""
    tiles = range(1, MOST_POINTS - taps + 2)
    return min(tiles, key=lambda tile: (tile + taps - 1) * ceil_div(valid, tile), default=1)


def tiled_length(valid: int, tile: int, taps: int) -> int:
    """The length of signal that gives at least so many outputs in whole tiles."""
    return tile * (ceil_div(valid, tile) + ceil_div(taps - 1, tile))


def to_phases(
    signal: Float[Array, "batch time *inputs"], tile: int
) -> Float[Array, "tile batch tiles *inputs"]:
    """`phases[p, :, i]` is `signal[:, tile * i + p]`. Stacked layers can stay in this layout."""
    return jnp.moveaxis(signal.reshape(len(signal), -1, tile, *signal.shape[2:]), 2, 0)


def from_phases(
    phases: Float[Array, "tile batch tiles inputs"],
) -> Float[Array, "batch time inputs"]:
    return phases.transpose(1, 2, 0, 3).reshape(phases.shape[1], -1, phases.shape[-1])


def overlapping_tiles(
    phases: Float[Array, "tile batch tiles *inputs"], taps: int
) -> Float[Array, "points batch valid *inputs"]:
    """Extends each tile by the `taps - 1` values that follow it."""
    tile, points = len(phases), len(phases) + taps - 1
    reach = ceil_div(points, tile)
    tiles = phases.shape[2] - reach + 1
    return jnp.concatenate(
        [phases[: points - shift * tile, :, shift : shift + tiles] for shift in range(reach)]
    )


@functools.cache
def _transforms(tile: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook matrices: correlation is the transpose of a product of two polynomials."""
    count = tile + taps - 1
    # Points spread evenly over the projective line keep the matrices well conditioned.
    angles = np.pi * np.arange(count)[:, None] / count

    def evaluate(terms: int) -> np.ndarray:
        powers = np.arange(terms)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    return np.linalg.inv(evaluate(count)).T, evaluate(taps), evaluate(tile).T
