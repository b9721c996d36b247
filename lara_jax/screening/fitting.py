"""Learns a profile, with limits from people whom it was not fitted on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from lara_jax.networks.inference import Sliceable
from lara_jax.screening.placement import other_ways
from lara_jax.screening.profile import Habits, Profile, best_sums, describe, movement, steadied
from lara_jax.screening.prototypes import fit_prototypes
from lara_jax.screening.traits import Sensor, Traits, block_length, find_sensors, in_blocks
from lara_jax.spec import ModelSpec

_FOLDS, _LEAST_BLOCKS, _MOST_HELD_OUT = 3, 20, 1500
# A limit lies this far beyond nearly all held-out distances, and is at least that.
_NEARLY_ALL, _SLACK, _LEAST_LIMIT = 0.99, 0.5, 1.0
_LEAST_PROOF = 4.0


class Taught(NamedTuple):
    person: str
    frames: Sliceable
    labelled: Bool[np.ndarray, " frames"]


def fit_profile(spec: ModelSpec, stretches: Iterable[Taught]) -> Profile | None:
    """Too few frames give none."""
    sensors, length = find_sensors(spec), block_length(spec)
    parts, people, labelled = [], list[str](), list[bool]()
    for person, frames, known in stretches:
        if own := describe(sensors, in_blocks(frames, length)):
            parts.append(own)
            people += [person] * len(own[0])
            labelled.extend(known[: len(own[0]) * length].reshape(-1, length).max(axis=1))
    if len(people) < _LEAST_BLOCKS:
        return None
    traits = [np.concatenate(own) for own in zip(*parts, strict=True)]
    folds = np.unique(people, return_inverse=True)[1] % _FOLDS
    if np.bincount(folds).max() > 0.8 * len(folds):
        folds = np.arange(len(folds)) * _FOLDS // len(folds)

    distances, proofs = [], np.full((len(sensors), 2), _LEAST_PROOF)
    for fold in np.unique(folds):
        rest, held_out = ([own[(folds == fold) == side] for own in traits] for side in (0, 1))
        habits = list(map(_habits, sensors, rest, strict=True))
        distances.append(
            steadied(np.array(list(map(Habits.distances, habits, sensors, held_out, strict=True))))
        )
        trial = Profile(spec, sensors, habits, 0.0)
        for ways in other_ways(trial, [own[:_MOST_HELD_OUT] for own in held_out]):
            cells = ways.sensors, len(ways.sensors) - 1
            proofs[cells] = np.maximum(proofs[cells], best_sums(ways.gains).max())
    limits = (np.quantile(np.dstack(distances), _NEARLY_ALL, axis=2) + _SLACK).clip(_LEAST_LIMIT)
    rows = zip(
        map(_habits, sensors, traits, strict=True), limits.tolist(), proofs.tolist(), strict=True
    )
    habits = [one._replace(limits=own, proofs=needed) for one, own, needed in rows]
    moves = steadied(movement(sensors, traits))[labelled if any(labelled) else slice(None)]
    return Profile(spec, sensors, habits, float(np.quantile(moves, 0.01)))


def _habits(sensor: Sensor, traits: Traits) -> Habits:
    quiet, moving = np.quantile(sensor.movement(traits), [0.25, 0.5]).tolist()
    hiss = max(float(steadied(sensor.hiss(traits)).max()), quiet) + _SLACK
    return Habits(fit_prototypes(traits), fit_prototypes(sensor.sizes(traits)), moving, hiss)
