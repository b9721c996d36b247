"""Screens frames as they come. Each block gets the verdict on the blocks before it."""

import numpy as np
from jaxtyping import Bool, Float

from lara_jax.screening.profile import Profile, describe
from lara_jax.screening.screen import Screening, middles, screen_whole
from lara_jax.screening.traits import Traits, block_length
from lara_jax.screening.verdicts import MEMORY, judge
from lara_jax.windows import Windows

Frames = Float[np.ndarray, "time channels"]


class Watch:
    """Follows one stretch. It repairs nothing, but does without a sensor that is strange."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._length = profile, block_length(profile.spec)
        self._offset = np.array(profile.spec.offset, np.float32)
        self._pending = np.empty((0, len(self._offset)), np.float32)
        self._dropped, self._unknown = np.zeros((1, len(self._offset)), bool), np.zeros(1, bool)
        self._traits: list[Traits] = []

    def push(self, frames: Frames) -> tuple[Frames, Bool[np.ndarray, " time"]]:
        """The frames as the network should see them, and which are unknown."""
        blocks = (len(self._pending) + np.arange(len(frames))) // self._length
        self._pending = np.concatenate([self._pending, frames])
        if count := len(self._pending) // self._length:
            whole, self._pending = np.split(self._pending, [count * self._length])
            self._judge(whole.reshape(count, self._length, -1))
        dropped, unknown = self._dropped[blocks], self._unknown[blocks]
        self._dropped, self._unknown = self._dropped[-1:], self._unknown[-1:]
        return np.where(dropped, self._offset, frames), unknown

    def _judge(self, blocks: Float[np.ndarray, "blocks frames channels"]) -> None:
        sensors = self._profile.sensors
        traits = describe(sensors, [blocks])
        traits = list(map(np.vstack, zip(self._traits, traits, strict=False))) or traits
        dropped, unknown = judge(self._profile, traits, causal=True)
        self._traits = [own[-MEMORY:] for own in traits]
        channels = np.zeros((len(blocks), len(self._offset)), bool)
        for sensor, rows in zip(sensors, dropped, strict=True):
            channels[:, sensor.columns] = rows[-len(blocks) :, None]
        self._dropped = np.vstack([self._dropped, channels])
        self._unknown = np.append(self._unknown, unknown[-len(blocks) :])


def screen_causally(profile: Profile | None, windows: Windows) -> Screening:
    """What a stream makes of a whole recording."""
    if not profile:
        return screen_whole(None, windows)
    spec, stretches, unknown = profile.spec, [], []
    for stretch in windows.grid.stretches:
        frames, flags = Watch(profile).push(stretch[:])
        stretches.append(frames)
        unknown.append(flags[middles(spec, len(flags))])
    return Screening(stretches, np.concatenate(unknown))
