"""A few typical rows of traits with their spreads, and how far other rows lie from them."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from lara_jax.screening.traits import Traits

_MOST, _ROWS_FOR_EACH, _ROUNDS, _MOST_ROWS = 32, 20, 8, 4000
# Of the spread over all rows: no prototype is narrower, so that new people still fit.
_NARROWEST = 0.25
# In logarithms and correlations. Another calibration or resampling changes them by as much.
_LEAST_SPREAD = 0.12
_COMMON = 0.01
# Nearer than this is no better.
_NEAR = 0.2


@dataclasses.dataclass(frozen=True, eq=False)
class Prototypes:
    means: Float[np.ndarray, "prototypes traits"]
    spreads: Float[np.ndarray, "prototypes traits"]

    def distances(self, traits: Traits) -> Float[np.ndarray, " blocks"]:
        """The log mean squared z-score from the nearest prototype."""
        return np.log(np.maximum(self.squared(traits).min(axis=0), _NEAR))

    def squared(self, traits: Traits) -> Float[np.ndarray, "prototypes blocks"]:
        centre, factors = self._polynomial
        rows = traits.T - centre
        return factors @ np.vstack([rows**2, rows, np.ones_like(rows[:1])])

    @functools.cached_property
    def _polynomial(self) -> tuple[np.ndarray, np.ndarray]:
        """`(x - mean)² / spread²` multiplied out, near 0 so that little cancels."""
        centre = self.means.mean(axis=0).astype(np.float32)
        means, weights = self.means - centre, self.spreads**-2 / len(centre)
        factors = [weights, -2 * means * weights, np.c_[(means**2 * weights).sum(axis=1)]]
        return centre[:, None], np.hstack(factors, dtype=np.float32)


def fit_prototypes(traits: Traits) -> Prototypes:
    """By k-means. A row that repeats, as that of a sensor at rest may, is a prototype apart."""
    _, distinct, repeats = np.unique(traits.sum(axis=1), return_index=True, return_counts=True)
    common = traits[distinct[repeats > max(_COMMON * len(traits), 2)]]
    traits = traits[np.sort(distinct)[:: len(distinct) // _MOST_ROWS + 1]]
    overall = np.maximum(traits.std(axis=0), _LEAST_SPREAD)
    count = int(np.clip(len(traits) // _ROWS_FOR_EACH, 1, _MOST))
    means = traits[np.arange(count) * len(traits) // count]
    for _ in range(_ROUNDS):
        nearest = (
            Prototypes(means, np.tile(overall, (len(means), 1))).squared(traits).argmin(axis=0)
        )
        members = (np.unique(nearest)[:, None] == nearest).astype(float)
        members /= members.sum(axis=1, keepdims=True)
        means = members @ traits
    variances = members @ np.square(traits, dtype=float) - means**2
    means, variances = np.vstack([means, common]), np.vstack([variances.clip(0), 0 * common])
    return Prototypes(means, np.sqrt(variances + (_NARROWEST * overall) ** 2).clip(_LEAST_SPREAD))
