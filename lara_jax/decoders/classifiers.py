"""Emissions that are fitted to the network's outputs for labelled windows: QDA and a forest."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float

from lara_jax import kernels
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.emissions import (
    NEVER,
    Emission,
    Logits,
    LogProbs,
    NetworkView,
    Steps,
    normalised,
    sigmoid,
)
from lara_jax.decoders.sequences import Sequences
from lara_jax.padding import by_blocks, ceil_div, padded

PAPER_TREES = 500

_LARGEST_LOGIT = 15.0
_LEAST_LOG_PROB = -30.0
# In windows' worth of the pooled covariance. Overlapping windows tell far less than their number.
_SHRINKAGE = 400.0
_MOST_SAMPLES_A_TREE = 20_000
_LEAST_NODES = 2**15
# Every node holds a probability for each class: with many of both, trees get fewer and smaller.
_MOST_FOREST_VALUES = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier(Emission):
    """Attributes:
    arrays: what was fitted, with `log_prior`, which is `NEVER` for a class that had no window.
    paper: the 2021 paper's plain form, over attribute probabilities and with no smoothing.
    """

    arrays: Mapping[str, Any]
    paper: bool

    # Two that share a codebook are still two.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def fit(
        cls, codebook: Codebook, windows: Sequences, steps: int, paper: bool, trees: int
    ) -> Self:
        """Fits on labelled windows and, unless `steps` is 0, on which of so many each is in."""
        counts = np.bincount(windows.classes, minlength=len(codebook.trained))
        log_prior = np.where(counts > 0, np.log(counts.clip(1) / len(windows)), NEVER)
        blank = cls(codebook, {}, paper)
        arrays = blank._fit(blank._features(windows.logits), windows, steps, trees)
        return cls(codebook, {**arrays, "log_prior": log_prior.astype(np.float32)}, paper)

    @property
    def log_prior(self) -> Float[np.ndarray, " classes"]:
        return np.asarray(self.arrays["log_prior"])

    @property
    def read(self) -> Bool[np.ndarray, " classes"]:
        """The classes whose scores are features: those that there were when it was fitted."""
        return np.asarray(self.arrays.get("read", np.ones(len(self.codebook.trained), bool)))

    @abc.abstractmethod
    def _fit(self, features: np.ndarray, windows: Sequences, steps: int, trees: int) -> dict: ...

    def _features(self, logits: Logits) -> Float[np.ndarray, "windows features"]:
        if self.paper and "attributes" in logits:
            return sigmoid(logits["attributes"])
        log_probs = NetworkView(self.codebook).log_probs(logits, np.empty(0, int))
        log_probs = log_probs if self.read.all() else normalised(log_probs[:, self.read])
        if self.paper:
            return np.exp(log_probs)
        # Logits are near Gaussian where probabilities pile up at 0 and 1. The class scores bring
        # in the codebook, which a forest could not learn from so few windows.
        parts = [logits["attributes"], log_probs] if "attributes" in logits else [log_probs]
        return np.hstack(parts).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)


class QDA(Classifier):
    """A Gaussian for each class, and a prior for each step."""

    def _fit(self, features: np.ndarray, windows: Sequences, steps: int, trees: int) -> dict:
        labels, places = (padded(row.astype("i"), -1) for row in (windows.classes, windows.steps))
        smoothing = (0.0, 1e-4, 1e-6) if self.paper else (_SHRINKAGE, 0.3, 0.0)
        classes = len(self.codebook.trained)
        model = kernels.qda_fit(padded(features), labels, classes, places, steps, *smoothing)
        return {**model.gaussians._asdict(), "log_priors": model.log_priors}

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        gaussians = kernels.Gaussians(*(self.arrays[name] for name in kernels.Gaussians._fields))
        log_priors = np.where(self.log_prior > NEVER, self.arrays["log_priors"], -np.inf)
        model = kernels.QDA(gaussians, jax.device_put(log_priors))
        columns = (self._features(logits), steps.astype("i"))
        log_probs = by_blocks(lambda *rows: kernels.qda_log_probs(model, *rows), *columns)
        return log_probs.clip(NEVER if self.paper else _LEAST_LOG_PROB)


class Forest(Classifier):
    """A random forest, with the step as a feature if it was fitted on steps."""

    def _fit(self, features: np.ndarray, windows: Sequences, steps: int, trees: int) -> dict:
        from sklearn.ensemble import RandomForestClassifier  # Slow to import, and only fits.

        classes, settings = len(self.codebook.trained), {}
        if not self.paper:
            leaves = _MOST_FOREST_VALUES // (2 * classes)
            trees = int(np.clip(leaves // (8 * classes), 10, trees))
            samples = min(ceil_div(len(windows), 3), _MOST_SAMPLES_A_TREE)
            settings = {"max_samples": samples, "min_samples_leaf": 3}
            if leaves // trees < samples // 3:
                settings["max_leaf_nodes"] = leaves // trees
        estimator = RandomForestClassifier(trees, n_jobs=-1, random_state=0, **settings)
        estimator.fit(
            np.hstack([features, windows.steps[:, None] == range(steps)]), windows.classes
        )
        return {
            **kernels.forest_from_sklearn(estimator, classes)._asdict(),
            "steps": np.arange(steps),
        }

    @functools.cached_property
    def _forest(self) -> kernels.Forest:
        """With unused nodes up to a power of two, so that forests share their compilation."""
        roots, depths, *nodes = (np.asarray(self.arrays[name]) for name in kernels.Forest._fields)
        size = max(2 ** len(nodes[0]).bit_length(), _LEAST_NODES)
        filled = (np.resize(own, (size, *own.shape[1:])) for own in nodes)
        return kernels.Forest(*jax.device_put((roots, depths, *filled)))

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        flags = steps[:, None] == np.arange(len(self.arrays["steps"]))
        features = np.hstack([self._features(logits), flags])
        votes = by_blocks(lambda rows: kernels.forest_log_probs(self._forest, rows), features)
        # No vote among so many trees is weak evidence, not proof.
        return np.logaddexp(votes, np.float32(np.log(1 / PAPER_TREES)))
