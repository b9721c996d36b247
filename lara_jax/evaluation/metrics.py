"""Scores from confusion matrices, and the action-segmentation literature's scores of segments."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

OVERLAPS = (10, 25, 50)

Confusion = Int[np.ndarray, "truth predicted"]
Labels = Int[np.ndarray, " n"]


def confusion(
    truth: Labels, predicted: Labels, classes: int, counts: Labels | None = None
) -> Confusion:
    """Rows are the truth. A negative truth is left out; `counts` weighs each pair."""
    kept = truth >= 0
    cells = truth[kept].astype(np.int64) * classes + predicted[kept]
    totals = np.bincount(cells, None if counts is None else counts[kept], minlength=classes**2)
    return totals.reshape(classes, classes).astype(np.int64)


def class_scores(matrix: Confusion) -> dict[str, Float[np.ndarray, " classes"]]:
    """Precision, recall and F1 are 0 where they are undefined."""
    hits, support, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    return {
        "precision": hits / predicted.clip(1),
        "recall": hits / support.clip(1),
        "f1": 2 * hits / (support + predicted).clip(1),
        "support": support,
    }


def overall_scores(matrix: Confusion) -> dict[str, float]:
    """Macro F1 is over the classes that occur in the truth or the prediction."""
    scores, total = class_scores(matrix), max(matrix.sum(), 1)
    occurring = matrix.sum(axis=0) + matrix.sum(axis=1) > 0
    return {
        "accuracy": float(np.trace(matrix) / total),
        "weighted_f1": float(scores["f1"] @ scores["support"] / total),
        "macro_f1": float(scores["f1"].sum() / max(occurring.sum(), 1)),
    }


def segment_scores(recordings: Iterable[tuple[Labels, Labels]]) -> dict[str, float]:
    """F1 at each of `OVERLAPS` over all segments, and the mean edit score of the recordings.

    Takes the truth and the prediction for each frame. Unlabelled frames are cut out of both.
    """
    hits, segments, edits = np.zeros(len(OVERLAPS)), 0, []
    for truth, predicted in recordings:
        if (truth >= 0).any():
            true, found = runs(truth[truth >= 0]), runs(predicted[truth >= 0])
            overlaps = _best_overlaps(true, found)
            hits += [(overlaps >= percent / 100).sum() for percent in OVERLAPS]
            segments += len(true[0]) + len(found[0])
            edits.append(1 - _edit_distance(true[2], found[2]) / max(len(true[0]), len(found[0])))
    f1 = {
        f"f1_at_{percent}": float(2 * n / max(segments, 1))
        for percent, n in zip(OVERLAPS, hits, strict=True)
    }
    return f1 | {"edit": float(np.mean(edits or [0]))}


def runs(values: np.ndarray) -> tuple[Labels, Labels, np.ndarray]:
    """The starts, ends and values of the runs of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.append(starts[1:], len(values)), values[starts]


def information(counts: Int[np.ndarray, "steps classes"]) -> dict[str, Any]:
    """The classes' entropy, what is left of it given the step, and the difference, in bits."""

    def entropy(frequencies: np.ndarray) -> float:
        shares = frequencies[frequencies > 0] / frequencies.sum()
        return float(-shares @ np.log2(shares))

    classes, given = entropy(counts.sum(axis=0)), entropy(counts) - entropy(counts.sum(axis=1))
    return {
        "class_entropy": classes,
        "class_entropy_given_step": given,
        "mutual_information": classes - given,
    }


def _best_overlaps(true: tuple[np.ndarray, ...], found: tuple[np.ndarray, ...]) -> np.ndarray:
    """For each true segment, the best intersection over union of the found ones that prefer it."""
    cuts = np.union1d(true[0], found[0])
    in_true, in_found = (
        np.searchsorted(starts, cuts, "right") - 1 for starts in (true[0], found[0])
    )
    shared = np.diff(cuts, append=true[1][-1])
    union = (true[1] - true[0])[in_true] + (found[1] - found[0])[in_found] - shared
    overlap = np.where(true[2][in_true] == found[2][in_found], shared / union, 0)
    order = np.lexsort((-overlap, in_found))
    preferred = order[runs(in_found[order])[0]]
    best = np.zeros(len(true[0]))
    np.maximum.at(best, in_true[preferred], overlap[preferred])
    return best


def _edit_distance(first: Labels, second: Labels) -> int:
    steps = np.arange(len(second) + 1)
    row = steps
    for count, label in enumerate(first, start=1):
        row = np.append(count, np.minimum(row[1:] + 1, row[:-1] + (second != label)))
        row = np.minimum.accumulate(row - steps) + steps  # Insertions, all at once.
    return int(row[-1])
