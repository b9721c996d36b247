"""Makes probabilities mean what they say."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Posteriors = Float[np.ndarray, "windows classes"]

_SHARPNESSES = 2 ** np.linspace(-3, 1, 33)
_MOST_VALUES = 2**18


class Calibration(NamedTuple):
    """Raises probabilities to `sharpness`, then spreads the share `doubt` over all classes.

    The order of the classes stays. `doubt` stands for the errors that look like no error.
    """

    sharpness: float = 1.0
    doubt: float = 0.0

    def __call__(self, posteriors: Posteriors) -> Posteriors:
        if self == Calibration():
            return posteriors
        powers = posteriors**self.sharpness
        shares = powers / powers.sum(axis=1, keepdims=True)
        return (1 - self.doubt) * shares + self.doubt / shares.shape[1]


def brier(posteriors: Posteriors, truth: Int[np.ndarray, " windows"]) -> float:
    """The squared error, summed over the labelled windows."""
    own = posteriors[truth >= 0]
    return float(
        np.square(own).sum() - 2 * own[np.arange(len(own)), truth[truth >= 0]].sum() + len(own)
    )


def fit_calibration(posteriors: Posteriors, truth: Int[np.ndarray, " windows"]) -> Calibration:
    """By the Brier score: a logarithmic one would let a few wrong labels soften all windows."""
    rows = np.flatnonzero(truth >= 0)
    rows = rows[:: rows.size * posteriors.shape[1] // _MOST_VALUES + 1]
    posteriors, truth = posteriors[rows], truth[rows]
    right = truth[:, None] == np.arange(posteriors.shape[1])

    def best_at(sharpness: float) -> Calibration:
        shares = Calibration(sharpness)(posteriors)
        towards = 1 / shares.shape[1] - shares
        doubt = ((right - shares) * towards).sum() / (np.square(towards).sum() + 1e-9)
        return Calibration(sharpness, float(np.clip(doubt, 0, 0.5)))

    candidates = map(best_at, _SHARPNESSES.tolist())
    return min(candidates, key=lambda calibration: brier(calibration(posteriors), truth))
