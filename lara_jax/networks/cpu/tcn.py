"""The TCN with features running down, and the windows of a whole batch across, end to end.

Every product then has its weights on the left, and shifts, masks and norms work on whole vectors.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.networks.base import resized
from lara_jax.networks.cpu.product import product, transposed
from lara_jax.networks.cpu.stored import stored
from lara_jax.networks.cues import GAPS
from lara_jax.networks.tcn import CHANGE_GAIN, TCN, Block, Kept, normalise
from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray

Columns = Float[Array, "width all_windows"]
Places = Int[Array, "batch windows"]


def encode(
    tcn: TCN,
    frames: Float[Array, "batch time channels"],
    stretches: Int[Array, "batch time"],
    key: PRNGKeyArray | None,
) -> Float[Array, "batch windows width"]:
    kept, places = stored((tcn.kept(frames, key), tcn.window_stretches(stretches)))
    frames, cues = tcn.inputs(frames, stretches, places, kept)
    values = _embed(tcn, frames, stretches)
    if cues is not None:
        columns = jax.lax.optimization_barrier(jax.lax.collapse(cues, 0, 2)).T
        values += tcn.cued.add_bias(_apply(tcn.cued.kernel[...], columns), axis=0)
    for number, block in enumerate(tcn.blocks):
        values += _update(block, values, places, kept.blocks[number])
        if number + 1 == tcn.early and tcn.slow:
            values += _slowly(tcn, normalise(values, axis=0), places, kept)
    return normalise(values, axis=0).T.reshape(*places.shape, -1)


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


def _update(
    block: Block, values: Columns, places: Places, kept: Float[Array, "batch 1 width"]
) -> Columns:
    batch, windows = places.shape
    apart = batch * places + jnp.arange(batch, dtype=places.dtype)[:, None]
    hidden = _convolve(block, normalise(values, axis=0), apart.ravel()).reshape(-1, batch, windows)
    hidden *= kept.transpose(2, 0, 1)
    update = _apply(block.projection.kernel[...], hidden.reshape(values.shape))
    return block.projection.add_bias(update, axis=0)


def _slowly(tcn: TCN, values: Columns, places: Places, kept: Kept) -> Columns:
    """With the features last while it pools, as sums along the last axis are slow."""
    (batch, windows), width, size = places.shape, len(values), tcn.grain
    count = ceil_div(windows, size)
    places = resized(places, count * size).reshape(batch * count, size, 1)
    member = places == places[:, :1]
    rows = resized(transposed(values).reshape(batch, windows, width), count * size)
    groups = jnp.where(member, rows.reshape(-1, size, width), 0)
    pooled = mixed = transposed(groups.mean(axis=1))
    firsts = places[:, 0].reshape(batch, count)
    for number, block in enumerate(tcn.slow, start=len(tcn.blocks)):
        mixed += _update(block, mixed, firsts, kept.blocks[number])
    added = (transposed(mixed - pooled).reshape(batch, count, width) * kept.slow).reshape(
        -1, 1, width
    )
    rows = resized(jnp.where(member, added, 0).reshape(batch, -1, width), windows)
    return transposed(rows.reshape(-1, width))


def _embed(tcn: TCN, frames: Array, stretches: Array) -> Float[Array, "width windows"]:
    """Changes are linear in the frames, so one kernel does the work of both layers."""
    _, time, channels = frames.shape
    windows = tcn.count_windows(time)
    rows = tcn.windows(frames)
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
