"""The arguments of the HMM kernels, in the one form that their recursions take."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.kernels.numerics import floored
from lara_jax.shapes import Array


class Window(NamedTuple):
    """Its evidence, the matrix that leads into it, and whether any does."""

    scores: Array
    step: Array | None
    moves: Array


class Chain(NamedTuple):
    first: Array
    tables: Array
    windows: Window

    def table(self, window: Window) -> Array:
        return self.tables if window.step is None else numerics.take(self.tables, window.step)


def chain_of(
    log_initial: Array,
    log_transitions: Array,
    log_likelihoods: Array,
    steps: Array | None,
    mask: Array | None,
) -> Chain:
    """The scores are left for their users to floor, which spares a copy."""
    tables, scores = floored(log_transitions), numerics.as_float(log_likelihoods)
    if tables.ndim == 2:
        steps = None
    elif steps is None:
        raise ValueError("log_transitions has a matrix for each step, so steps must be given")
    else:
        tables, steps = numerics.with_fallback(tables, steps)
    moves = jnp.arange(len(scores)) > (0 if mask is None else mask.argmax())
    if mask is not None:
        scores, moves = jnp.where(mask[:, None], scores, 0), moves & mask
    return Chain(floored(log_initial), tables, Window(scores, steps, moves))


def backward(chain: Chain) -> Chain:
    """The chain that leads into each window from the next."""
    steps, moves = jax.tree.map(lambda rows: jnp.roll(rows, -1), chain.windows[1:])
    windows = Window(chain.windows.scores, steps, moves)
    return Chain(jnp.zeros_like(chain.first), chain.tables.mT, windows)
