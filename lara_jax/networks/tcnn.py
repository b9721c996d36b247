"""The tCNN of Niemann et al. 2020 (figure 12), and the tCNN-IMU, with a branch for each limb.

Its convolutions are unpadded and run along time alone, so overlapping windows share them: a stretch
of frames is convolved once, and the first dense layer slides over the result.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lara_jax.networks.base import Encoder, Layer, dropout, resized, split_key
from lara_jax.padding import ceil_div
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray, Size

CONVOLUTIONS = 4


class TCNN(Encoder):
    """Four convolutions of `filters` x `taps` on each sensor channel, then two dense layers.

    Args:
      limbs: the channels of each branch. By default, one branch takes all.
    """

    chunk_sizes = (480, 240, 120, 32)

    def __init__(
        self,
        *,
        channels: int,
        window: int,
        stride: int,
        filters: int = 64,
        taps: int = 5,
        units: Sequence[int] = (128, 128),
        limbs: Sequence[Sequence[int]] | None = None,
        dropout: float = 0.5,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(window=window, stride=stride)
        length = window - CONVOLUTIONS * (taps - 1)
        if length < 1:
            raise ValueError(f"the tCNN needs a window of at least {window - length + 1} frames")
        self.dropout, self.width = dropout, units[1]
        self.branches = nnx.List(
            Branch(limb, taps, (length, filters, units[0]), rngs)
            for limb in limbs or [range(channels)]
        )
        self.hidden = Layer((len(self.branches) * units[0], units[1]), rngs)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows width"]:
        frames, windows = self.cast(frames), self.count_windows(frames.shape[1])
        return self.join([branch(frames, windows, self.stride) for branch in self.branches], key)

    def join(self, branches: list[Array], key: PRNGKeyArray | None) -> Array:
        """The second dense layer, over what all branches found."""
        before, after = split_key(key, 2)
        values = dropout(jnp.concatenate(branches, axis=-1), self.dropout, before)
        return dropout(jax.nn.relu(self.hidden(values)), self.dropout, after)


class Branch(nnx.Module):
    """The convolutions and the first dense layer of some channels."""

    def __init__(
        self, channels: Sequence[int], taps: int, dense: tuple[int, int, int], rngs: nnx.Rngs
    ) -> None:
        self.channels, filters = tuple(channels), dense[1]
        depths = (1, *[filters] * (CONVOLUTIONS - 1))
        self.convolutions = nnx.List(Layer((taps, depth, filters), rngs) for depth in depths)
        self.sliding = Layer((len(channels), *dense), rngs)

    def __call__(
        self, frames: Float[Array, "batch time channels"], windows: Size, stride: int
    ) -> Float[Array, "batch windows units"]:
        values = self.own(frames)[..., None]
        for layer in self.convolutions:
            values = jax.nn.relu(layer.add_bias(_correlate(values, layer.kernel[:, None])))
        # A window is a few blocks of a stride each, the last one partly zeros. Every block of the
        # features meets every block of the kernel, and each window adds up its own pairs.
        (channels, length, filters, units), batch = self.sliding.kernel.shape, frames.shape[0]
        blocks = ceil_div(length, stride)
        kernel = resized(self.sliding.kernel[...].astype(values.dtype), blocks * stride)
        values = resized(values, (windows + blocks - 1) * stride)
        pairs = jnp.einsum(
            "bnscf,cksfu->bnku",
            values.reshape(batch, windows + blocks - 1, stride, channels, filters),
            kernel.reshape(channels, blocks, stride, filters, units),
        )
        own = jnp.stack([pairs[:, block : block + windows, block] for block in range(blocks)])
        return jax.nn.relu(self.sliding.add_bias(own.sum(axis=0)))

    def own(self, frames: Array) -> Array:
        everything = self.channels == tuple(range(frames.shape[-1]))
        return frames if everything else frames[..., np.array(self.channels)]


def _correlate(
    values: Float[Array, "batch time columns inputs"], kernel: Float[Array, "taps 1 inputs outputs"]
) -> Float[Array, "batch valid columns outputs"]:
    layouts, kernel = ("NHWC", "HWIO", "NHWC"), kernel.astype(values.dtype)
    return jax.lax.conv_general_dilated(values, kernel, (1, 1), "VALID", dimension_numbers=layouts)
