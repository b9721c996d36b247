"""Scores from confusion matrices, and the action-segmentation literature's scores of segments."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

OVERLAPS = (10, 25, 50)
_BINS = 15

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


class ByClass(NamedTuple):
    """Precision, recall and F1 are 0 where they are undefined."""

    precision: Float[np.ndarray, " classes"]
    recall: Float[np.ndarray, " classes"]
    f1: Float[np.ndarray, " classes"]
    support: Int[np.ndarray, " classes"]


class Overall(NamedTuple):
    """Macro F1 is over the classes that occur in the truth."""

    accuracy: float
    weighted_f1: float
    macro_f1: float


def class_scores(matrix: Confusion) -> ByClass:
    hits, support, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    f1 = 2 * hits / (support + predicted).clip(1)
    return ByClass(hits / predicted.clip(1), hits / support.clip(1), f1, support)


def overall_scores(matrix: Confusion) -> Overall:
    (_, _, f1, support), total = class_scores(matrix), max(matrix.sum(), 1)
    macro = f1.sum() / max(np.count_nonzero(support), 1)
    return Overall(float(np.trace(matrix) / total), float(f1 @ support / total), float(macro))


def segment_scores(recordings: Iterable[tuple[Labels, Labels]]) -> list[float]:
    """F1 at each of `OVERLAPS` over all segments, then the mean edit score of the recordings.

    Takes the truth and the prediction for each frame. Unlabelled frames are cut out of both.
    """
    hits, segments, edits = np.zeros(len(OVERLAPS)), 0, []
    for truth, predicted in recordings:
        if (truth >= 0).any():
            true, found = runs(truth[truth >= 0]), runs(predicted[truth >= 0])
            overlaps = best_overlaps(true, found)
            hits += [(overlaps >= percent / 100).sum() for percent in OVERLAPS]
            segments += len(true[0]) + len(found[0])
            edits.append(1 - _edit_distance(true[2], found[2]) / max(len(true[0]), len(found[0])))
    return [*(2 * hits / max(segments, 1)).tolist(), float(np.mean(edits or [0]))]


def misplaced(matrix: Float[np.ndarray, "truth predicted"] | Confusion) -> float:
    """Half the sum of the absolute errors of the classes' shares."""
    return float(np.abs(matrix.sum(axis=0) - matrix.sum(axis=1)).sum() / 2 / matrix.sum())


def calibration_error(
    confidences: Float[np.ndarray, " n"], right: Bool[np.ndarray, " n"], counts: Labels
) -> float:
    """The expected gap between confidence and accuracy, in 15 bins. `counts` weighs each item."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, (right - confidences) * counts)).sum() / counts.sum())


def runs(values: np.ndarray) -> tuple[Labels, Labels, np.ndarray]:
    """The starts, ends and values of the runs of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.append(starts[1:], len(values)), values[starts]


def information(counts: Int[np.ndarray, "steps classes"]) -> tuple[float, float, float]:
    """The classes' entropy, what is left of it given the step, and the difference, in bits."""

    def entropy(frequencies: np.ndarray) -> float:
        shares = frequencies[frequencies > 0] / frequencies.sum()
        return float(-shares @ np.log2(shares))

    classes, given = entropy(counts.sum(axis=0)), entropy(counts) - entropy(counts.sum(axis=1))
    return classes, given, classes - given


def best_overlaps(true: tuple[np.ndarray, ...], found: tuple[np.ndarray, ...]) -> np.ndarray:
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
    row = places = np.arange(len(second) + 1)
    for count, label in enumerate(first, start=1):
        row = np.append(count, np.minimum(row[1:] + 1, row[:-1] + (second != label)))
        row = np.minimum.accumulate(row - places) + places  # Insertions, all at once.
    return int(row[-1])
