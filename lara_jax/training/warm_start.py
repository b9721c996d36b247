"""Starts training from the weights of an earlier model."""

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


def computes_the_same(own: Callable[..., Any], earlier: Model) -> bool:
    """Whether a user's module, given the model's weights, gives the model's logits."""
    spec, encoder = earlier.spec, earlier.network.encoder
    try:
        network = filled(spec.build(nnx.Rngs(0), own), by_name(earlier.network))
    except ValueError:
        return False
    frames = np.random.default_rng(0).random((encoder.span(4), len(spec.channels)), np.float32)
    now, before = (
        infer(n, [frames], chunk_sizes=[encoder.live_size]) for n in (network, earlier.network)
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
