"""How accurate a model from answers is, with no answer set aside.

The answers are no fair sample, as the hardest moments were asked. But they show how often a guess
with a given margin is right, and the margins can be had for any moment.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax.answers.classifier import Classifier, Examples, margins
from lara_jax.answers.teacher import Teacher
from lara_jax.decoders.emissions import sigmoid
from lara_jax.study.estimate import TAIL

_FOLDS, _TREES, _SAMPLED, _LEAST_LABELS = 5, 30, 2000, 20
_NOISE = 0.01
# The log odds of being right at a margin of 0, and how they rise up to a margin of 1.
_BASES, _RISES = np.linspace(-4, 4, 41), np.linspace(0, 10, 41)


def estimate_accuracy(teacher: Teacher, people: Int[np.ndarray, " moments"]) -> list[float]:
    """That of the teacher's classifier for people left out, and the ends of a 95 % interval.

    With too few labels, these are a half, 0 and 1.
    """
    moments, count = teacher.moments, len(teacher.new)
    rows = teacher.examples[teacher.firm[teacher.examples]]
    folds = np.unique(people, return_inverse=True)[1] % _FOLDS
    if len(rows) < _LEAST_LABELS:
        return [0.5, 0.0, 1.0]
    if np.bincount(folds[rows]).max() > 0.6 * len(rows):  # Too few people, so by time.
        folds = np.searchsorted(np.sort(rows), np.arange(len(moments))) * _FOLDS // (len(rows) + 1)
    examples = Examples(moments.features[rows], moments.classes[rows], np.full(len(rows), _NOISE))
    sampled = np.arange(0, len(moments), len(moments) // _SAMPLED + 1)
    tried = np.concatenate([rows, sampled])
    log_probs = np.empty((len(tried), count), np.float32)
    for fold in np.unique(folds[tried]):
        classifier = Classifier.fit(examples.select(folds[rows] != fold), count, _TREES)
        own = folds[tried] == fold
        log_probs[own] = classifier.log_probs(moments.features[tried[own]])
    right = log_probs[: len(rows)].argmax(axis=1) == examples.classes
    return mean_chance(right, *np.split(margins(log_probs), [len(rows)]))


def describe_estimate(estimate: Sequence[float]) -> str:
    value, low, high = estimate
    if (low, high) == (0, 1):
        return f"an estimate of the accuracy takes {_LEAST_LABELS} answers"
    return f"by the answers, the accuracy is about {value:.2f} ({low:.2f} to {high:.2f}), or more"


def mean_chance(
    right: Bool[np.ndarray, " labels"],
    at_labels: Float[np.ndarray, " labels"],
    everywhere: Float[np.ndarray, " moments"],
) -> list[float]:
    """Bayesian logistic regression of being right on the margin, averaged over all margins."""
    bases, rises = (one.reshape(-1, 1) for one in np.meshgrid(_BASES, _RISES))
    odds = np.where(right, 1, -1) * (bases + rises * at_labels)
    fits = -np.logaddexp(0, -odds).sum(axis=1)
    usual = np.quantile(everywhere, np.linspace(0.005, 0.995, 100))
    accuracies, weights = sigmoid(bases + rises * usual).mean(axis=1), np.exp(fits - fits.max())
    wanted = [0.5, TAIL, 1 - TAIL]
    return np.quantile(accuracies, wanted, weights=weights, method="inverted_cdf").tolist()
