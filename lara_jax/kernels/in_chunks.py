"""An HMM's recursions in few serial steps, each of which does much at once.

A chunk of windows acts on the scores that enter it as one transition matrix does. All chunks find
theirs side by side; those give the scores that enter each chunk; and then all chunks run again.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.shapes import Array, Float, Int

Scores = Float[Array, " states"]
Step = Callable[[Array, Any], tuple[Array, Any]]
Move = Callable[[Array, Array], Array]

_CHUNK = 16


def scan(step: Step, move: Move, first: Scores, windows: Any) -> Any:
    """Equals the outputs of `jax.lax.scan(step, first, windows)`, if they ignore the peak.

    Args:
      step: takes the peak off its scores, and is linear in what remains.
      move: takes scores along a matrix, summing or choosing among paths as `step` does.
    """
    states, length = len(first), len(jax.tree.leaves(windows)[0])
    chunks = jax.tree.map(lambda rows: numerics.in_blocks(rows, _CHUNK), windows)

    def cross(scores: Array, chunk: Any) -> tuple[Array, Array]:
        @jax.checkpoint
        def advance(carry: tuple[Array, Array], window: Any) -> tuple[tuple[Array, Array], None]:
            return (step(carry[0], window)[0], carry[1] + _peaks(carry[0])), None

        return jax.lax.scan(advance, (scores, jnp.zeros((), scores.dtype)), chunk)[0]

    @jax.checkpoint
    def join(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        """Each row keeps its constant apart, so that a state far behind loses no digits."""
        weights = numerics.floored(earlier[0] + (later[1] - later[1].max())[None])
        rows = jax.vmap(move, (0, None))(weights - _peaks(weights)[:, None], later[0])
        return rows, earlier[1] + _peaks(weights)

    certain = jnp.where(jnp.eye(states, dtype=bool), 0, numerics.FLOOR).astype(first.dtype)
    origins = jnp.broadcast_to(certain, (len(jax.tree.leaves(chunks)[0]), states, states))
    origins = origins.at[0].set(jnp.broadcast_to(first, certain.shape))
    ends, _ = _prefixes(join, jax.vmap(jax.vmap(cross, (0, None)))(origins, chunks))
    entering = jnp.concatenate([first[None], ends[:-1, 0]])
    _, outputs = jax.vmap(lambda scores, chunk: jax.lax.scan(step, scores, chunk))(entering, chunks)
    return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2)[:length], outputs)


def follow(pointers: Int[Array, "windows states"]) -> Int[Array, " windows"]:
    """The path on which each window's row maps the state before to its own. The first is fixed."""
    return _prefixes(lambda earlier, later: numerics.take(later, earlier), pointers)[:, 0]


def _prefixes[Items](join: Callable[[Items, Items], Items], items: Items) -> Items:
    """Joins each item to all before it, by doubling.

    `jax.lax.associative_scan` does less work, but compiles `join` twice for each level.
    """
    count = len(jax.tree.leaves(items)[0])

    def double(items: Items, gap: Array) -> tuple[Items, None]:
        def extend(place: Array, own: Items) -> Items:
            earlier = jax.tree.map(lambda x: numerics.take(x, jnp.maximum(place - gap, 0)), items)
            return jax.tree.map(lambda *x: jnp.where(place < gap, *x), own, join(earlier, own))

        return jax.vmap(extend)(jnp.arange(count), items), None

    return jax.lax.scan(double, items, 2 ** jnp.arange((count - 1).bit_length()))[0]


def _peaks(scores: Array) -> Array:
    return jax.lax.stop_gradient(scores.max(-1))
