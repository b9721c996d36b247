"""What each sensor did in the training data, and how far new people's data strays from it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from lara_jax.screening.prototypes import Prototypes
from lara_jax.screening.traits import Sensor, Traits, find_sensors
from lara_jax.spec import ModelSpec

# So many blocks are judged together.
SPAN = 5

# A block's gain is at most the first, and less the second.
_MOST_GAIN, _MARGIN = 1.0, 0.1
# Distances at which a block fits. Another way to read it may be nearer still, but only by chance.
GOOD_IN_A_PLACE, _GOOD_AT_AN_ANGLE = -0.7, -0.4


class Habits(NamedTuple):
    """Of one sensor.

    Attributes:
      traits, sizes: the prototypes of `Sensor.traits` and `Sensor.sizes`.
      limits: the distances from them beyond which a block is strange.
      hiss: the `Sensor.hiss` beyond which it is too.
      moving: the movement above which a block shows how the sensor is worn. At rest, a turned
        sensor looks like another posture.
      proofs: how much gain shows a turn, and how much a swap.
    """

    traits: Prototypes
    sizes: Prototypes
    moving: float
    hiss: float
    limits: Sequence[float] = (0, 0)
    proofs: Sequence[float] = (0, 0)

    def distances(self, sensor: Sensor, traits: Traits) -> Float[np.ndarray, "2 blocks"]:
        return np.array([self.traits.distances(traits), self.sizes.distances(sensor.sizes(traits))])

    def gains(
        self, sensor: Sensor, traits: Traits, others: Float[np.ndarray, "ways blocks"], good: float
    ) -> Float[np.ndarray, "ways blocks"]:
        """How much nearer these blocks are when read in other ways, at these distances."""
        own = self.traits.distances(traits)
        gains = (own - others.clip(np.minimum(own, good))).clip(-_MOST_GAIN, _MOST_GAIN) - _MARGIN
        return gains * (sensor.movement(traits) > self.moving)

    def turn_gains(self, sensor: Sensor, traits: Traits) -> Float[np.ndarray, "turns blocks"]:
        sources, signs = sensor.turned_traits
        gains = np.zeros((len(sources), len(traits)), np.float32)
        moving = np.flatnonzero((sensor.movement(traits) > self.moving) & bool(len(sensor.vectors)))
        for start in range(0, len(moving), 64):  # So that the turned copies stay in the cache.
            own = traits[rows := moving[start : start + 64]]
            turned = self.traits.distances((own[:, sources] * signs).reshape(-1, own.shape[1]))
            gains[:, rows] = self.gains(
                sensor, own, turned.reshape(len(own), -1).T, _GOOD_AT_AN_ANGLE
            )
        return gains


@dataclasses.dataclass(frozen=True)
class Profile:
    """Attributes:
    quiet: the sensors' mean movement in the quietest hundredth of the labelled time. The
      network learnt nothing from a break that nobody labelled.
    """

    spec: ModelSpec
    sensors: Sequence[Sensor]
    habits: Sequence[Habits]
    quiet: float

    def arrays(self) -> dict[str, np.ndarray]:
        rows = (
            (*dataclasses.astuple(one.traits), *dataclasses.astuple(one.sizes), *one[2:])
            for one in self.habits
        )
        fields = {f"{n}/{k}": value for n, row in enumerate(rows) for k, value in enumerate(row)}
        return {name: np.array(value) for name, value in (fields | {"quiet": self.quiet}).items()}

    @classmethod
    def from_arrays(cls, spec: ModelSpec, arrays: Mapping[str, np.ndarray]) -> Self:
        sensors = find_sensors(spec)
        rows = ([arrays[f"{n}/{k}"] for k in range(8)] for n in range(len(sensors)))
        habits = [
            Habits(Prototypes(*r[:2]), Prototypes(*r[2:4]), *(own.tolist() for own in r[4:]))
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
