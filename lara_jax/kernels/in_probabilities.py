"""The filter and the smoother with no exponential or logarithm in their loops, for a CPU.

If no start or transition is rarer than e^-30, no state's prediction is either. What underflows is
then under e^-27 of any sum, and each state's own evidence is added as a logarithm afterwards.
"""

import functools

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.kernels.chain import Chain, Window, backward
from lara_jax.kernels.numerics import floored, fold, unfloored
from lara_jax.shapes import Array, Bool, Float
from lara_jax.stored import stored

_RAREST = -30.0


def is_exact(chain: Chain) -> Bool[Array, ""]:
    values = jnp.append(chain.first, chain.tables)
    return numerics.all_in_batch(((values > _RAREST) & (values < 1)).all())


def posterior(chain: Chain, smooth: bool) -> tuple[Float[Array, "windows states"], Array]:
    """Each window's log probabilities, and the log likelihood."""
    scores = floored(chain.windows.scores)
    peaks = stored(jax.lax.stop_gradient(fold(jnp.maximum, scores, 1)))
    scores -= peaks[:, None]
    evidence = jnp.exp(scores)
    weights = _predictions(chain, evidence, reverse=False)
    totals = stored(jnp.log(fold(jnp.add, weights * evidence, 1)))
    log_likelihood = (totals + peaks).sum()
    if smooth:
        weights *= _predictions(chain, evidence, reverse=True)
        totals = stored(jnp.log(fold(jnp.add, weights * evidence, 1)))
    # Only a masked window has weights of zero.
    weights = weights.clip(jnp.finfo(weights.dtype).tiny)
    return unfloored(jnp.log(weights) + scores - totals[:, None]), unfloored(log_likelihood)


def _predictions(chain: Chain, evidence: Array, reverse: bool) -> Array:
    """Each window's weights before its own evidence."""
    own, opposite = (backward(chain), chain) if reverse else (chain, backward(chain))
    # The way out of a window is the way into it from the other side.
    out = Chain(jnp.exp(own.first), jnp.exp(own.tables), opposite.windows._replace(scores=evidence))

    def step(predicted: Array, window: Window) -> tuple[Array, Array]:
        joint = predicted * window.scores
        moved = _sum_paths(joint, out.table(window))
        return jnp.where(window.moves, moved, joint) / fold(jnp.add, joint), predicted

    first = out.first.astype(jnp.result_type(out.first, out.tables, evidence))
    return jax.lax.scan(step, first, out.windows, reverse=reverse)[1]


def _sum_paths(weights: Array, transitions: Array) -> Array:
    if len(weights) > numerics.FEW_STATES:
        return numerics.matmul(weights, transitions)
    return functools.reduce(jnp.add, map(jnp.multiply, weights, transitions, strict=True))
