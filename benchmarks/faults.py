"""The faults that real recordings have, put into clean ones."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tfds_lara.channels import devices, find_triples, quantities
from tfds_lara.recording import Recording

_BREAK_SECONDS = 300
# A sensor at rest keeps this share of its usual deviation.
_AT_REST = 0.01


def faulty(recording: Recording, number: int) -> Iterator[tuple[str, Recording]]:
    """Each fault's name, and the recording with it. `number` chooses the sensor."""
    frames, channels, sensors = recording.frames[:], recording.channels, devices(recording.channels)
    own, next_one = (sensors[(number + step) % len(sensors)] for step in (0, 1))
    vectors = np.array(own)[find_triples([channels[column] for column in own])]

    def changed(columns: np.ndarray | list[int], values: np.ndarray | float) -> Recording:
        copy = frames.copy()
        copy[:, columns] = values
        return dataclasses.replace(recording, frames=copy)

    yield "none", recording
    yield "a break of five minutes", with_break(recording)
    yield "five minutes of noise", with_break(recording, noise=True)
    scaled = quantities(channels).get("acc", list(range(len(channels))))
    yield "values 9.81 times as large", changed(scaled, 9.81 * frames[:, scaled])
    flipped = np.delete(vectors, number % 3, axis=1).ravel()
    yield "a sensor the other way round", changed(flipped, -frames[:, flipped])
    yield "a dead sensor", changed(own, 0)
    if len(sensors) > 1:
        yield "two sensors swapped", changed(own + next_one, frames[:, next_one + own])
        yield "a missing sensor", without(recording, own)


def without(recording: Recording, columns: list[int]) -> Recording:
    channels = tuple(np.delete(recording.channels, columns).tolist())
    frames = np.delete(recording.frames[:], columns, axis=1)
    return dataclasses.replace(recording, frames=frames, channels=channels)


def with_break(recording: Recording, noise: bool = False) -> Recording:
    """In the middle, the last frame is held or, if `noise`, white noise like the signal comes."""
    assert recording.rate_hz
    assert recording.classes is not None
    frames, length = recording.frames[:], round(_BREAK_SECONDS * recording.rate_hz)
    middle, deviations = len(frames) // 2, np.nanstd(frames, axis=0)
    level = np.nanmean(frames, axis=0) if noise else frames[middle]
    size = deviations * (1 if noise else _AT_REST)
    added = np.random.default_rng(0).normal(level, size, (length, len(level)))
    classes = np.insert(recording.classes, middle, np.full(length, -1))
    frames = np.insert(frames, middle, added, axis=0)
    return dataclasses.replace(recording, frames=frames, classes=classes, clock=None)
