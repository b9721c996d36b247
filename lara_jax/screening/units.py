"""Finds out whether a recording has other units than the training data."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lara_jax.screening.profile import Profile, describe
from lara_jax.screening.traits import Blocks
from tfds_lara.channels import quantities

_GRAVITY, _DEGREES = 9.80665, 180 / np.pi
# Each factor, with a unit in which values are smaller by it, and one in which they are larger.
_ACCELERATIONS = {_GRAVITY: ("g", "m/s²"), 1000: ("g", "mg"), 1000 / _GRAVITY: ("m/s²", "mg")}
_ANGLES = {_DEGREES: ("radians", "degrees")}
_LENGTHS = {10: ("cm", "mm"), 100: ("m", "cm"), 1000: ("m", "mm")}
_KNOWN = {"acc": _ACCELERATIONS, "gyr": _ANGLES, "ang": _ANGLES, "rot": _ANGLES, "eul": _ANGLES}
# Data that is nearer than the first needs no conversion. One must gain the second.
_FITS, _LEAST_GAIN = 0.0, 0.5
_MOST_SPOILT = 0.04


class Conversion(NamedTuple):
    factors: Float[np.ndarray, " channels"]
    notes: list[str]


def find_units(profile: Profile, blocks: Blocks) -> Conversion:
    """The known factors that make these blocks fit, if any do."""
    unchanged = Conversion(np.ones(blocks.shape[2], np.float32), [])
    traits = describe(profile.sensors, [blocks])
    live = np.array(
        [one.movement(own) > 0.01 for one, own in zip(profile.sensors, traits, strict=True)]
    )

    def distances(factors: np.ndarray) -> Float[np.ndarray, " live"]:
        own = traits if (factors == 1).all() else describe(profile.sensors, [blocks * factors])
        rows = zip(profile.sensors, profile.habits, own, strict=True)
        return np.array([habits.sizes.distances(one.sizes(t)) for one, habits, t in rows])[live]

    if not live.any() or (nearest := (before := distances(unchanged.factors)).mean()) < _FITS:
        return unchanged
    factors, notes = unchanged.factors, {}
    # Twice, as one wrong unit hides much of another.
    for name, columns in [*quantities(profile.spec.channels).items()] * 2:
        among, ways = np.isin(range(len(factors)), columns), _ways(name)
        tried = {factor: np.where(among, np.float32(factor), factors) for factor in ways}
        means = {factor: distances(own).mean() for factor, own in tried.items()}
        if means[best := min(means, key=means.__getitem__)] < nearest - _LEAST_GAIN:
            factors, nearest, notes[name] = tried[best], means[best], ways[best]
    limit = np.median([habits.limits[1] for habits in profile.habits])
    # A long break may fit better in another unit, but the work around it does not.
    spoilt = ((before < _FITS) & (distances(factors) > before + 2 * _LEAST_GAIN)).mean()
    fits = nearest < limit and spoilt <= _MOST_SPOILT
    return Conversion(factors, list(notes.values())) if fits else unchanged


def _ways(quantity: str) -> dict[float, str]:
    """The factors to try, each with its note."""
    what, ways = f"the {quantity} values" if quantity else "the values", {}
    known = _KNOWN.get(quantity[:3])
    for factor, (small, large) in (known or _ACCELERATIONS | _ANGLES | _LENGTHS).items():
        for own, verb, units in (
            (factor, "multiplied", (small, large)),
            (1 / factor, "divided", (large, small)),
        ):
            reason = "as from {} to {}".format(*units) if known else "as for another unit"
            ways[own] = f"{what} were {verb} by {factor:.4g}, {reason}"
    return ways
