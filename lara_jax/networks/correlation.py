"""Unpadded cross-correlation along time, in three ways.

XLA's CPU back end differentiates a convolution inside `lax.scan` an order of magnitude more slowly
than a product, and only products can use Winograd's saving.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4
WINOGRAD_TAPS = range(4, 10)

# Points near the unit circle keep the float32 error of the transforms near 1e-6.
_POINTS = (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 0.75, -4 / 3, 4 / 3, -0.75)


def correlate_direct(
    signal: Float[Array, "batch time inputs"], kernel: Float[Array, "taps inputs outputs"]
) -> Float[Array, "batch valid outputs"]:
    """Computes `out[t] = sum_k signal[t + k] @ kernel[k]` as one product."""
    taps, _, outputs = kernel.shape
    valid = signal.shape[1] - taps + 1
    shifted = jnp.concatenate([signal[:, tap : tap + valid] for tap in range(taps)], axis=-1)
    return shifted @ kernel.reshape(-1, outputs)


def correlate_native(
    signal: Float[Array, "batch time inputs"], kernel: Float[Array, "taps inputs outputs"]
) -> Float[Array, "batch valid outputs"]:
    """Equals `correlate_direct`, by the back end's own convolution."""
    layouts = ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(signal, kernel, (1,), "VALID", dimension_numbers=layouts)


def correlate_winograd(
    signal: Float[Array, "batch time inputs"], kernel: Float[Array, "taps inputs outputs"]
) -> Float[Array, "batch valid outputs"]:
    """Equals `correlate_direct`, with `taps + 3` products for four outputs, not `4 * taps`."""
    batch, time, inputs = signal.shape
    taps, _, outputs = kernel.shape
    valid = time - taps + 1
    tiles, points = -(-valid // TILE), TILE + taps - 1
    reach = -(-points // TILE)
    to_points, kernel_to_points, from_points = (
        jnp.asarray(matrix, signal.dtype) for matrix in _transforms(taps)
    )

    padded = jnp.pad(signal, ((0, 0), (0, (tiles + reach - 1) * TILE - time), (0, 0)))
    phases = padded.reshape(batch, -1, TILE, inputs).transpose(2, 0, 1, 3)
    tiled = jnp.concatenate(
        [phases[: points - shift * TILE, :, shift : shift + tiles] for shift in range(reach)]
    )
    left = (to_points @ tiled.reshape(points, -1)).reshape(points, -1, inputs)
    right = (kernel_to_points @ kernel.reshape(taps, -1)).reshape(points, inputs, outputs)
    result = (from_points @ (left @ right).reshape(points, -1)).reshape(TILE, batch, tiles, outputs)
    return result.transpose(1, 2, 0, 3).reshape(batch, -1, outputs)[:, :valid]


@functools.cache
def _transforms(taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook matrices: correlation is the transpose of a product of two polynomials."""
    count = TILE + taps - 1
    points = np.array(_POINTS[: count - 1])

    def evaluate(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1]
        return np.vstack([np.vander(points, terms, increasing=True), at_infinity])

    return np.linalg.inv(evaluate(count)).T, evaluate(taps), evaluate(TILE).T
