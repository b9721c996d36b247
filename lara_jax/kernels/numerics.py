"""Log-space arithmetic and blocking that the kernels share.

Inside a kernel minus infinity is a finite floor. Products with zero, differences and gradients are
then defined everywhere, with no branch in the inner loops.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Float, Int, Shaped

FLOOR = -1e30
IMPOSSIBLE = FLOOR / 2
FEW_STATES = 24

# Accelerators multiply float32 with fewer bits by default, which decides near ties differently.
matmul = functools.partial(jnp.matmul, precision="highest")
einsum = functools.partial(jnp.einsum, precision="highest")


def as_float(values: ArrayLike) -> Float[Array, "..."]:
    """At least float32."""
    array = jnp.asarray(values)
    return array if array.dtype == jnp.float64 else array.astype(jnp.float32)


def floored(log_values: ArrayLike) -> Float[Array, "..."]:
    return jnp.maximum(as_float(log_values), FLOOR)


def unfloored(log_values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.where(log_values < IMPOSSIBLE, -jnp.inf, log_values)


def logsumexp(log_values: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """For finite values only, and so cheaper than `jax.nn.logsumexp`."""
    peak = jax.lax.stop_gradient(log_values.max(axis, keepdims=True))
    return jnp.log(jnp.exp(log_values - peak).sum(axis)) + peak.squeeze(axis)


def fold(combine: Any, values: Array, axis: int = 0) -> Array:
    """`combine.reduce`. Written out for a few states, it fuses with what is around it on a CPU."""
    if values.shape[axis] > FEW_STATES:
        return combine.reduce(values, axis=axis)
    return functools.reduce(
        combine, (jax.lax.index_in_dim(values, at, axis, False) for at in range(values.shape[axis]))
    )


def best_path(scores: Array, moves: Array) -> Array:
    """`max_i scores[i] + moves[i]`. With few terms, it may drop a NaN."""
    if len(scores) > FEW_STATES:
        return (jnp.expand_dims(scores, range(scores.ndim, moves.ndim)) + moves).max(0)
    # One instruction, where `maximum` takes three.
    ways = map(jnp.add, scores, moves, strict=True)
    return functools.reduce(lambda a, b: jnp.where(a > b, a, b), ways)


def first_max(
    values: Float[Array, "options *rest"],
) -> tuple[Float[Array, "*rest"], Int[Array, "*rest"]]:
    """The maximum along the first axis, and where it first occurs. `argmax` is slow on a CPU."""
    best, places = values.max(0), jax.lax.broadcasted_iota(jnp.int32, values.shape, 0)
    return best, jnp.where(values == best[None], places, len(values) - 1).min(0)


def log_frequencies(counts: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Normalises the last axis. A row of zeros becomes uniform."""
    counts = jnp.where(counts.sum(-1, keepdims=True) > 0, counts, 1)
    return jnp.log(counts / counts.sum(-1, keepdims=True))


def with_fallback(
    log_tables: Float[Array, "steps ..."], steps: Int[Array, "*windows"]
) -> tuple[Float[Array, "steps+1 ..."], Int[Array, "*windows"]]:
    """Appends the mean of the steps' tables, and points each step out of range at it."""
    count = len(log_tables)
    mean = logsumexp(log_tables, axis=0) - jnp.log(float(count))
    known = (steps >= 0) & (steps < count)
    return jnp.concatenate([log_tables, mean[None]]), jnp.where(known, steps, count)


@jax.custom_batching.custom_vmap
def all_in_batch(flag: Array) -> Array:
    """Under `vmap`, whether all flags hold. A `cond` on one flag for each would run both ways."""
    return flag


@all_in_batch.def_vmap
def _over_batch(size: int, batched: Sequence[bool], flags: Array) -> tuple[Array, bool]:
    return all_in_batch(flags.all()), False


def take(table: Array, indices: Array | tuple[Array, ...]) -> Array:
    """Indexing without the checks for indices out of range, where there can be none."""
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def in_blocks(rows: Shaped[Array, "rows ..."], most: int, fill: int = 0) -> Shaped[Array, "..."]:
    """Splits the first axis into equal blocks of at most `most` rows, padding the last."""
    count = max(ceil_div(len(rows), most), 1)
    size = ceil_div(len(rows), count)
    padding = [(0, count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding, constant_values=fill).reshape(count, size, *rows.shape[1:])


def map_rows(
    function: Callable[[Array], Array], rows: Float[Array, "*batch inputs"], most: int
) -> Float[Array, "*batch outputs"]:
    """Applies a function of `[rows, inputs]` a block at a time, so that its work fits in cache."""
    flat = rows.reshape(-1, rows.shape[-1])
    if len(flat) <= most:
        result = function(flat)
    else:
        result = jax.lax.map(function, in_blocks(flat, most))
        result = result.reshape(-1, result.shape[-1])[: len(flat)]
    return result.reshape(*rows.shape[:-1], result.shape[-1])
