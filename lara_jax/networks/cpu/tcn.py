"""The TCN in few passes over the frames, and with no shifted copies of the features."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from lara_jax.networks.cues import Cues
from lara_jax.networks.taps import shifted
from lara_jax.networks.tcn import CHANGE_GAIN, TCN, Block, Features, Places
from lara_jax.shapes import Array, Bool, Float, Int, PRNGKeyArray
from lara_jax.stored import stored

# The program has a term for each frame of a window.
_LONGEST_WINDOW = 64

Windows = Float[Array, "batch windows window _signals"]
Signals = Float[Array, "batch windows _signals"]
Follows = Bool[Array, "batch windows 1"]


def encode(
    tcn: TCN,
    frames: Float[Array, "batch time channels"],
    stretches: Int[Array, "batch time"],
    key: PRNGKeyArray | None,
) -> Features:
    if tcn.window != tcn.stride or tcn.window > _LONGEST_WINDOW:
        return tcn(frames, stretches, key)
    kept, places = stored((tcn.kept(frames, key), tcn.window_stretches(stretches)))
    ends, windows = tcn.windows(stretches), tcn.windows(frames)
    follows, shown = (shifted(ends[..., -1], -1, -2) == ends[..., 0])[..., None], tcn.cast(windows)
    if key is not None and tcn.input_dropout:
        shown = stored(shown * kept.signals[:, None, :, : frames.shape[2]])
    values = _embed(tcn, shown, follows)
    if tcn.cues:
        parts = (_summarise(own, follows) for own in (windows, _lengths(tcn.cues, windows)))
        means, movements = stored(jax.tree.map(lambda *own: jnp.concatenate(own, -1), *parts))
        values += tcn.embed_cues(means, movements, places, kept)
    # The gradient needs the shifted copies anyway.
    return tcn.mix(values, places, kept, _shift_last if key is None else Block.__call__)


def _embed(tcn: TCN, windows: Windows, follows: Follows) -> Features:
    """Changes are linear in the frames, so one kernel does the work of both layers."""
    channels, changes = windows.shape[-1], CHANGE_GAIN * tcn.changes.kernel[...]
    both = tcn.stem.kernel[...] + changes - jnp.pad(changes[channels:], ((0, channels), (0, 0)))
    sums = jax.lax.collapse(windows, 2) @ both.astype(windows.dtype)
    sums -= _before(windows, follows) @ changes[:channels].astype(windows.dtype)
    return tcn.changes.add_bias(tcn.stem.add_bias(sums))


def _before(windows: Windows, follows: Follows) -> Signals:
    """The frame before each window; its own first where a stretch starts."""
    return jnp.where(follows, shifted(windows[:, :, -1], -1), windows[:, :, 0])


def _lengths(cues: Cues, windows: Windows) -> Windows:
    """A product adds up each vector's squares sooner than picking them out does."""
    vectors = np.array(cues.vectors, int).reshape(-1, 3)
    weights = np.zeros((len(cues.zero), len(vectors)), np.float32)
    weights[vectors.T, np.arange(len(vectors))] = np.square(cues.stretch)[vectors.T]
    squares = jnp.square(windows - np.array([[[cues.zero]]], np.float32))
    return stored(jnp.sqrt(squares @ weights + 1e-12) - np.array([[[cues.length]]], np.float32))


def _summarise(windows: Windows, follows: Follows) -> tuple[Signals, Signals]:
    """Written out, each sum is one pass with nothing stored between."""
    frames = [windows[:, :, at] for at in range(windows.shape[2])]
    movements = (
        jnp.abs(b - a) for a, b in itertools.pairwise([_before(windows, follows), *frames])
    )
    total, moved = (functools.reduce(jnp.add, terms) for terms in (frames, movements))
    return total / len(frames), moved / len(frames)


def _shift_last(
    block: Block, values: Features, places: Places, kept: Float[Array, "batch 1 width"]
) -> Features:
    """Multiplies by all three taps' kernels, and then shifts."""
    margins = ((0, 0), (-block.offsets[0], block.offsets[-1]))
    side_by_side = jnp.hstack(jnp.split(block.convolution.kernel[...].astype(values.dtype), 3))
    sums = jnp.split(jnp.pad(values, (*margins, (0, 0))) @ side_by_side, 3, axis=-1)
    around, starts = jnp.pad(places, margins), np.subtract(block.offsets, block.offsets[0])
    spans = (slice(start, start + places.shape[1]) for start in starts)
    terms = (
        jnp.where((around[:, span] == places)[..., None], tap[:, span], 0)
        for span, tap in zip(spans, sums, strict=True)
    )
    hidden = block.convolution.add_bias(functools.reduce(jnp.add, terms))
    return block.projection(jax.nn.relu(hidden) * kept)
