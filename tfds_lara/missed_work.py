"""Tells work that nobody labelled from other time, by how much it looks like labelled work.

If people labelled a share c of the known work, and a classifier gives a moment the chance g of
having a label, then an unlabelled moment is known work with the chance (1 - c) g / (c (1 - g)).
That is Elkan and Noto's (2008) rule. c is the labelled share of the moments with the highest g.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

_SPANS = (1, 5, 21)
_PIECES, _FOLDS = 24, 3
_LEAST_MOMENTS, _MOST_IN_A_TREE = 100, 6000
_SUREST = 0.3
# Borders alone take a little off the share, also where all work is labelled.
_ALL = 0.85
_SUSPECT = 0.3


class Missed(NamedTuple):
    labelled_share: float
    suspect: Bool[np.ndarray, " moments"]


def describe(
    frames: Float[np.ndarray, "time channels"], hop: int
) -> Float[np.ndarray, "moments features"]:
    """Around each whole `hop` of frames, each channel's mean and spread over a few spans."""
    from scipy.ndimage import uniform_filter1d  # Slow to import, and only trains.

    hops = np.nan_to_num(frames[: len(frames) // hop * hop]).reshape(-1, hop, frames.shape[1])
    means, variances, features = hops.mean(axis=1, dtype=float), hops.var(axis=1, dtype=float), []
    for span in _SPANS:
        mean, square = (
            uniform_filter1d(one, span, axis=0) for one in (means, means**2 + variances)
        )
        features += [mean, np.log((square - mean**2).clip(1e-12))]
    return np.hstack(features, dtype=np.float32)


def find_missed(
    features: Float[np.ndarray, "moments features"], labelled: Bool[np.ndarray, " moments"]
) -> Missed:
    """The moments are in the order of time. Too few of them show nothing."""
    from sklearn.ensemble import ExtraTreesRegressor

    if min(labelled.sum(), (~labelled).sum()) < _LEAST_MOMENTS:
        return Missed(1.0, np.zeros(len(labelled), bool))
    folds = np.arange(len(labelled)) * _PIECES // len(labelled) % _FOLDS
    chances = np.empty(len(labelled))
    for fold in range(_FOLDS):
        rest = folds != fold
        forest = ExtraTreesRegressor(
            40,
            min_samples_leaf=8,
            max_features="sqrt",
            bootstrap=True,
            max_samples=min(int(rest.sum()), _MOST_IN_A_TREE),
            random_state=fold,
        )
        chances[~rest] = forest.fit(features[rest], labelled[rest]).predict(features[~rest])
    surest = np.argsort(-chances, kind="stable")[: int(_SUREST * labelled.sum())]
    share = float(labelled[surest].mean())
    if share >= _ALL:
        return Missed(1.0, np.zeros(len(labelled), bool))
    return Missed(share, (1 - share) * chances > _SUSPECT * share * (1 - chances))
