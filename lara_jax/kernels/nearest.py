"""The nearest-neighbour approximation of GDAP (Niemann et al. 2020, section 4)."""

import functools

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.kernels.gdap import CODES_AT_ONCE, WINDOWS_AT_ONCE
from lara_jax.shapes import Array, Float, Int, Shaped


@functools.partial(jax.jit, static_argnames="num_classes")
def nearest_distances(
    probabilities: Float[Array, "*batch attributes"],
    codes: Shaped[Array, "codes attributes"],
    code_classes: Int[Array, " codes"],
    num_classes: int,
) -> Float[Array, "*batch classes"]:
    """The squared distance to each class's nearest vector, with both scaled to unit length.

    A vector of zeros stays zero. A class with no vector is infinitely far.
    """
    codebook = (
        numerics.in_blocks(codes, CODES_AT_ONCE),
        numerics.in_blocks(code_classes, CODES_AT_ONCE, fill=num_classes),
    )

    def measure(rows: Array) -> Array:
        queries, query_lengths = _unit(rows)

        def closer(best: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            vectors, lengths = _unit(block[0].astype(rows.dtype))
            squared = lengths + query_lengths.T - 2 * numerics.matmul(vectors, queries.T)
            return jnp.minimum(best, jax.ops.segment_min(squared, block[1], num_classes)), None

        far = jnp.full((num_classes, len(rows)), jnp.inf, rows.dtype)
        return jax.lax.scan(closer, far, codebook)[0].T

    return numerics.map_rows(measure, numerics.as_float(probabilities), WINDOWS_AT_ONCE)


@functools.partial(jax.jit, static_argnames="num_classes")
def nearest_class(
    probabilities: Float[Array, "*batch attributes"],
    codes: Shaped[Array, "codes attributes"],
    code_classes: Int[Array, " codes"],
    num_classes: int,
) -> Int[Array, "*batch"]:
    """The class of the nearest vector. Ties go to the lowest class.

    >>> codes = jnp.array([[1, 0], [0, 1]])
    >>> nearest_class(jnp.array([[0.1, 0.3], [0.0, 0.0]]), codes, jnp.array([0, 1]), 2)
    Array([1, 0], dtype=int32)
    """
    return nearest_distances(probabilities, codes, code_classes, num_classes).argmin(-1)


def _unit(rows: Float[Array, "n k"]) -> tuple[Float[Array, "n k"], Float[Array, "n 1"]]:
    """Rows at unit length, and their exact lengths: 1, or 0 for a row of zeros."""
    # Dividing by the peak first keeps the squares of tiny probabilities from vanishing.
    peak = jnp.abs(rows).max(-1, keepdims=True)
    rows = rows / jnp.where(peak > 0, peak, 1)
    squares = jnp.where(peak > 0, (rows * rows).sum(-1, keepdims=True), 1)
    return rows / jnp.sqrt(squares), (peak > 0).astype(rows.dtype)
