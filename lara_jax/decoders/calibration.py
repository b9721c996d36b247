"""Makes a confidence mean what it says."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import metrics

Posteriors = Float[np.ndarray, "windows classes"]
Classes = Int[np.ndarray, " windows"]

_SHARPNESSES = 2 ** np.linspace(-2.5, 1.5, 17)
# How much more an error of the mean counts than one of a single window.
_BIAS = 30.0
# The probabilities keep at least this share, so that a doubtful segment still shows as one.
_LEAST_KEPT = 0.6


class Calibration(NamedTuple):
    """Attributes:
    sharpness: the exponent on the probabilities.
    trust: the share that then goes to the decoded class, as a path knows more than one window.
    doubt: the share that goes to all classes alike, for the errors that look like none.
    """

    sharpness: float = 1.0
    trust: float = 0.0
    doubt: float = 0.0

    def __call__(self, posteriors: Posteriors, classes: Classes) -> Posteriors:
        if self == Calibration():
            return posteriors
        shares = (1 - self.trust - self.doubt) * sharpened(posteriors, self.sharpness)
        shares[np.arange(len(classes)), classes] += self.trust
        return shares + self.doubt / shares.shape[1]


def sharpened(posteriors: Posteriors, exponent: float) -> Posteriors:
    powers = posteriors**exponent
    return powers / powers.sum(axis=1, keepdims=True)


def confidences(
    posteriors: Posteriors, classes: Classes, starts: Bool[np.ndarray, " windows"]
) -> Float[np.ndarray, " windows"]:
    """The mean probability of each window's class over its segment, which `starts` also ends."""
    return _segment_means(posteriors[np.arange(len(classes)), classes], classes, starts)


def _segment_means(values: np.ndarray, classes: Classes, starts: np.ndarray) -> np.ndarray:
    firsts, ends, _ = metrics.runs(np.cumsum(starts) * (classes.max(initial=0) + 1) + classes)
    return (np.add.reduceat(values, firsts, dtype=float) / (ends - firsts)).repeat(ends - firsts)


def with_mean_confidence(posteriors: Posteriors, wanted: float) -> Calibration:
    """Without labels: it softens the probabilities until the largest has this mean."""

    def miss(sharpness: float) -> float:
        return abs(float(sharpened(posteriors, sharpness).max(axis=1).mean()) - wanted)

    return Calibration(min(_SHARPNESSES[_SHARPNESSES <= 1].tolist(), key=miss))


def fit_calibration(
    posteriors: Posteriors, classes: Classes, truth: Classes, starts: Bool[np.ndarray, " windows"]
) -> Calibration:
    """Least squares between the labelled windows' `confidences` and whether they are right."""
    from scipy.optimize import nnls  # Slow to import, and only fits.

    # One more window was certain and wrong, so that nothing is ever certain.
    right = np.append((classes == truth)[truth >= 0], False)
    logs = np.log(posteriors.T.clip(1e-30), order="C")

    def fitted(sharpness: float) -> tuple[float, Calibration]:
        powers = np.exp(sharpness * logs)
        found = powers[classes, np.arange(len(classes))] / powers.sum(axis=0)
        found = np.append(_segment_means(found, classes, starts)[truth >= 0], 1)
        terms = np.array([1 - found, 1 / posteriors.shape[1] - found, right - found])
        sums = terms.sum(axis=1)
        # Three rows that have the sums of squares of all windows, and of the mean.
        sizes, axes = np.linalg.eigh(terms @ terms.T + _BIAS * np.outer(sums, sums) / len(found))
        rows = (axes * np.sqrt(sizes.clip(0))).T
        shares, _ = nnls(rows[:, :2], rows[:, 2])
        shares /= max(shares.sum() / (1 - _LEAST_KEPT), 1)
        loss = np.square(rows[:, :2] @ shares - rows[:, 2]).sum()
        return float(loss), Calibration(sharpness, *shares.tolist())

    return min(map(fitted, _SHARPNESSES.tolist()))[1]
