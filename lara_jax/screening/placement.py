"""Finds where sensors were turned or swapped."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax.screening.profile import GOOD_IN_A_PLACE, Profile, best_sums
from lara_jax.screening.traits import Blocks, Traits

_MOST_REPAIRS = 50
# In proofs, for a whole recording and for a part. Chance has more parts to choose from.
_NEEDED_FOR_ALL, _NEEDED_FOR_PART = 0.75, 1.5
# No sensor can be worn mirrored, so only a clearly better fit shows that an export mirrored it.
_AGAINST_MIRRORS = 0.1


class Ways(NamedTuple):
    """Other ways to wear some sensors. In way `w`, channel `columns[i]` is `sources[w, i]`.

    Attributes:
      proof: the sum of gains that proves a way.
    """

    sensors: Sequence[int]
    columns: Sequence[int]
    sources: Int[np.ndarray, "ways columns"]
    signs: Float[np.ndarray, "ways columns"]
    gains: Float[np.ndarray, "ways blocks"]
    proof: float


class Repair(NamedTuple):
    ways: Ways
    way: int
    blocks: slice


def other_ways(profile: Profile, traits: Sequence[Traits]) -> Iterator[Ways]:
    """Each sensor's turns, and each swap of two."""
    sensors, habits, taking = profile.sensors, profile.habits, dict[tuple[int, int], np.ndarray]()
    for n, (sensor, own) in enumerate(zip(sensors, traits, strict=True)):
        sources, signs = np.array(sensor.columns)[sensor.turns.sources], sensor.turns.signs
        gains = habits[n].turn_gains(sensor, own)
        yield Ways([n], sensor.columns, sources, signs, gains, habits[n].proofs[0])
        if alike := [m for m, other in enumerate(sensors) if m != n and sensor.is_like(other)]:
            elsewhere = np.array([habits[m].traits.distances(own) for m in alike])
            gains = habits[n].gains(sensor, own, elsewhere, GOOD_IN_A_PLACE)
            taking |= zip(((n, m) for m in alike), gains, strict=True)
    for n, m in (pair for pair in taking if pair[0] < pair[1]):
        first, second = sensors[n].columns, sensors[m].columns
        sources, gains = np.array([[*second, *first]]), (taking[n, m] + taking[m, n])[None]
        proof = min(habits[n].proofs[1], habits[m].proofs[1])
        yield Ways([n, m], [*first, *second], sources, np.ones(sources.shape), gains, proof)


def find_repairs(
    profile: Profile, traits: Sequence[Traits], sample: Callable[[slice], Blocks]
) -> Iterator[Repair]:
    """The run of blocks that gains most by another way, then the next, while they are proved.

    `sample` gives some of the blocks of a run.
    """
    proved = list(other_ways(profile, traits))
    for _ in range(_MOST_REPAIRS):
        proved = [one for one in proved if best_sums(one.gains).max() > _NEEDED_FOR_ALL * one.proof]
        if not proved:
            return
        ways = max(proved, key=lambda one: best_sums(one.gains).max())
        sums = best_sums(ways.gains)
        way, last = map(int, np.unravel_index(sums.argmax(), sums.shape))
        start, stop = len(np.trim_zeros(sums[way, :last] <= 0, "b")), last + 1
        # A sensor is seldom put on again, so a run goes on to an end unless that is disproved.
        before, after = (ways.gains[way, s].sum() for s in (slice(start), slice(stop, None)))
        blocks = slice(
            start if before < -ways.proof / 2 else 0,
            stop if after < -ways.proof / 2 else sums.shape[1],
        )
        needed = _NEEDED_FOR_ALL if blocks == slice(0, sums.shape[1]) else _NEEDED_FOR_PART
        if ways.gains[way, blocks].sum() < needed * ways.proof:
            proved = [one for one in proved if one is not ways]
            continue
        for other in proved:
            if set(other.sensors) & set(ways.sensors):
                other.gains[:, blocks] = -other.proof
        if len(ways.sensors) > 1:
            yield Repair(ways, way, blocks)
        elif (turn := _best_turn(profile, ways.sensors[0], sample(blocks))) is not None:
            yield Repair(ways, turn, blocks)


def _best_turn(profile: Profile, number: int, blocks: Blocks) -> int | None:
    """By the blocks at rest too. None if the sensor is only tilted, which the network bears."""
    from scipy.spatial.transform import Rotation  # Slow to import, and rarely needed.

    sensor, prototypes = profile.sensors[number], profile.habits[number].traits
    first, vectors = sensor.vectors[0], np.array(sensor.columns)[sensor.vectors]
    sources, signs = (part[:, first, None] for part in sensor.turns)
    turns = (sources == first) * signs
    axes = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    tilts = Rotation.from_rotvec(np.pi / 4 * axes / np.linalg.norm(axes, axis=1)[:, None].clip(1))

    def distance(matrix: np.ndarray) -> float:
        turned = blocks.copy()
        turned[..., vectors] = blocks[..., vectors] @ matrix.T
        mirrors = np.linalg.det(matrix) < 0
        return prototypes.distances(sensor.traits(turned)).mean() + _AGAINST_MIRRORS * mirrors

    best = int(np.argmin([*map(distance, [*turns, *tilts.as_matrix()])]))
    return best if best < len(turns) else None
