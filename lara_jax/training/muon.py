"""Muon: orthogonalised updates for matrices, scaled to the size of Adam's, which does the rest.

It equals `optax.contrib.muon` with `consistent_rms=0.2`, state and all. That runs a loop for each
matrix; this takes all matrices of a shape at once.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lara_jax.shapes import Array, Float

_ADAM_RMS = 0.2
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def muon(rate: optax.Schedule, decay: float) -> optax.GradientTransformation:
    def each(tree: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)

    matrices = optax.chain(
        # Without iterations, this gives each matrix's momentum with a norm of 1.
        optax.contrib.scale_by_muon(ns_steps=0, weight_dimension_numbers=each),
        optax.stateless(lambda updates, _: _by_shape(updates)),
        optax.add_decayed_weights(decay),
        optax.scale_by_learning_rate(rate),
    )
    return optax.partition(
        {"muon": matrices, "adam": optax.adamw(rate, weight_decay=0.0, nesterov=True)},
        lambda weights: jax.tree.map(lambda x: "muon" if x.ndim == 2 else "adam", weights),
    )


def _by_shape(updates: Any) -> Any:
    matrices, structure = jax.tree.flatten(updates)
    results: dict[int, Array] = {}
    for shape in dict.fromkeys(matrix.shape for matrix in matrices):
        alike = {place: x for place, x in enumerate(matrices) if x.shape == shape}
        stack = _orthogonalised(jnp.stack(list(alike.values())))
        results.update(zip(alike, _ADAM_RMS * math.sqrt(max(shape)) * stack, strict=True))
    return jax.tree.unflatten(structure, [results[place] for place in sorted(results)])


def _orthogonalised(stack: Float[Array, "count rows columns"]) -> Array:
    """Newton and Schulz's iteration drives every singular value towards 1."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalised(stack.mT).mT
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = _QUINTIC[0] * stack + (_QUINTIC[1] * gram + _QUINTIC[2] * gram @ gram) @ stack
    return stack
