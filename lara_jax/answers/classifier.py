"""From a few hundred examples to class probabilities: a forest, and a kernel machine after it.

The forest finds the features that matter. Kernel ridge regression over those draws smoother borders
than the forest can.
"""

import concurrent.futures
import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from lara_jax.decoders.emissions import normalised

_FEATURES, _EMPHASIS = 512, 0.75
_DECAY = 0.5
_SHARPNESS, _NO_VOTE = 4.0, 0.01
_ROWS_AT_ONCE = 2048

Features = Float[np.ndarray, "rows features"]
Points = Float[np.ndarray, "rows dimensions"]


class Examples(NamedTuple):
    """`noise` says how loosely each is fitted: little for a person's label, more for a guess."""

    features: Features
    classes: Int[np.ndarray, " rows"]
    noise: Float[np.ndarray, " rows"]

    def select(self, rows: np.ndarray) -> Examples:
        return Examples(*(field[rows] for field in self))


class Space(NamedTuple):
    """Some features, weighted so that two of the rows that made it lie about 1 apart."""

    columns: Int[np.ndarray, " dimensions"]
    offset: Float[np.ndarray, " dimensions"]
    weights: Float[np.ndarray, " dimensions"]

    @classmethod
    def of(
        cls, features: Features, importance: Float[np.ndarray, " features"] | None = None
    ) -> Self:
        """Without `importance`, all features count alike."""
        columns, weights = np.arange(features.shape[1]), np.ones(features.shape[1])
        if importance is not None:
            columns = np.sort(np.argsort(-importance, kind="stable")[:_FEATURES])
            weights = (importance[columns] + 1e-12) ** _EMPHASIS
        values = features[:, columns].astype(np.float32)
        weights /= np.sqrt(2 * np.square(weights).sum()) * (values.std(axis=0) + 1e-3)
        return cls(columns, values.mean(axis=0), weights.astype(np.float32))

    def __call__(self, features: Features) -> Points:
        return (features.take(self.columns, axis=1) - self.offset) * self.weights


def distances(first: Points, second: Points) -> Float[np.ndarray, "first second"]:
    squares = first @ (-2 * second.T)
    squares += np.square(first).sum(axis=1, keepdims=True)
    squares += np.square(second).sum(axis=1)
    return np.sqrt(squares.clip(0, out=squares), out=squares)


@dataclasses.dataclass(frozen=True)
class Classifier:
    """Attributes:
    left_out: each example's log probabilities by the kernel machine, had it been left out.
    """

    forest: Any
    space: Space
    points: Points
    coefficients: Float[np.ndarray, "rows classes"]
    left_out: Float[np.ndarray, "rows classes"]

    @classmethod
    def fit(cls, examples: Examples, classes: int, trees: int = 100) -> Self:
        from sklearn.ensemble import ExtraTreesClassifier  # Slow to import, and only fits.

        forest = ExtraTreesClassifier(trees, n_jobs=-1, random_state=0)
        forest.fit(examples.features.astype(np.float32), examples.classes)
        space = Space.of(examples.features, forest.feature_importances_)
        points, targets = space(examples.features), np.eye(classes)[examples.classes]
        inverse = np.linalg.inv(_kernel(points, points) + np.diag(examples.noise))
        coefficients = inverse @ targets
        left_out = normalised(2 * _SHARPNESS * (targets - coefficients / np.c_[inverse.diagonal()]))
        return cls(forest, space, points, coefficients.astype(np.float32), left_out)

    def log_probs(self, features: Features) -> Float[np.ndarray, "rows classes"]:
        starts = range(0, len(features), _ROWS_AT_ONCE)
        blocks = (features[start : start + _ROWS_AT_ONCE] for start in starts)
        with concurrent.futures.ThreadPoolExecutor(2) as workers:
            return np.concatenate(list(workers.map(self._log_probs, blocks)))

    def _log_probs(self, features: Features) -> Float[np.ndarray, "rows classes"]:
        features = features.astype(np.float32)
        scores = _SHARPNESS * _kernel(self.space(features), self.points) @ self.coefficients
        votes = np.zeros_like(scores)
        votes[:, self.forest.classes_] = sum(
            tree.predict_proba(features, check_input=False) for tree in self.forest
        )
        return normalised(scores + np.log(votes / len(self.forest) + _NO_VOTE) / 2)


def margins(chances: Float[np.ndarray, "rows classes"]) -> Float[np.ndarray, " rows"]:
    """By how much the likeliest class's probability exceeds the next."""
    *_, second, first = np.sort(chances, axis=1).T
    return first - second


def _kernel(first: Points, second: Points) -> Float[np.ndarray, "first second"]:
    return np.exp(-_DECAY * distances(first, second))
