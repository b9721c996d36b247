"""Describes a moment with no model: each signal's level and movement, over four spans of time.

The signals are the channels and the length of each vector. A block is about a tenth of a second.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from lara_jax.networks.inference import Sliceable

# Each span is three of the one before: 3, 9, 27 and 81 blocks.
_GAPS = (1, 3, 9, 27)
FEATURES_A_SIGNAL = 7 * len(_GAPS) - 1

_BLOCKS_AT_ONCE, _SAMPLED = 2048, 8000
_BOUND, _STILL, _LEAST_SMALL, _TAILS = 8.0, 1e-5, 1e-3, 1e-3

Series = Float[np.ndarray, "blocks signals"]


class Blocks(NamedTuple):
    """Each signal's mean in each block of a stretch, and its mean change from frame to frame."""

    means: Series
    movements: Series

    @classmethod
    def of(cls, frames: Sliceable, length: int, vectors: Int[np.ndarray, "vectors 3"]) -> Self:
        whole, step, parts = len(frames) // length * length, length * _BLOCKS_AT_ONCE, []
        for start in range(0, whole, step):
            values = frames[max(start - 1, 0) : min(start + step, whole)]
            squares = np.square(values)
            signals = np.hstack([values, np.sqrt(sum(squares[:, axis] for axis in vectors.T))])
            signals = signals if start else np.vstack([signals[:1], signals])
            series = (signals[1:], np.abs(signals[1:] - signals[:-1]))
            parts.append([sum(one[at::length] for at in range(length)) / length for one in series])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Units(NamedTuple):
    """Of each signal: its middle and spread, and what is a small drift and a small movement."""

    offset: Float[np.ndarray, " signals"]
    scale: Float[np.ndarray, " signals"]
    drift: Float[np.ndarray, " signals"]
    movement: Float[np.ndarray, " signals"]

    @classmethod
    def of(cls, stretches: Sequence[Blocks]) -> Self:
        every = sum(len(one.means) for one in stretches) // _SAMPLED + 1
        means, movements, drifts = (
            np.concatenate(parts)
            for parts in zip(*(_sample(one, every) for one in stretches), strict=True)
        )
        means = drawn_in(means)
        scale = np.where(np.ptp(means, axis=0) > 0, means.std(axis=0), np.float32(1))
        small = (lower_quartiles(one / scale).astype(np.float32) for one in (drifts, movements))
        return cls(means.mean(axis=0), scale, *small)


def describe(
    blocks: Blocks, units: Units, at: Int[np.ndarray, " moments"]
) -> Float[np.ndarray, "moments features"]:
    """For each span: the level there, before and after; its slope, spread and movement."""
    level = ((blocks.means - units.offset) / units.scale).clip(-_BOUND, _BOUND)
    movement, variance = blocks.movements / (units.scale * units.movement), np.zeros_like(level)
    features = []
    for gap in _GAPS:
        finer, level = level, _widened(level, gap)
        movement = _widened(movement, gap)
        variance = _widened(variance + np.square(finer - level), gap)
        before, earlier, later, after = (
            level.take(at + by, axis=0, mode="clip")
            for by in (-3 * gap, -(3 * gap // 2 + 1), 3 * gap // 2 + 1, 3 * gap)
        )
        features += [level[at], before, after, _compressed((later - earlier) / units.drift)]
        features += [np.log1p(movement[at]), np.log1p(np.sqrt(variance[at]) / units.drift)]
        features += [_compressed((finer[at] - level[at]) / units.drift)] * (gap > 1)
    return np.hstack(features)


def drawn_in(values: Series) -> Series:
    """Clipped to all but the tails. A signal that moves only there is left as it is."""
    if not values.size:
        return values
    low, high = np.quantile(values, [_TAILS, 1 - _TAILS], axis=0, method="nearest")
    return np.where(low < high, values.clip(low, high), values)


def lower_quartiles(amounts: Series) -> Float[np.ndarray, " signals"]:
    """What is a small amount for each scaled signal, among those that are not nothing."""
    moving = (column[column > _STILL] for column in np.asarray(amounts).T)
    quartiles = [np.quantile(one, 0.25) if len(one) else 1 for one in moving]
    return np.array(quartiles).clip(_LEAST_SMALL)


def _sample(blocks: Blocks, every: int) -> tuple[Series, Series, Series]:
    at = np.arange(0, len(blocks.means), every)
    around = blocks.means.take(at[:, None] + np.arange(-40, 41, 5), axis=0, mode="clip")
    return blocks.means[at], blocks.movements[at], np.abs(blocks.means[at] - around.mean(axis=1))


def _widened(values: Series, gap: int) -> Series:
    """The mean of three taps. Past its ends a stretch stays as it is there."""
    ends = values[:1].repeat(gap, axis=0), values[-1:].repeat(gap, axis=0)
    padded = np.concatenate([ends[0], values, ends[1]])
    return (padded[: -2 * gap] + values + padded[2 * gap :]) * np.float32(1 / 3)


def _compressed(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)
