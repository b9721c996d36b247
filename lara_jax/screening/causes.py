"""Says why a recording fits nowhere."""

from collections.abc import Sequence

import numpy as np

from lara_jax.screening.profile import Profile
from lara_jax.screening.traits import Traits

# Logarithms of ratios.
_CLEARLY, _FAR = 0.5, 1.5


def likely_cause(profile: Profile, traits: Sequence[Traits]) -> str:
    """From the sensor that is furthest off."""
    rows = list(zip(profile.sensors, profile.habits, traits, strict=True))
    excess = [np.median(h.sizes.distances(s.sizes(own))) - h.limits[1] for s, h, own in rows]
    sensor, habits, own = rows[np.argmax(excess)]
    usual, sizes = habits.sizes.means, np.median(sensor.sizes(own), axis=0)
    length, spread, roughness = np.split(sizes - np.median(usual, axis=0), 3)
    beyond = abs(sizes - sizes.clip(usual.min(axis=0), usual.max(axis=0)))[: len(length)] > _CLEARLY
    if np.median(sensor.movement(own)) < 0.01:
        return f"{sensor.name} has no signal, or always the same"
    if (np.median(own, axis=0)[len(sensor.columns) + sensor.vectors] < 0.01).all(axis=1).any():
        return f"some channels of {sensor.name} have no signal, or always the same"
    if (spread - length).min() < -_FAR and spread.max() < -_FAR:
        return "it hardly moves, so the sensors were probably not worn"
    if beyond.any():
        size = "larger" if length[beyond].sum() > 0 else "smaller"
        return f"the values of {sensor.name} are far {size}, so their unit is probably another"
    if max(excess) < 0:
        return "the sensors are probably worn in other places, or at other angles"
    if roughness.min() > 0:
        return "it changes too fast, so it is probably noise, or has a lower rate than it says"
    return "its true rate, its kind of sensor or the work itself is probably another"
