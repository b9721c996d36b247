"""One step of training, data-parallel under `jax.pmap`. It needs only arrays."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from lara_jax.networks import Network
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray, UInt8
from lara_jax.training.augment import Augmentation, Geometry, augment, draw_speeds
from lara_jax.training.losses import neighbour_losses, window_losses

_AXIS = "devices"


class Pool(NamedTuple):
    """Scaled recordings end to end, kept on the device; batches are cut from them there.

    `classes[t]` and `attributes[t]` label the window that starts at frame `t`. The class is -1 if
    that window is unlabelled or leaves its stretch. Positions wrap around at `length`.
    """

    frames: Float[Array | np.ndarray, "... capacity channels"]
    segments: Int[Array | np.ndarray, "... capacity"]
    classes: Int[Array | np.ndarray, "... capacity"]
    attributes: UInt8[Array | np.ndarray, "... capacity attributes"]
    length: Int[Array | np.ndarray, "..."]


class Runs(NamedTuple):
    """Where each run of consecutive windows starts in the pool, and how many of them count."""

    starts: Int[Array | np.ndarray, "... runs"]
    counts: Int[Array | np.ndarray, "... runs"]


class TrainState(NamedTuple):
    step: Int[Array | np.ndarray, ""]
    weights: Any
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What a step does. The network's outputs are the pool's attributes, if any, then classes.

    Attributes:
      neighbours: offsets for `neighbour_losses`, which takes the last `neighbour_outputs` outputs.
    """

    optimizer: optax.GradientTransformation
    run_length: int
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)
    geometry: Geometry | None = None
    dtype: DTypeLike = jnp.float32
    seed: int = 0
    neighbours: tuple[int, ...] = ()
    neighbour_outputs: int = 0


def make_step(
    graph: nnx.GraphDef[Network], recipe: Recipe
) -> Callable[[TrainState, Pool, Runs], tuple[TrainState, Float[Array, ""]]]:
    """The step, which returns the new state and the loss. It consumes the state that it is given.

    `Pool` and `Runs` have a leading axis of local devices; see `on_each_device` and `replicate`.
    """

    def train_step(state: TrainState, pool: Pool, runs: Runs) -> tuple[TrainState, Array]:
        key = jax.random.fold_in(jax.random.key(recipe.seed), state.step)
        cut_key, augment_key, dropout_key = jax.random.split(
            jax.random.fold_in(key, jax.lax.axis_index(_AXIS)), 3
        )
        frames, segments, classes, attributes = cut_batch(
            nnx.merge(graph, state.weights), pool, runs, recipe, cut_key
        )
        frames = augment(frames, recipe.augmentation, recipe.geometry, augment_key)
        labelled = jnp.maximum(_total((classes >= 0).sum()), 1).astype(frames.dtype)

        def share_of_loss(weights: Any) -> Array:
            network = nnx.merge(graph, weights)
            logits = network(frames.astype(recipe.dtype), segments, dropout_key)
            own = logits.shape[-1] - recipe.neighbour_outputs
            losses = window_losses(logits[..., :own], classes, attributes)
            if recipe.neighbours:
                places = segments[:, :: network.stride][:, : recipe.run_length]
                losses += neighbour_losses(logits[..., own:], classes, places, recipe.neighbours)
            return losses.sum() / labelled

        loss, gradients = _total(jax.value_and_grad(share_of_loss)(state.weights))
        updates, optimizer = recipe.optimizer.update(gradients, state.optimizer, state.weights)
        return TrainState(
            state.step + 1, optax.apply_updates(state.weights, updates), optimizer
        ), loss

    return jax.pmap(train_step, _AXIS, in_axes=(None, 0, 0), out_axes=None, donate_argnums=0)


def _total(tree: Any) -> Any:
    # On a CPU, even the sum over one device copies all gradients twice.
    return jax.lax.psum(tree, _AXIS) if jax.lax.axis_size(_AXIS) > 1 else tree


def cut_batch(
    network: Network, pool: Pool, runs: Runs, recipe: Recipe, key: PRNGKeyArray
) -> tuple[Array, Array, Array, Array]:
    """The frames and segments of each run, and the classes and attributes of its windows."""

    def take(values: Any, offsets: Array) -> Array:
        return values[(runs.starts[:, None] + offsets) % pool.length]

    numbers = jnp.arange(recipe.run_length, dtype=jnp.int32)[None]
    offsets = jnp.arange(network.span(recipe.run_length), dtype=jnp.int32)[None]
    window_offsets = numbers * network.stride
    if recipe.augmentation.speed:
        speeds = draw_speeds(recipe.augmentation.speed, len(runs.starts), key)
        positions, half = speeds * offsets.astype(speeds.dtype), (network.window - 1) / 2
        offsets, fractions = positions.astype(jnp.int32), (positions % 1)[..., None]
        frames = (
            take(pool.frames, offsets) * (1 - fractions)
            + take(pool.frames, offsets + 1) * fractions
        )
        centres = speeds * (window_offsets.astype(speeds.dtype) + half)
        window_offsets = jnp.rint(centres - half).astype(jnp.int32)
    else:
        frames = take(pool.frames, offsets)
    classes = jnp.where(numbers < runs.counts[:, None], take(pool.classes, window_offsets), -1)
    return frames, take(pool.segments, offsets), classes, take(pool.attributes, window_offsets)


def replicate(tree: Any) -> Any:
    """Copies arrays to every local device."""
    return jax.device_put(tree, _sharding())


def on_each_device(trees: list[Any]) -> Any:
    """Puts one tree of arrays on each local device, as slices of a leading axis."""

    def place(*arrays: np.ndarray) -> Array:
        slices = jax.device_put([array[None] for array in arrays], jax.local_devices())
        shape = (len(arrays), *arrays[0].shape)
        return jax.make_array_from_single_device_arrays(shape, _sharding(_AXIS), slices)

    return jax.tree.map(place, *trees)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(jax.local_devices(), (_AXIS,)), PartitionSpec(*axes))
