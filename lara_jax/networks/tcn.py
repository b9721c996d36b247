"""A small network with long context: residual blocks of dilated convolutions, at two rates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lara_jax.networks.base import Encoder, Layer, resized
from lara_jax.networks.cues import GAPS, Cues, Signals
from lara_jax.networks.taps import shifted, taps, three_taps
from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray

# From one frame to the next a scaled signal changes far less than its range.
CHANGE_GAIN = 3.0
# Training so often leaves the slow blocks out, so that the others do not lean on the script.
SLOW_DROPOUT = 0.25

Features = Float[Array, "batch windows width"]
Places = Int[Array, "batch windows"]
_RunBlock = Callable[..., Array]


class Kept(NamedTuple):
    """Dropout's factors, which hold for a whole run; ones outside training.

    Attributes:
      blocks: of the blocks at the full rate, and then of the slow ones.
      slow: of all that the slow blocks add.
    """

    signals: Float[Array, "batch 1 signals"]
    blocks: Float[Array, "blocks batch 1 width"]
    slow: Float[Array, "batch 1 1"]


class TCN(Encoder):
    """Embeds each window, then mixes windows with three taps a block.

    Args:
      dilations, slow, late: the gaps between the taps of three series of blocks. The slow ones
        work on groups of `pool` windows, and the late ones make the borders sharp again.
      look_ahead: how many later windows a window may see. Blocks are centred while that allows,
        and causal after; None centres them all. There can be no slow blocks then.
      cues: the fields of `Cues`, if those are inputs beside the frames and their changes.
      input_dropout: the chance that training hides a signal from a run.
    """

    head_variance = 0.1
    short_size = 1280  # Two minutes are 1,200 windows.

    def __init__(
        self,
        *,
        channels: int,
        window: int,
        stride: int,
        width: int = 64,
        dilations: Sequence[int] = (1, 2, 4, 8, 16, 32, 64),
        slow: Sequence[int] = (),
        late: Sequence[int] = (),
        pool: int = 1,
        look_ahead: int | None = None,
        cues: Mapping[str, Any] | None = None,
        dropout: float = 0.15,
        input_dropout: float = 0.0,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        if slow and look_ahead is not None:
            raise ValueError("slow blocks see ahead, so they do not go with a look-ahead")
        self.width, self.grain, self.dropout = width, pool, dropout
        self.signals, self.input_dropout = len(cues["drift"]) if cues else channels, input_dropout
        self.chunk_sizes, self.live_size = (512 * max(pool, 4),), 8 * pool
        self.stem = Layer((window * channels, width), rngs, variance=1.0)
        self.changes = Layer((window * channels, width), rngs, variance=1.0)
        self.cues, self.centred = Cues.from_json(cues) if cues else None, look_ahead is None
        if self.cues:
            self.cued = Layer((3 * self.signals - channels, width), rngs, variance=1.0)
        blocks, ahead = [], 0
        for dilation in (*dilations, *late):
            centred = look_ahead is None or ahead + dilation <= look_ahead
            blocks.append(Block(width, dilation, centred, rngs))
            ahead += blocks[-1].offsets[-1]
        self.blocks, self.early = nnx.List(blocks), len(dilations)
        self.slow = nnx.List([Block(width, gap, True, rngs) for gap in slow])

        around = sum(GAPS) * bool(cues)
        reach = sum(dilations) + sum(late) + around + pool * (sum(slow) + 1) - 1
        ahead = reach if self.centred else ahead
        # One window more before, for the change into a window's first frame.
        self.context = (2 * reach - ahead + 1, ahead)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Features:
        stretches = jnp.zeros(frames.shape[:2], jnp.int32) if stretches is None else stretches
        kept, places = self.kept(frames, key), self.window_stretches(stretches)
        shown = self.cast(frames) * kept.signals[..., : frames.shape[2]]
        changes = CHANGE_GAIN * changes_of(shown, stretches)
        values = self.stem(jax.lax.collapse(self.windows(shown), 2))
        values += self.changes(jax.lax.collapse(self.windows(changes), 2))
        if self.cues:  # They need all the frames' digits.
            values += self.embed_cues(*self.summarise(frames, stretches), places, kept)
        return self.mix(values, places, kept, Block.__call__)

    def kept(self, frames: Float[Array, "batch time channels"], key: PRNGKeyArray | None) -> Kept:
        """Drops signals, single features, whole blocks, and all slow blocks together."""
        batch, blocks = frames.shape[0], len(self.blocks) + len(self.slow)
        first = [self.input_dropout] * self.signals + [SLOW_DROPOUT]
        rates = np.array([first + [self.dropout] * blocks * (self.width + 1)], np.float32)
        factors = jnp.ones((batch, rates.size), jnp.float32)
        if key is not None and (self.dropout or self.input_dropout):
            factors *= (jax.random.uniform(key, factors.shape, "f") >= rates).astype("f") / (
                1 - rates
            )
        factors = factors.astype(self.dtype or frames.dtype)[:, None]
        signals, slow, rest = jnp.split(factors, [self.signals, self.signals + 1], axis=-1)
        rest = jnp.moveaxis(rest.reshape(batch, 1, blocks, self.width + 1), 2, 0)
        return Kept(signals, rest[..., 1:] * rest[..., :1], slow)

    def embed_cues(
        self, means: Signals, movements: Signals, places: Places, kept: Kept
    ) -> Features:
        assert self.cues
        cues = self.cues(means, movements, places, self.centred)
        own = (kept.signals[..., len(self.cues.zero) :], kept.signals, kept.signals)
        return self.cued(self.cast(cues) * jnp.concatenate(own, axis=-1))

    def mix(self, values: Features, places: Places, kept: Kept, run: _RunBlock) -> Features:
        for number, block in enumerate(self.blocks):
            values += run(block, normalise(values), places, kept.blocks[number])
            if number + 1 == self.early and self.slow:
                values += self._slowly(normalise(values), places, kept, run)
        return normalise(values)

    def summarise(
        self, frames: Float[Array, "batch time channels"], stretches: Int[Array, "batch time"]
    ) -> tuple[Signals, Signals]:
        """Each signal's mean in each window, and its mean change from frame to frame."""
        assert self.cues
        signals = self.cues.with_lengths(frames)
        movements = jnp.abs(changes_of(signals, stretches))
        return self.windows(signals).mean(axis=2), self.windows(movements).mean(axis=2)

    def window_stretches(self, stretches: Int[Array, "batch time"]) -> Places:
        """Numbers the unbroken runs of windows from 1. Those that straddle are a run apart."""
        ends = self.windows(stretches)
        own = jnp.where(ends[..., 0] == ends[..., -1], ends[..., 0], -1)
        return jnp.cumsum(own != shifted(own, -1, fill=-2), axis=1, dtype=jnp.int32)

    def _slowly(self, values: Features, places: Places, kept: Kept, run: _RunBlock) -> Features:
        """What the slow blocks add. A group holds the windows that share its first one's place."""
        batch, windows, width = values.shape
        count = ceil_div(windows, self.grain)
        places = resized(places, count * self.grain).reshape(batch, count, self.grain)
        member = (places == places[..., :1])[..., None]
        groups = resized(values, count * self.grain).reshape(batch, count, self.grain, width)
        pooled = mixed = jnp.where(member, groups, 0).mean(axis=2)
        for number, block in enumerate(self.slow, start=len(self.blocks)):
            mixed += run(block, normalise(mixed), places[..., 0], kept.blocks[number])
        added = (mixed - pooled) * kept.slow
        return resized(jax.lax.collapse(jnp.where(member, added[:, :, None], 0), 1, 3), windows)


class Block(nnx.Module):
    """A dilated convolution, a ReLU, dropout and a projection."""

    def __init__(self, width: int, dilation: int, centred: bool, rngs: nnx.Rngs) -> None:
        self.offsets = three_taps(dilation, centred)
        self.convolution = Layer((3 * width, width), rngs, variance=1.0)
        self.projection = Layer((width, width), rngs, variance=0.1)

    def __call__(
        self, values: Features, places: Places, kept: Float[Array, "batch 1 width"]
    ) -> Features:
        around = jnp.concatenate(taps(values, places, self.offsets), axis=-1)
        return self.projection(jax.nn.relu(self.convolution(around)) * kept)


def changes_of(
    frames: Float[Array, "batch time channels"], stretches: Int[Array, "batch time"]
) -> Float[Array, "batch time channels"]:
    """From the frame before; none into the first of a stretch."""
    continues = shifted(stretches, -1, fill=-2) == stretches
    return jnp.where(continues[..., None], frames - shifted(frames, -1), 0)


def normalise(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """RMS normalisation of each window alone, so that it changes nothing about what is causal."""
    return values * jax.lax.rsqrt(jnp.square(values).mean(-1, keepdims=True) + 1e-5)
