"""The TCN with features running down, and the windows of a whole batch across, end to end.

Every product then has its weights on the left, and shifts, masks and norms work on whole vectors.
"""

import functools

import jax
import jax.numpy as jnp

from lara_jax.networks.base import split_key
from lara_jax.networks.cpu.product import product, transposed
from lara_jax.networks.tcn import CHANGE_GAIN, TCN, Block, normalise
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray


def encode(
    tcn: TCN,
    frames: Float[Array, "batch time channels"],
    stretches: Int[Array, "batch time"],
    key: PRNGKeyArray | None,
) -> Float[Array, "batch windows width"]:
    values, places = _embed(tcn, frames, stretches), tcn.window_stretches(stretches)
    batch, windows = places.shape
    places = (places + windows * jnp.arange(batch, dtype=places.dtype)[:, None]).ravel()
    for block, own_key in zip(tcn.blocks, split_key(key, len(tcn.blocks)), strict=True):
        hidden = _convolve(block, normalise(values, axis=0), places).reshape(-1, batch, windows)
        if own_key is not None:
            hidden *= block.kept(batch, hidden.dtype, own_key).T[..., None]
        update = _apply(block.projection.kernel[...], hidden.reshape(values.shape))
        values += block.projection.add_bias(update, axis=0)
    return normalise(values, axis=0).T.reshape(batch, windows, -1)


History = list[tuple[Float[Array, "_windows width"], Bool[Array, " _windows"]]]
"""Each block's latest inputs, and which of them are windows of the stretch."""


def initial_state(tcn: TCN) -> History:
    lengths = (block.offsets[-1] - block.offsets[0] for block in tcn.blocks)
    return [(jnp.zeros((n, tcn.width), jnp.float32), jnp.zeros(n, bool)) for n in lengths]


def advance(
    tcn: TCN, history: History, frames: Float[Array, "time channels"], present: Bool[Array, ""]
) -> tuple[History, Float[Array, " width"]]:
    """Takes a window's frames after the one before them. The features lag by the look-ahead."""
    changes = CHANGE_GAIN * jnp.diff(frames, axis=0)
    value, remembered = tcn.stem(frames[1:].ravel()) + tcn.changes(changes.ravel()), []
    for block, (values, there) in zip(tcn.blocks, history, strict=True):
        values, there = jnp.vstack([values, value]), jnp.append(there, present)
        remembered.append((values[1:], there[1:]))
        own = -block.offsets[0]
        taps = [jnp.where(there[own + by], normalise(values[own + by]), 0) for by in block.offsets]
        hidden = jax.nn.relu(block.convolution(jnp.concatenate(taps)))
        value, present = values[own] + block.projection(hidden), there[own]
    return remembered, normalise(value)


def _embed(tcn: TCN, frames: Array, stretches: Array) -> Float[Array, "width windows"]:
    """Changes are linear in the frames, so one kernel does the work of both layers."""
    _, time, channels = frames.shape
    windows = tcn.count_windows(time)
    rows = frames[:, : tcn.span(windows)] if tcn.window == tcn.stride else tcn.windows(frames)
    firsts = tcn.stride * jnp.arange(windows, dtype=jnp.int32)
    befores = jnp.maximum(firsts - 1, 0)
    befores = jnp.where(stretches[:, befores] == stretches[:, firsts], befores[None], firsts[None])
    previous = jax.vmap(lambda row, at: row[at])(frames, befores).reshape(-1, channels)

    changes = CHANGE_GAIN * tcn.changes.kernel[...]
    following = jnp.pad(changes[channels:], ((0, channels), (0, 0)))
    sums = _apply(tcn.stem.kernel[...] + changes - following, rows.reshape(len(previous), -1).T)
    sums -= _apply(changes[:channels], previous.T)
    return tcn.changes.add_bias(tcn.stem.add_bias(sums, axis=0), axis=0)


def _convolve(block: Block, values: Array, places: Array) -> Float[Array, "width windows"]:
    """Multiplies first and shifts after, so that no shifted copies are stored."""
    margins = (-block.offsets[0], block.offsets[-1])
    side_by_side = jnp.hstack(jnp.split(block.convolution.kernel[...], 3))
    taps = jnp.split(_apply(side_by_side, jnp.pad(values, ((0, 0), margins))), 3)
    around = jnp.pad(places, margins)
    spans = [slice(margins[0] + by, margins[0] + by + len(places)) for by in block.offsets]
    terms = (
        jnp.where((around[span] == places)[None], tap[:, span], 0)
        for span, tap in zip(spans, taps, strict=True)
    )
    return jax.nn.relu(block.convolution.add_bias(functools.reduce(jnp.add, terms), axis=0))


def _apply(
    kernel: Float[Array, "inputs outputs"], values: Float[Array, "inputs windows"]
) -> Float[Array, "outputs windows"]:
    return product(transposed(kernel.astype(values.dtype)), values)
