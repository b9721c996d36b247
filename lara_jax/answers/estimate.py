"""How accurate a model from answers is. Every answer still teaches it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from lara_jax.answers.teacher import Teacher
from lara_jax.study.estimate import TAIL

_FOLDS, _TREES, _LEAST_DRAWN, _LEAST_LABELS = 5, 30, 4, 10


def estimate_accuracy(teacher: Teacher, drawn: Bool[np.ndarray, " moments"]) -> list[float]:
    """The teacher's on labels that it is fitted without, and the ends of a 95 % interval.

    Those are the `drawn` answers: the chosen ones are the hardest, and would say far too little.
    Where hardly any were drawn, the person chose, and all labels count. Too few give 0.5, 0 and 1.
    """
    from scipy.special import betaincinv  # Slow to import.

    rows, truth = teacher.rows, teacher.examples.classes
    tried = np.flatnonzero(drawn[rows] if drawn.sum() >= _LEAST_DRAWN else teacher.firm[rows])
    if len(tried) < _LEAST_DRAWN or len(rows) < _LEAST_LABELS:
        return [0.5, 0.0, 1.0]
    right = 0
    # In runs of time, as an interval's neighbouring moments would give each other away.
    for fold in np.array_split(tried[np.argsort(rows[tried])], _FOLDS):
        right += int((teacher.without(fold, _TREES).argmax(axis=1) == truth[fold]).sum())
    return betaincinv(right + 0.5, len(tried) - right + 0.5, [0.5, TAIL, 1 - TAIL]).tolist()


def describe_estimate(estimate: Sequence[float]) -> str:
    value, low, high = estimate
    if (low, high) == (0, 1):
        return "there are too few answers to estimate the accuracy"
    return f"by the answers, the accuracy is about {value:.2f} (95 %: {low:.2f} to {high:.2f})"
