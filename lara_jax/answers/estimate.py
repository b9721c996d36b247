"""How accurate a model from answers is. Every answer still teaches it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from lara_jax.answers.teacher import Teacher
from lara_jax.study.estimate import TAIL

NO_ESTIMATE = [0.5, 0.0, 1.0]

_FOLDS, _TREES, _LEAST_DRAWN, _LEAST_LABELS = 5, 40, 4, 10
# The answered classes take at least this share of the time, if the answers are a fair sample.
_COVERED = 0.7


def estimate_accuracy(
    teacher: Teacher, own: Bool[np.ndarray, " moments"], drawn: Bool[np.ndarray, " moments"]
) -> list[float]:
    """The teacher's on labels that it is fitted without, and the ends of a 95 % interval.

    Those are the `drawn` answers: the chosen ones are the hardest, and would say far too little.
    Where hardly any were drawn, the person chose, and all answers in their `own` recordings count.
    Too few, or those of a few classes alone, give `NO_ESTIMATE`.
    """
    from scipy.special import betaincinv  # Slow to import.

    rows, truth = teacher.rows, teacher.examples.classes
    if len(tried := np.flatnonzero(drawn[rows])) < _LEAST_DRAWN:
        tried = np.flatnonzero((own & teacher.moments.answered)[rows])
        covered = np.isin(teacher.log_probs[own].argmax(axis=1), truth[tried]).mean()
        if len(tried) < _LEAST_LABELS or len(np.unique(truth[tried])) < 2 or covered < _COVERED:
            return NO_ESTIMATE
    right = 0
    for fold in (tried[first::_FOLDS] for first in range(min(_FOLDS, len(tried)))):
        right += int((teacher.without(fold, _TREES).argmax(axis=1) == truth[fold]).sum())
    return betaincinv(right + 0.5, len(tried) - right + 0.5, [0.5, TAIL, 1 - TAIL]).tolist()


def describe_estimate(estimate: Sequence[float]) -> str:
    if list(estimate) == NO_ESTIMATE:
        return "the answers are too few, or no fair sample, to estimate the accuracy from"
    value, low, high = estimate
    return f"by the answers, the accuracy is about {value:.2f} (95 %: {low:.2f} to {high:.2f})"
