"""Sources of evidence: ways to get class probabilities from one window's logits."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from lara_jax import kernels
from lara_jax.decoders.sequences import Sequences
from lara_jax.spec import ModelSpec

Parameters = Mapping[str, Any]
Logits = Float[np.ndarray, "windows outputs"]

# Stands for minus infinity, so that a weight of zero still cancels it.
NEVER = -1e4
TREES = 500

_BLOCK, _SMALL_BLOCK = 4096, 32
_LARGEST_LOGIT = 15.0
_LEAST_LOG_PROB = -30.0
# In windows' worth of the pooled covariance. Overlapping windows tell far less than their number.
_SHRINKAGE = 400.0
_MOST_SAMPLES_A_TREE = 20_000


@dataclasses.dataclass(frozen=True)
class Source:
    """`log_probs` gives `[windows, classes]`, or `[windows, steps, classes]` with `step_free`.

    A fitted source's probabilities assume the prior in its `log_prior` parameter; the others
    assume the network's.

    Attributes:
      fit: takes labelled windows, the number of steps and the number of trees.
      step_free: the source that stands in where the step is unknown.
    """

    log_probs: Callable[[ModelSpec, Parameters, Logits], np.ndarray]
    fit: Callable[[ModelSpec, Sequences, int, int], Parameters] | None = None
    step_free: str = ""


def log_softmax(scores: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """SciPy's, without the time that importing it adds to every prediction."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def sigmoid(logits: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.exp(-np.logaddexp(0, -logits))


def network_log_probs(spec: ModelSpec, logits: Logits) -> Float[np.ndarray, "windows classes"]:
    """The network's own class probabilities: its class head's, or else GDAP's."""
    return (_softmax if spec.class_outputs else _gdap)(spec, {}, logits)


def _softmax(spec: ModelSpec, _: Parameters, logits: Logits) -> np.ndarray:
    # An imported network has one more output, for LARa's None, which is not scored.
    return log_softmax(logits[:, spec.attribute_outputs :][:, : len(spec.class_names)])


def _gdap(spec: ModelSpec, _: Parameters, logits: Logits) -> np.ndarray:
    def score(block: np.ndarray) -> jax.Array:
        return kernels.gdap_log_scores(block, *_codebook(spec), spec.log_shares)

    scores = _in_blocks(score, logits[:, : spec.attribute_outputs])
    return log_softmax(scores.clip(np.finfo(np.float32).min / 2)).clip(NEVER)


def _nearest(spec: ModelSpec, _: Parameters, logits: Logits) -> np.ndarray:
    def measure(block: np.ndarray) -> jax.Array:
        return kernels.nearest_distances(block, *_codebook(spec))

    distances = _in_blocks(measure, sigmoid(logits[:, : spec.attribute_outputs]))
    # The rule has no probabilities. This scale only makes its confidences look like the others'.
    return log_softmax(-10 * distances).clip(NEVER)


def _codebook(spec: ModelSpec) -> tuple[np.ndarray, np.ndarray, int]:
    return spec.codes[:, 1:], spec.codes[:, 0], len(spec.class_names)


def _features(spec: ModelSpec, logits: Logits, paper: bool) -> np.ndarray:
    if not paper:
        # Logits are near Gaussian where probabilities pile up at 0 and 1. The class scores bring
        # in the codebook, which a forest could not learn from so few windows.
        scores = network_log_probs(spec, logits).clip(-_LARGEST_LOGIT)
        return np.hstack(
            [logits[:, : spec.attribute_outputs].clip(-_LARGEST_LOGIT, _LARGEST_LOGIT), scores]
        )
    if spec.attribute_outputs:
        return sigmoid(logits[:, : spec.attribute_outputs])
    return np.exp(network_log_probs(spec, logits))


def _log_prior(spec: ModelSpec, windows: Sequences) -> np.ndarray:
    counts = np.bincount(windows.classes, minlength=len(spec.class_names))
    return np.where(counts > 0, np.log(counts.clip(1) / len(windows)), NEVER).astype(np.float32)


def _fit_gaussians(
    spec: ModelSpec, windows: Sequences, steps: int, trees: int, paper: bool
) -> Parameters:
    # Padding to a few lengths lets the folds of a cross-validation share one compilation.
    padding = (0, -len(windows) % (2 * _BLOCK))
    features = np.pad(_features(spec, windows.logits, paper), (padding, (0, 0)))
    labels = np.pad(windows.classes, padding, constant_values=-1)
    shrinkage, ridge = (0.0, 1e-4) if paper else (_SHRINKAGE, 0.3)
    fitted = kernels.gaussian_fit(features, labels, len(spec.class_names), shrinkage, ridge)
    return {**fitted._asdict(), "log_prior": _log_prior(spec, windows)}


def _gaussians(spec: ModelSpec, fitted: Parameters, logits: Logits, paper: bool) -> np.ndarray:
    gaussians = kernels.Gaussians(*(fitted[name] for name in kernels.Gaussians._fields))
    score = functools.partial(kernels.gaussian_log_likelihoods, gaussians)
    log_prior = np.asarray(fitted["log_prior"])
    scores = _in_blocks(score, _features(spec, logits, paper)) + log_prior
    log_probs = log_softmax(np.where(log_prior > NEVER, scores, -np.inf))
    return log_probs.clip(NEVER if paper else _LEAST_LOG_PROB)


def _fit_forest(
    spec: ModelSpec, windows: Sequences, steps: int, trees: int, paper: bool, by_step: bool
) -> Parameters:
    from sklearn.ensemble import (
        RandomForestClassifier,
    )  # Slow to import; predicting needs none of it.

    columns = np.arange(steps if by_step else 0)
    features = np.hstack(
        [_features(spec, windows.logits, paper), windows.steps[:, None] == columns]
    )
    samples = min(-(-len(windows) // 3), _MOST_SAMPLES_A_TREE)
    settings = {} if paper else {"max_samples": samples, "min_samples_leaf": 3}
    estimator = RandomForestClassifier(trees, n_jobs=-1, random_state=0, **settings)
    forest = kernels.forest_from_sklearn(
        estimator.fit(features, windows.classes), len(spec.class_names)
    )
    return {**forest._asdict(), "log_prior": _log_prior(spec, windows), "steps": columns}


def _forest(
    spec: ModelSpec, fitted: Parameters, logits: Logits, paper: bool, by_step: bool
) -> np.ndarray:
    forest = kernels.Forest(*(fitted[name] for name in kernels.Forest._fields))
    features, steps = _features(spec, logits, paper), len(fitted["steps"])
    if by_step:
        flags = np.tile(np.eye(steps, dtype=np.float32), (len(features), 1))
        features = np.hstack([np.repeat(features, steps, axis=0), flags])
    votes = _in_blocks(functools.partial(kernels.forest_log_probs, forest), features)
    # No vote among so many trees is weak evidence, not proof.
    log_probs = np.logaddexp(votes, np.float32(np.log(1 / TREES)))
    return log_probs.reshape(len(logits), steps, -1) if by_step else log_probs


def _in_blocks(kernel: Callable[[np.ndarray], jax.Array], rows: np.ndarray) -> np.ndarray:
    """Calls a kernel with a stream's shape or a file's only, so that no length recompiles."""
    size = _BLOCK if len(rows) > _SMALL_BLOCK else _SMALL_BLOCK
    padded = np.pad(rows.astype(np.float32), ((0, -len(rows) % size), (0, 0)))
    results = [kernel(block) for block in padded.reshape(-1, size, rows.shape[1])]
    return np.concatenate(results)[: len(rows)]


def _fitted_sources(prefix: str, paper: bool) -> dict[str, Source]:
    def forest(by_step: bool) -> Source:
        apply = functools.partial(_forest, paper=paper, by_step=by_step)
        fit = functools.partial(_fit_forest, paper=paper, by_step=by_step)
        return Source(apply, fit, step_free=f"{prefix}forest" if by_step else "")

    gaussians = Source(
        functools.partial(_gaussians, paper=paper), functools.partial(_fit_gaussians, paper=paper)
    )
    return {
        f"{prefix}gaussians": gaussians,
        f"{prefix}forest": forest(False),
        f"{prefix}step_forest": forest(True),
    }


SOURCES: dict[str, Source] = {
    "network": Source(lambda spec, _, logits: network_log_probs(spec, logits)),
    "softmax": Source(_softmax),
    "gdap": Source(_gdap),
    "nearest": Source(_nearest),
    **_fitted_sources("", paper=False),
    **_fitted_sources("paper_", paper=True),
}
