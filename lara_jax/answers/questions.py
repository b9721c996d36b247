"""Chooses the moments to ask about: each stands for many that are in doubt, and for other ones."""

import numpy as np
from jaxtyping import Bool, Int

from lara_jax.answers.classifier import Points, Space, distances, margins
from lara_jax.answers.moments import Moments
from lara_jax.answers.teacher import Teacher

MOST_QUESTIONS = 2000

_CANDIDATES, _MOST_KNOWN = 3000, 3000
_DOUBT = 6
# Likeness falls to a third at this share of the usual distance between moments.
_REACH = 0.4


def choose(
    moments: Moments,
    teacher: Teacher | None,
    open_to_ask: Bool[np.ndarray, " moments"],
    known: Bool[np.ndarray, " moments"],
    count: int,
    rng: np.random.Generator,
) -> Int[np.ndarray, " questions"]:
    """The most useful first. No two are neighbours, nor is one a neighbour of a `known` moment.

    Without a teacher, all moments are equally in doubt.
    """
    free = open_to_ask & ~known & ~np.roll(known, 1) & ~np.roll(known, -1)
    rows = np.flatnonzero(free)
    doubts = 1.001 - margins(teacher.posteriors()[rows]) if teacher else np.ones(len(rows))
    rows = rows[
        np.argsort(rng.exponential(size=len(rows)) / doubts**_DOUBT)[: max(_CANDIDATES, 3 * count)]
    ]
    if not len(rows):
        return rows
    space = teacher.classifier.space if teacher else Space.of(moments.features[rows])
    before = rng.permutation(np.flatnonzero(known))[:_MOST_KNOWN]
    points, covered = space(moments.features[rows]), space(moments.features[before])
    return rows[herd(points, covered, np.abs(rows[:, None] - rows) <= 1, count)]


def herd(
    points: Points, covered: Points, excludes: Bool[np.ndarray, "rows rows"], count: int
) -> Int[np.ndarray, " chosen"]:
    """Greedily raises the sum of each point's likeness to the nearest chosen or `covered` one."""
    reach = _REACH * np.sqrt(2 * points.var(axis=0).sum()) + 1e-9
    likeness = np.exp(distances(points, points) / -reach)
    best = np.exp(distances(points, covered) / -reach).max(axis=1, initial=0)
    gains, chosen = (likeness - best[:, None]).clip(0).sum(axis=0, dtype=float), list[int]()
    while len(chosen) < count and np.isfinite(gains[pick := int(gains.argmax())]):
        chosen.append(pick)
        nearer = np.flatnonzero(likeness[pick] > best)
        old, best[nearer] = best[nearer, None], likeness[pick, nearer]
        gains -= (likeness[nearer].clip(old, best[nearer, None]) - old).sum(axis=0)
        gains[excludes[pick]] = -np.inf
    return np.array(chosen, int)
