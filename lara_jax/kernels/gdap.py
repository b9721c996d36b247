"""Direct attribute prediction, plain and generalised (Lüdtke et al. 2021, equations 6 and 7)."""

import functools

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.shapes import Array, Float, Int, Shaped

CODES_AT_ONCE = 1024
WINDOWS_AT_ONCE = 4096


@jax.jit
def dap_log_scores(
    logits: Float[Array, "*batch attributes"], codes: Shaped[Array, "codes attributes"]
) -> Float[Array, "*batch codes"]:
    """The log probability of each vector of zeros and ones, with independent attributes.

    With one vector for each class, this is DAP's score.
    """
    evidence = _log_bernoulli(numerics.as_float(logits).reshape(-1, logits.shape[-1]).T)
    scores = numerics.matmul(evidence.T, _one_hot(codes, evidence.dtype).T)
    return numerics.unfloored(scores.reshape(*logits.shape[:-1], len(codes)))


@functools.partial(jax.jit, static_argnames="num_classes")
def gdap_log_scores(
    logits: Float[Array, "*batch attributes"],
    codes: Shaped[Array, "codes attributes"],
    code_classes: Int[Array, " codes"],
    num_classes: int,
    log_shares: Float[Array, " codes"] | None = None,
) -> Float[Array, "*batch classes"]:
    """The exact GDAP sum: `log sum_{a: g(a) = c} prod_k p_k^a_k (1 - p_k)^(1 - a_k)`.

    Memory does not grow with the codebook. A class with no vector scores minus infinity.

    Args:
      log_shares: `log p(class | vector)`, for vectors that are listed under several classes.

    >>> codes = jnp.array([[0, 0], [0, 1], [1, 1]])
    >>> jnp.exp(gdap_log_scores(jnp.zeros(2), codes, jnp.array([0, 0, 1]), 2)).round(2)
    Array([0.5 , 0.25], dtype=float32)
    """
    logits = numerics.as_float(logits)
    shares = jnp.zeros(len(codes)) if log_shares is None else numerics.floored(log_shares)
    codebook = (
        numerics.in_blocks(codes, CODES_AT_ONCE),
        numerics.in_blocks(code_classes, CODES_AT_ONCE, fill=num_classes),
        numerics.in_blocks(shares.astype(logits.dtype), CODES_AT_ONCE),
    )

    def score(rows: Array) -> Array:
        evidence = _log_bernoulli(rows.T)

        @jax.checkpoint
        def add(total: Array, block: tuple[Array, ...]) -> tuple[Array, None]:
            vectors, classes, log_share = block
            terms = numerics.matmul(_one_hot(vectors, rows.dtype), evidence) + log_share[:, None]
            peak = jax.ops.segment_max(jax.lax.stop_gradient(terms), classes, num_classes)
            peak = jnp.maximum(peak, jax.lax.stop_gradient(total))
            # A product spreads the peaks far faster than indexing does.
            member = jax.nn.one_hot(classes, num_classes, dtype=rows.dtype)
            scaled = jnp.exp(terms - numerics.matmul(member, peak))
            mass = numerics.matmul(member.T, scaled) + jnp.exp(total - peak)
            return jnp.log(mass) + peak, None

        nothing = jnp.full((num_classes, len(rows)), numerics.FLOOR, rows.dtype)
        return jax.lax.scan(add, nothing, codebook)[0].T

    return numerics.unfloored(numerics.map_rows(score, logits, WINDOWS_AT_ONCE))


def _log_bernoulli(logits: Float[Array, "k windows"]) -> Float[Array, "2*k windows"]:
    logits = jnp.clip(logits, numerics.FLOOR, -numerics.FLOOR)
    # `jax.nn.log_sigmoid` of both signs. A concatenation or `log1p` would not run on vectors.
    signs = jnp.array([1, -1], logits.dtype)[:, None, None]
    signed = (signs * logits[None]).reshape(-1, logits.shape[1])
    below = jnp.minimum(signed, 0)
    return below - jnp.log(1 + jnp.exp(2 * below - signed))


def _one_hot(codes: Shaped[Array, "codes k"], dtype: jnp.dtype) -> Float[Array, "codes 2*k"]:
    ones = codes.astype(dtype)
    return jnp.concatenate([ones, 1 - ones], axis=-1)
