"""Keeps XLA's CPU back end from computing a value again for each element that it is spread over."""

import jax
import jax.numpy as jnp


def stored[Tree](values: Tree) -> Tree:
    """The same values, from memory. For other back ends this adds nothing to the program."""
    return jax.lax.platform_dependent(values, cpu=_through_a_branch, default=lambda same: same)


def _through_a_branch[Tree](values: Tree) -> Tree:
    """Fusion passes through a barrier, but not through a branch that the barrier keeps."""
    always = jax.lax.optimization_barrier(jnp.array(True))
    return jax.lax.cond(always, lambda: values, lambda: jax.tree.map(jnp.zeros_like, values))
