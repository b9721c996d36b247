"""A figure with its 95 % interval, and how such figures combine."""

import statistics
from typing import NamedTuple

import numpy as np
import scipy

TAIL = 0.025
Z = statistics.NormalDist().inv_cdf(1 - TAIL)


class Estimate(NamedTuple):
    """Arrays of one shape. The ends are NaN where nothing is known of the error."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def times(self, factor: float | np.ndarray) -> Estimate:
        return Estimate(*(part * factor for part in self))

    def plus(self, other: Estimate) -> Estimate:
        """If independent, the margins on each side add as squares (Zou and Donner, 2008)."""
        value = self.value + other.value
        below = np.hypot(self.value - self.low, other.value - other.low)
        above = np.hypot(self.high - self.value, other.high - other.value)
        return Estimate(value, value - below, value + above)

    def minus(self, other: Estimate) -> Estimate:
        return self.plus(Estimate(-other.value, -other.high, -other.low))

    def over(self, other: Estimate) -> Estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithm = Estimate(*np.log(self)).minus(Estimate(*np.log(other)))
        return Estimate(*np.exp(logarithm))

    def around(self, value: np.ndarray) -> Estimate:
        """With this value, and wide enough to hold it."""
        return Estimate(value, np.minimum(self.low, value), np.maximum(self.high, value))


def with_margin(value: np.ndarray, margin: np.ndarray | float) -> Estimate:
    return Estimate(value, value - margin, value + margin)


def margin_of_mean(values: np.ndarray) -> np.ndarray:
    """Student's, along the first axis. One value has none."""
    if (count := len(values)) < 2:
        return np.full(values.shape[1:], np.nan)
    return scipy.special.stdtrit(count - 1, 1 - TAIL) * values.std(axis=0, ddof=1) / np.sqrt(count)
