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

from lara_jax.networks import Encoder, Network
from lara_jax.networks.inference import forward_on
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray, UInt8
from lara_jax.training.augment import Augmentation, Geometry, augment, draw_speeds
from lara_jax.training.objectives import Objective, Targets, supervised

_AXIS = "devices"


class Pool(NamedTuple):
    """Scaled recordings end to end, kept on the device; batches are cut from them there.

    `classes[t]` and `attributes[t]` label the window that starts at frame `t`. The class is -1 if
    that window is unlabelled or leaves its stretch. Positions wrap around at `length`.
    """

    frames: Float[Array | np.ndarray, "... capacity channels"]
    stretches: Int[Array | np.ndarray, "... capacity"]
    classes: Int[Array | np.ndarray, "... capacity"]
    attributes: UInt8[Array | np.ndarray, "... capacity attributes"]
    length: Int[Array | np.ndarray, "..."]


class Runs(NamedTuple):
    """Where each run of consecutive windows starts in the pool, and how many of them count."""

    starts: Int[Array | np.ndarray, "... runs"]
    counts: Int[Array | np.ndarray, "... runs"]


class TrainState(NamedTuple):
    """Attributes:
    others: the rest of the network's state: frozen weights, and running statistics.
    held_out: the weights and others from before a final fit. The step neither takes nor gives it.
    """

    updates: Int[Array | np.ndarray, ""]
    weights: Any
    others: Any
    optimizer: Any
    held_out: Any = None


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What a step does.

    Attributes:
      trainable: which of the network's variables the optimizer changes.
      platform: what the step is to run on, by default JAX's own.
    """

    optimizer: optax.GradientTransformation
    run_length: int
    objective: Objective = supervised
    trainable: nnx.filterlib.Filter = nnx.Param
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)
    geometry: Geometry | None = None
    dtype: DTypeLike = jnp.float32
    seed: int = 0
    platform: str | None = None

    def initial_state(self, network: Network) -> TrainState:
        weights, others = nnx.state(network, self.trainable, ...)
        return TrainState(jnp.zeros((), jnp.int32), weights, others, self.optimizer.init(weights))


def make_step(
    graph: nnx.GraphDef[Network], recipe: Recipe
) -> Callable[[TrainState, Pool, Runs], tuple[TrainState, Float[Array, ""]]]:
    """The step, which returns the new state and the loss. It consumes the state that it is given.

    `Pool` and `Runs` have a leading axis of local devices; see `on_each_device` and `replicate`.
    """

    def train_step(state: TrainState, pool: Pool, runs: Runs) -> tuple[TrainState, Array]:
        key = jax.random.fold_in(jax.random.key(recipe.seed), state.updates)
        key = jax.random.fold_in(key, jax.lax.axis_index(_AXIS))
        cut_key, augment_key, dropout_key = jax.random.split(key, 3)
        encoder = nnx.merge(graph, state.weights, state.others).encoder
        frames, stretches, targets = cut_batch(encoder, pool, runs, recipe, cut_key)
        frames = augment(frames, recipe.augmentation, recipe.geometry, augment_key)
        labelled = jnp.maximum(_total((targets.classes >= 0).sum()), 1).astype(frames.dtype)

        def share_of_loss(weights: Any) -> tuple[Array, Any]:
            network = nnx.merge(graph, weights, state.others, copy=True)
            network.encoder.dtype = recipe.dtype
            logits = forward_on(recipe.platform)(network, frames, stretches, dropout_key)
            others = nnx.state(network, nnx.Not(recipe.trainable))
            return recipe.objective(logits, targets).sum() / labelled, others

        (loss, others), gradients = jax.value_and_grad(share_of_loss, has_aux=True)(state.weights)
        loss, gradients = _total((loss, gradients))
        changes, optimizer = recipe.optimizer.update(gradients, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, changes)
        return TrainState(state.updates + 1, weights, jax.tree.map(_mean, others), optimizer), loss

    # By default an accelerator multiplies float32 with ten or seven bits.
    if jnp.dtype(recipe.dtype) == jnp.float32:
        train_step = jax.default_matmul_precision("highest")(train_step)
    return jax.pmap(train_step, _AXIS, in_axes=(None, 0, 0), out_axes=None, donate_argnums=0)


def _total(tree: Any) -> Any:
    # On a CPU, even the sum over one device copies all gradients twice.
    return jax.lax.psum(tree, _AXIS) if jax.lax.axis_size(_AXIS) > 1 else tree


def _mean(values: Array) -> Array:
    return jax.lax.pmean(values, _AXIS) if jnp.issubdtype(values.dtype, jnp.floating) else values


def cut_batch(
    encoder: Encoder, pool: Pool, runs: Runs, recipe: Recipe, key: PRNGKeyArray
) -> tuple[Array, Array, Targets]:
    """The frames and stretches of each run, and the targets of its windows."""

    def take(values: Any, offsets: Array) -> Array:
        return values[(runs.starts[:, None] + offsets) % pool.length]

    numbers = jnp.arange(recipe.run_length, dtype=jnp.int32)[None]
    offsets = jnp.arange(encoder.span(recipe.run_length), dtype=jnp.int32)[None]
    firsts = numbers * encoder.stride
    if recipe.augmentation.speed:
        speeds = draw_speeds(recipe.augmentation.speed, len(runs.starts), key)
        positions, half = speeds * offsets.astype(speeds.dtype), (encoder.window - 1) / 2
        offsets, late = positions.astype(jnp.int32), (positions % 1)[..., None]
        frames = take(pool.frames, offsets) * (1 - late) + take(pool.frames, offsets + 1) * late
        firsts = jnp.rint(speeds * (firsts.astype(speeds.dtype) + half) - half).astype(jnp.int32)
    else:
        frames = take(pool.frames, offsets)
    stretches = take(pool.stretches, offsets)
    classes = jnp.where(numbers < runs.counts[:, None], take(pool.classes, firsts), -1)
    places = stretches[:, :: encoder.stride][:, : recipe.run_length]
    return frames, stretches, Targets(classes, take(pool.attributes, firsts), places)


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
