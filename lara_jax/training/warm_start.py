"""Starts training from the weights of an earlier model."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

from lara_jax.model import Model
from lara_jax.networks.inference import infer
from lara_jax.networks.weights import by_name, filled
from lara_jax.spec import ModelSpec
from lara_jax.training.step import TrainState
from tfds_lara.errors import InputError
from tfds_lara.names import positions

_log = logging.getLogger(__name__)


def continued_spec(earlier: ModelSpec, derived: ModelSpec) -> ModelSpec:
    """The earlier model's inputs and network, with the classes of the new data."""
    if earlier.network != derived.network:
        raise InputError(f"init is a {earlier.network} network, and the config a {derived.network}")
    kept = ("settings", "channels", "rate_hz", "offset", "scale", "clip", "bound", "sensors")
    spec = dataclasses.replace(derived, **{field: getattr(earlier, field) for field in kept})
    if spec.attribute_names or not earlier.attribute_names or "attributes" not in spec.heads:
        return spec
    # Labels that name only classes keep the earlier attributes, if those describe all of them.
    classes = positions(earlier.class_names, spec.class_names).tolist()
    codes = sorted([classes[old], *flags] for old, *flags in earlier.codes if classes[old] >= 0)
    if len({code[0] for code in codes}) < len(spec.class_names):
        _log.warning("init has no attributes for the new classes, so its attributes are dropped")
        return spec
    heads = {**spec.heads, "attributes": len(earlier.attribute_names)}
    return dataclasses.replace(
        spec, attribute_names=earlier.attribute_names, codes=codes, heads=heads
    )


def computes_the_same(own: Callable[..., Any], earlier: Model) -> bool:
    """Whether a user's module, given the model's weights, gives the model's logits."""
    spec, encoder = earlier.spec, earlier.network.encoder
    try:
        network = filled(spec.build(nnx.Rngs(0), own), by_name(earlier.network))
    except ValueError:
        return False
    frames = np.random.default_rng(0).random((encoder.span(4), len(spec.channels)), np.float32)
    now, before = (
        infer(n, frames, chunk_sizes=[encoder.live_size]) for n in (network, earlier.network)
    )
    return all(np.allclose(now[head], before[head], 1e-3, 1e-3) for head in before)


def warm_state(state: TrainState, spec: ModelSpec, earlier: Model) -> TrainState:
    """Takes over the encoder, and each output whose class or attribute has the same name."""
    old, sources = (
        by_name(jax.device_get(earlier.network)),
        positions(_outputs(spec), _outputs(earlier.spec)),
    )
    arrays = by_name(jax.device_get((state.weights, state.others)))
    for key, fresh in arrays.items():
        if (name := key.partition("/")[2]).startswith("heads/"):
            arrays[key] = np.array(fresh)
            arrays[key][..., np.flatnonzero(sources >= 0)] = old[name][..., sources[sources >= 0]]
        else:
            arrays[key] = old.get(name, np.empty(0))
    try:
        weights, others = filled((state.weights, state.others), arrays)
    except ValueError as error:
        raise InputError(f"init is another network than the config's: {error}") from None
    return state._replace(weights=weights, others=others)


def _outputs(spec: ModelSpec) -> list[str]:
    names = {
        "attributes": spec.attribute_names or spec.class_names,
        "classes": [*spec.class_names, ""],
    }
    return [f"{head} {name}" for head, size in spec.heads.items() for name in names[head][:size]]
