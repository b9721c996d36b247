"""Decides, block by block, which sensors to do without and what is unknown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from lara_jax.screening.placement import other_ways
from lara_jax.screening.profile import Profile, steadied
from lara_jax.screening.traits import Traits

# A live verdict rests on so many blocks.
MEMORY = 60

# So many blocks, if they are by this much quieter than the training data's quietest, are a break.
_BREAK_BLOCKS, _QUIETER = 15, 0.5
_SENSORS_FOR_EACH_SPARE = 4


class Verdicts(NamedTuple):
    dropped: Bool[np.ndarray, "sensors blocks"]
    unknown: Bool[np.ndarray, " blocks"]


def judge(profile: Profile, traits: Sequence[Traits], causal: bool = False) -> Verdicts:
    """If `causal`, no later block counts, and a sensor that is worn in another way is strange."""
    rows = zip(profile.sensors, profile.habits, traits, strict=True)
    excess = [
        [*(one.distances(sensor, own) - np.c_[one.limits]), sensor.hiss(own) - one.hiss]
        for sensor, one, own in rows
    ]
    strange = steadied(np.array(excess), causal=causal).max(axis=1) > 0
    for ways in other_ways(profile, traits) if causal else ():
        sums = np.cumsum(np.pad(ways.gains, ((0, 0), (MEMORY, 0))), axis=1, dtype=float)
        strange[ways.sensors] |= (sums[:, MEMORY:] - sums[:, :-MEMORY] > ways.proof).any(axis=0)

    spec = profile.spec
    needed = [list(one.columns) not in map(list, spec.sensors) for one in profile.sensors]
    spare = max(len(spec.sensors) // _SENSORS_FOR_EACH_SPARE, 1)
    unknown = strange[needed].any(axis=0) | (strange.sum(axis=0) > spare)
    # A dead sensor must not make work look like a break.
    moves = np.array([one.movement(own) for one, own in zip(profile.sensors, traits, strict=True)])
    moves = np.where(strange, np.maximum(moves, profile.quiet), moves).mean(axis=0)
    unknown |= steadied(moves, _BREAK_BLOCKS, causal) < profile.quiet - _QUIETER
    return Verdicts(strange & ~unknown, unknown)
