"""Optimizers and learning-rate schedules by name."""

from collections.abc import Callable

import optax

from lara_jax.training.muon import muon

_WARM_UP, _COOL_DOWN = 0.05, 0.7


def _anneal(rate: float, updates: int) -> optax.Schedule:
    """Up, level, then down to zero in a straight line."""
    up, down = max(int(_WARM_UP * updates), 1), max(int(_COOL_DOWN * updates), 1)
    parts = [optax.linear_schedule(rate / up, rate, up), optax.linear_schedule(rate, 0, down)]
    return optax.join_schedules(parts, [updates - down])


SCHEDULES: dict[str, Callable[[float, int], optax.Schedule]] = {
    "constant": lambda rate, updates: optax.constant_schedule(rate),
    "anneal": _anneal,
}

OPTIMIZERS: dict[str, Callable[[optax.Schedule, float], optax.GradientTransformation]] = {
    # Epsilon outside the root, as in the PyTorch optimizer that the paper used.
    "rmsprop": lambda rate, decay: optax.chain(
        optax.add_decayed_weights(decay) if decay else optax.identity(),
        optax.rmsprop(rate, decay=0.9, eps_in_sqrt=False),
    ),
    "adamw": lambda rate, decay: optax.adamw(rate, weight_decay=decay),
    "muon": muon,
}
