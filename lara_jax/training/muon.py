"""Muon: orthogonalised updates for matrices, scaled to the size of Adam's, which does the rest.

It equals `optax.contrib.muon` with `consistent_rms=0.2`, state and all. That iterates on each
matrix; this on their small Gram matrices, all of a size at once.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lara_jax.kernels.numerics import matmul
from lara_jax.shapes import Array, Float

_ADAM_RMS = 0.2
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def muon(rate: optax.Schedule, decay: float) -> optax.GradientTransformation:
    def each(tree: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)

    matrices = optax.chain(
        # Without iterations, this gives each matrix's momentum with a norm of 1.
        optax.contrib.scale_by_muon(ns_steps=0, weight_dimension_numbers=each),
        optax.stateless(lambda updates, _: _orthogonalised(updates)),
        optax.add_decayed_weights(decay),
        optax.scale_by_learning_rate(rate),
    )
    return optax.partition(
        {"muon": matrices, "adam": optax.adamw(rate, weight_decay=0.0, nesterov=True)},
        lambda weights: jax.tree.map(lambda x: "muon" if x.ndim == 2 else "adam", weights),
    )


def _orthogonalised(updates: Any) -> Any:
    matrices, structure = jax.tree.flatten(updates)
    wide = [x.T if len(x) > x.shape[1] else x for x in matrices]
    for rows in dict.fromkeys(map(len, wide)):
        alike = {place: x for place, x in enumerate(wide) if len(x) == rows}
        factors = _factors(jnp.stack([matmul(x, x.T) for x in alike.values()]))
        for (place, x), factor in zip(alike.items(), factors, strict=True):
            x = matmul(_ADAM_RMS * math.sqrt(x.shape[1]) * factor, x)
            matrices[place] = x if x.shape == matrices[place].shape else x.T
    return jax.tree.unflatten(structure, matrices)


def _factors(grams: Float[Array, "count rows rows"]) -> Float[Array, "count rows rows"]:
    """From `x @ x.T`, what `x` is multiplied by in all of Newton and Schulz's iteration."""
    identity, steps = jnp.eye(grams.shape[1], dtype=grams.dtype)[None], []
    first, third, fifth = _QUINTIC
    for _ in range(_ITERATIONS):
        steps.append(first * identity + third * grams + fifth * matmul(grams, grams))
        grams = matmul(matmul(steps[-1], grams), steps[-1])
    return functools.reduce(matmul, steps[::-1])
