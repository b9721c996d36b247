"""A few typical rows of traits with their spreads, and how far other rows lie from them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lara_jax.screening.traits import Traits

_MOST, _ROWS_FOR_EACH, _ROUNDS, _MOST_ROWS = 32, 20, 8, 4000
# Of the spread over all rows: no prototype is narrower, so that new people still fit.
_NARROWEST, _LEAST_SPREAD = 0.25, 0.1
# Nearer than this is no better.
_NEAR = 0.2


class Prototypes(NamedTuple):
    means: Float[np.ndarray, "prototypes traits"]
    spreads: Float[np.ndarray, "prototypes traits"]

    def distances(self, traits: Traits) -> Float[np.ndarray, " blocks"]:
        """The log mean squared z-score from the nearest prototype."""
        return np.log(
            _squared(traits, *self).min(axis=1).clip(_NEAR * traits.shape[1]) / traits.shape[1]
        )


def fit_prototypes(traits: Traits) -> Prototypes:
    """By k-means. Rows that repeat, as those of a sensor at rest may, count once."""
    _, distinct = np.unique(traits.sum(axis=1), return_index=True)
    traits = traits[np.sort(distinct)[:: len(distinct) // _MOST_ROWS + 1]]
    overall = np.maximum(traits.std(axis=0), _LEAST_SPREAD)[None]
    count = int(np.clip(len(traits) // _ROWS_FOR_EACH, 1, _MOST))
    means = traits[np.arange(count) * len(traits) // count]
    for _ in range(_ROUNDS):
        nearest = _squared(traits, means, np.broadcast_to(overall, means.shape)).argmin(axis=1)
        members = (np.unique(nearest)[:, None] == nearest).astype(float)
        members /= members.sum(axis=1, keepdims=True)
        means = members @ traits
    variances = members @ np.square(traits, dtype=float) - means**2
    return Prototypes(means, np.sqrt(variances.clip(0) + (_NARROWEST * overall) ** 2))


def _squared(
    traits: Traits, means: np.ndarray, spreads: np.ndarray
) -> Float[np.ndarray, "blocks prototypes"]:
    centre = means.mean(axis=0)  # Sums of squares cancel, so they are taken near 0.
    rows, means = (traits - centre).astype(np.float32), (means - centre).astype(np.float32)
    weights = spreads.astype(np.float32) ** -2
    products = rows**2 @ weights.T - 2 * rows @ (means * weights).T
    return (products + (means**2 * weights).sum(axis=1)).clip(0)
