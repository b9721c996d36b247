"""The TCN a window at a time, for streams."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.networks.cues import GAPS
from lara_jax.networks.tcn import CHANGE_GAIN, TCN, normalise
from lara_jax.shapes import Array, Bool, Float


class History(NamedTuple):
    """Each block's latest inputs and the latest means, each with which of them are real."""

    blocks: list[tuple[Float[Array, "_windows width"], Bool[Array, " _windows"]]]
    means: tuple[Float[Array, "_windows signals"], Bool[Array, " _windows"]]


def initial_state(tcn: TCN) -> History:
    def blank(length: int, width: int) -> tuple[Array, Array]:
        return jnp.zeros((length, width), jnp.float32), jnp.zeros(length, bool)

    blocks = [blank(block.offsets[-1] - block.offsets[0], tcn.width) for block in tcn.blocks]
    return History(blocks, blank(2 * sum(GAPS) + 1, tcn.signals))


def advance(
    tcn: TCN, history: History, frames: Float[Array, "time channels"], present: Bool[Array, ""]
) -> tuple[History, Float[Array, " width"]]:
    """Takes a window's frames after the one before them. The features lag by the look-ahead."""
    changes, (means, real) = CHANGE_GAIN * jnp.diff(frames, axis=0), history.means
    value, remembered = tcn.stem(frames[1:].ravel()) + tcn.changes(changes.ravel()), []
    if tcn.cues:
        signals = tcn.cues.with_lengths(frames[None])[0]
        means, real = jnp.vstack([means[1:], signals[1:].mean(0)]), jnp.append(real[1:], present)
        movements = jnp.broadcast_to(jnp.abs(jnp.diff(signals, axis=0)).mean(0), means.shape)
        cues = tcn.cues(means[None], movements[None], 1 + real[None].astype("i"), centred=False)
        value += tcn.cued(cues[0, -1])
    for block, (values, there) in zip(tcn.blocks, history.blocks, strict=True):
        values, there = jnp.vstack([values, value]), jnp.append(there, present)
        remembered.append((values[1:], there[1:]))
        own = -block.offsets[0]
        taps = [jnp.where(there[own + by], normalise(values[own + by]), 0) for by in block.offsets]
        hidden = jax.nn.relu(block.convolution(jnp.concatenate(taps)))
        value, present = values[own] + block.projection(hidden), there[own]
    return History(remembered, (means, real)), normalise(value)
