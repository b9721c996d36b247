"""Random changes to a batch that leave its labels true."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation

from lara_jax.kernels.numerics import matmul
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray
from lara_jax.stored import stored


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Strengths; 0 is off. All but `noise` are drawn once for a run of windows.

    Attributes:
      noise: the standard deviation of noise on each scaled value.
      gain, offset: the standard deviations of each channel's factor and shift, after scaling.
      channel_dropout: the chance that a channel is zeroed.
      sensor_dropout: the chance that all channels of one sensor are.
      rotation: the standard deviation in radians, about each axis, of a turn of all vectors.
      speed: the logarithm of the most by which a run plays faster or slower.
    """

    noise: float = 0.0
    gain: float = 0.0
    offset: float = 0.0
    channel_dropout: float = 0.0
    sensor_dropout: float = 0.0
    rotation: float = 0.0
    speed: float = 0.0


@dataclasses.dataclass(frozen=True)
class Geometry:
    """The channels that form vectors and sensors, and how to get their unscaled values back."""

    triples: Int[np.ndarray, "vectors 3"]
    offset: Float[np.ndarray, " channels"]
    scale: Float[np.ndarray, " channels"]
    sensors: Sequence[Sequence[int]] = ()


def draw_speeds(strength: float, runs: int, key: PRNGKeyArray) -> Float[Array, "runs 1"]:
    """A quarter keep their speed, as interpolation smooths away what real frames show."""
    draws = jax.random.uniform(key, (runs, 1), jnp.float32, -1, 1)
    return jnp.exp(strength * (draws - draws.clip(-0.25, 0.25)) / 0.75)


def augment(
    frames: Float[Array, "runs time channels"],
    strengths: Augmentation,
    geometry: Geometry | None,
    key: PRNGKeyArray,
) -> Float[Array, "runs time channels"]:
    turn, gain, offset, drop, noise = jax.random.split(key, 5)
    each_channel = (len(frames), 1, frames.shape[2])
    if strengths.rotation and geometry and len(geometry.triples):
        angles = strengths.rotation * jax.random.normal(turn, (len(frames), 3), frames.dtype)
        frames = rotate(frames, Rotation.from_rotvec(angles).as_matrix(), geometry)
    if strengths.gain:
        frames *= stored(1 + strengths.gain * jax.random.normal(gain, each_channel, frames.dtype))
    if strengths.offset:
        frames += stored(strengths.offset * jax.random.normal(offset, each_channel, frames.dtype))
    if strengths.channel_dropout:
        frames = jnp.where(
            jax.random.bernoulli(drop, strengths.channel_dropout, each_channel), 0, frames
        )
    if strengths.noise:
        frames += strengths.noise * jax.random.normal(noise, frames.shape, frames.dtype)
    if strengths.sensor_dropout and geometry and (sensors := geometry.sensors):
        kept = [~np.isin(range(frames.shape[2]), lost) for lost in (*sensors, ())]
        draws = jax.random.uniform(jax.random.fold_in(drop, 1), (len(frames), 1), jnp.float32)
        lost = jnp.minimum(draws / strengths.sensor_dropout, 1) * len(sensors)
        frames *= stored(jnp.array(kept, frames.dtype)[lost.astype(jnp.int32)])
    return stored(frames)


def rotate(
    frames: Float[Array, "runs time channels"],
    rotations: Float[Array, "runs 3 3"],
    geometry: Geometry,
) -> Float[Array, "runs time channels"]:
    """Turns the unscaled vectors, as one affine map of each run's scaled channels."""
    runs, _, channels = frames.shape
    identity = jnp.eye(channels, dtype=frames.dtype)[None]
    rows, columns = geometry.triples[:, :, None], geometry.triples[:, None, :]
    turn = jnp.repeat(identity, runs, axis=0).at[:, rows, columns].set(rotations[:, None])
    scale, offset = geometry.scale[None, None], geometry.offset[None, None]
    # With fewer bits, rounding would pass for movement in the cues.
    return matmul(frames, scale.mT * turn / scale) + matmul(offset, turn - identity) / scale
