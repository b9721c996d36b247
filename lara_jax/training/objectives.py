"""What training minimises: a loss for each window of a batch, 0 where it is unlabelled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from lara_jax.networks.base import Logits
from lara_jax.shapes import Array, Float, Int, UInt8


class Targets(NamedTuple):
    """Of runs of consecutive windows. A class of -1 is unlabelled."""

    classes: Int[Array, "runs windows"]
    attributes: UInt8[Array, "runs windows attributes"]
    stretches: Int[Array, "runs windows"]


Objective = Callable[[Logits, Targets], Float[Array, "runs windows"]]


def supervised(logits: Logits, targets: Targets) -> Float[Array, "runs windows"]:
    """The attributes' mean binary cross-entropy plus the class's cross-entropy."""
    losses = jnp.zeros(targets.classes.shape, jnp.float32)
    if (head := logits.get("attributes")) is not None:
        flags = targets.attributes.astype(head.dtype)
        losses += optax.sigmoid_binary_cross_entropy(head, flags).mean(-1)
    if (head := logits.get("classes")) is not None:
        losses += _cross_entropy(head, targets.classes)
    return jnp.where(targets.classes >= 0, losses, 0)


def with_neighbours(offsets: Sequence[int]) -> Objective:
    """`supervised`, plus the mean cross-entropy of guesses at the classes `offsets` windows away.

    This teaches a network how far off the next change of activity is. For each offset, the head
    `neighbours` has a logit for "no label there", then one for each class.
    """

    def objective(logits: Logits, targets: Targets) -> Array:
        classes, _, stretches = targets
        windows = classes.shape[1]
        others = jnp.arange(windows)[:, None] + jnp.array(offsets)[None]
        others, in_run = others.clip(0, windows - 1), (others >= 0) & (others < windows)
        inside = in_run[None] & (stretches[:, others] == stretches[..., None])
        guesses = logits["neighbours"].reshape(*inside.shape, -1)
        losses = _cross_entropy(guesses, jnp.where(inside, classes[:, others] + 1, 0)).mean(-1)
        return supervised(logits, targets) + jnp.where(classes >= 0, losses, 0)

    return objective


def _cross_entropy(logits: Array, labels: Array) -> Array:
    one_hot = jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return optax.softmax_cross_entropy(logits, one_hot)
