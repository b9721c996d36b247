"""What each sensor did in the training data, and how far new people's data strays from it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from lara_jax.networks.inference import Sliceable
from lara_jax.screening.prototypes import Prototypes, fit_prototypes
from lara_jax.screening.traits import Sensor, Traits, block_length, find_sensors, in_blocks
from lara_jax.spec import ModelSpec

# So many blocks are judged together.
SPAN = 5

_FOLDS, _LEAST_BLOCKS, _MOST_HELD_OUT = 3, 20, 1500
# A limit lies this far beyond nearly all held-out distances, and is at least that.
_NEARLY_ALL, _SLACK, _LEAST_LIMIT = 0.99, 0.5, 1.0
# A block's gain is at most the first, and less the second. A repair needs the third in all.
_MOST_GAIN, _MARGIN, _LEAST_PROOF = 1.0, 0.1, 4.0


class Habits(NamedTuple):
    """Of one sensor.

    Attributes:
      traits, sizes: the prototypes of `Sensor.traits` and `Sensor.sizes`.
      limits: the distances from them beyond which a block is strange.
      moving: the movement above which a block shows how the sensor is worn. At rest, a turned
        sensor looks like another posture.
      proof: how much gain shows that it is worn in another way.
    """

    traits: Prototypes
    sizes: Prototypes
    moving: float
    limits: Sequence[float] = (_LEAST_LIMIT, _LEAST_LIMIT)
    proof: float = _LEAST_PROOF

    def distances(self, sensor: Sensor, traits: Traits) -> Float[np.ndarray, "2 blocks"]:
        return np.array([self.traits.distances(traits), self.sizes.distances(sensor.sizes(traits))])

    def gains(
        self, sensor: Sensor, traits: Traits, others: Float[np.ndarray, "ways blocks traits"]
    ) -> Float[np.ndarray, "ways blocks"]:
        """How much better other readings of these blocks fit."""
        distances = self.traits.distances(others.reshape(-1, traits.shape[1]))
        gains = self.traits.distances(traits) - distances.reshape(others.shape[:2])
        return (gains.clip(-_MOST_GAIN, _MOST_GAIN) - _MARGIN) * (
            sensor.movement(traits) > self.moving
        )

    def turn_gains(self, sensor: Sensor, traits: Traits) -> Float[np.ndarray, "turns blocks"]:
        sources, signs = sensor.turned_traits
        gains = np.zeros((len(sources), len(traits)), np.float32)
        moving = np.flatnonzero((sensor.movement(traits) > self.moving) & bool(len(sensor.vectors)))
        for start in range(0, len(moving), 128):  # So that the turned copies stay in the cache.
            own = traits[rows := moving[start : start + 128]]
            gains[:, rows] = self.gains(sensor, own, (own[:, sources] * signs).swapaxes(0, 1))
        return gains


@dataclasses.dataclass(frozen=True)
class Profile:
    """Attributes:
    quiet: the sensors' mean movement in the quietest hundredth of the data.
    """

    spec: ModelSpec
    sensors: Sequence[Sensor]
    habits: Sequence[Habits]
    quiet: float

    def arrays(self) -> dict[str, np.ndarray]:
        rows = ((*one.traits, *one.sizes, *one[2:]) for one in self.habits)
        fields = {f"{n}/{k}": value for n, row in enumerate(rows) for k, value in enumerate(row)}
        return {name: np.array(value) for name, value in (fields | {"quiet": self.quiet}).items()}

    @classmethod
    def from_arrays(cls, spec: ModelSpec, arrays: Mapping[str, np.ndarray]) -> Self:
        sensors = find_sensors(spec)
        rows = ([arrays[f"{n}/{k}"] for k in range(7)] for n in range(len(sensors)))
        habits = [
            Habits(Prototypes(*r[:2]), Prototypes(*r[2:4]), float(r[4]), r[5].tolist(), float(r[6]))
            for r in rows
        ]
        return cls(spec, sensors, habits, float(arrays["quiet"]))


def describe(
    sensors: Sequence[Sensor], lots: Iterable[Float[np.ndarray, "_ frames channels"]]
) -> list[Traits]:
    """Each sensor's traits in all these blocks. Without a block, there are none."""
    parts = ([sensor.traits(blocks) for sensor in sensors] for blocks in lots)
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def movement(sensors: Sequence[Sensor], traits: Sequence[Traits]) -> Float[np.ndarray, " blocks"]:
    return np.mean([one.movement(own) for one, own in zip(sensors, traits, strict=True)], axis=0)


def steadied(values: np.ndarray, span: int = SPAN, causal: bool = False) -> np.ndarray:
    """The running median along the last axis: around each place, or up to it."""
    pads = [(0, 0)] * (values.ndim - 1) + [(span - 1, 0) if causal else (span // 2, span // 2)]
    padded = np.pad(values, pads, "symmetric" if not causal else "edge")
    return np.sort(sliding_window_view(padded, span, axis=-1))[..., span // 2]


def best_sums(gains: Float[np.ndarray, "ways blocks"]) -> Float[np.ndarray, "ways blocks"]:
    """The highest sum of a run that ends at each block."""
    sums = np.cumsum(gains, axis=1)
    return sums - np.minimum.accumulate(sums, axis=1).clip(max=0)


def fit_profile(spec: ModelSpec, stretches: Iterable[tuple[str, Sliceable]]) -> Profile | None:
    """From stretches of frames, each with its person. Too few frames give none."""
    sensors, length, parts, people = find_sensors(spec), block_length(spec), [], []
    for person, frames in stretches:
        if own := describe(sensors, in_blocks(frames, length)):
            parts.append(own)
            people += [person] * len(own[0])
    if len(people) < _LEAST_BLOCKS:
        return None
    traits = [np.concatenate(own) for own in zip(*parts, strict=True)]
    folds = np.unique(people, return_inverse=True)[1] % _FOLDS
    if np.bincount(folds).max() > 0.8 * len(folds):
        folds = np.arange(len(folds)) * _FOLDS // len(folds)
    habits = [_with_limits(one, own, folds) for one, own in zip(sensors, traits, strict=True)]
    return Profile(
        spec, sensors, habits, float(np.quantile(steadied(movement(sensors, traits)), 0.01))
    )


def _with_limits(sensor: Sensor, traits: Traits, folds: np.ndarray) -> Habits:
    def fit(own: Traits) -> Habits:
        moving = float(np.median(sensor.movement(own)))
        return Habits(fit_prototypes(own), fit_prototypes(sensor.sizes(own)), moving)

    distances, proof = [], _LEAST_PROOF
    for fold in np.unique(folds):
        habits, held_out = fit(traits[folds != fold]), traits[folds == fold]
        distances.append(steadied(habits.distances(sensor, held_out)))
        gains = habits.turn_gains(sensor, held_out[:_MOST_HELD_OUT])
        proof = max(proof, float(best_sums(gains).max()))
    limits = np.quantile(np.hstack(distances), _NEARLY_ALL, axis=1) + _SLACK
    return fit(traits)._replace(limits=limits.clip(_LEAST_LIMIT).tolist(), proof=proof)
