"""What training minimises. An unlabelled window's loss is 0."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from lara_jax.shapes import Array, Float, Int, UInt8


def window_losses(
    logits: Float[Array, "*windows outputs"],
    classes: Int[Array, "*windows"],
    attributes: UInt8[Array, "*windows attributes"],
) -> Float[Array, "*windows"]:
    """The attributes' mean binary cross-entropy plus the class's cross-entropy."""
    count, losses = attributes.shape[-1], jnp.zeros(classes.shape, logits.dtype)
    if count:
        targets = attributes.astype(logits.dtype)
        losses += optax.sigmoid_binary_cross_entropy(logits[..., :count], targets).mean(-1)
    if logits.shape[-1] > count:
        targets = jax.nn.one_hot(classes, logits.shape[-1] - count, dtype=logits.dtype)
        losses += optax.softmax_cross_entropy(logits[..., count:], targets)
    return jnp.where(classes >= 0, losses, 0)


def neighbour_losses(
    logits: Float[Array, "runs windows outputs"],
    classes: Int[Array, "runs windows"],
    segments: Int[Array, "runs windows"],
    offsets: Sequence[int],
) -> Float[Array, "runs windows"]:
    """The mean cross-entropy of each window's guesses at the classes `offsets` windows away.

    This teaches a network how far off the next change of activity is. Each offset has a logit for
    "no label there", then one for each class.
    """
    windows = classes.shape[1]
    others = jnp.arange(windows)[:, None] + jnp.array(offsets)[None]
    others, in_run = others.clip(0, windows - 1), (others >= 0) & (others < windows)
    inside = in_run[None] & (segments[:, others] == segments[..., None])
    guesses = logits.reshape(*inside.shape, -1)
    targets = jnp.where(inside, classes[:, others] + 1, 0)
    one_hot = jax.nn.one_hot(targets, guesses.shape[-1], dtype=logits.dtype)
    return jnp.where(classes >= 0, optax.softmax_cross_entropy(guesses, one_hot).mean(-1), 0)
