"""Starts training from the weights of an earlier model."""

import dataclasses

import jax
import numpy as np

from lara_jax.model import Model
from lara_jax.networks.weights import by_name, filled
from lara_jax.spec import ModelSpec
from lara_jax.training.step import TrainState
from tfds_lara.errors import InputError
from tfds_lara.names import positions


def continued_spec(earlier: ModelSpec, derived: ModelSpec) -> ModelSpec:
    """The earlier model's inputs and network, with the classes of the new data."""
    if earlier.network != derived.network:
        raise InputError(f"init is a {earlier.network} network, and the config a {derived.network}")
    kept = ("settings", "channels", "rate_hz", "offset", "scale", "clip")
    return dataclasses.replace(derived, **{field: getattr(earlier, field) for field in kept})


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
