"""A decoder's mistakes on validation windows, from which a study takes its intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from lara_jax import metrics
from lara_jax.decoders.sequences import Sequences


class Record(NamedTuple):
    """Attributes:
    confusion: windows by true and by decoded class.
    true, found, matched: each class's segments: in the labels, decoded, and in both.
    """

    confusion: Sequence[Sequence[int]]
    true: Sequence[int]
    found: Sequence[int]
    matched: Sequence[int]


def keep_record(truth: Sequences, decoded: Int[np.ndarray, " windows"], classes: int) -> Record:
    labelled, chains = truth.classes >= 0, np.cumsum(truth.starts) * classes
    true, found = (metrics.runs((chains + row)[labelled]) for row in (truth.classes, decoded))
    matched = true[2][metrics.best_overlaps(true, found) > 0]
    counts = (np.bincount(own % classes, minlength=classes) for own in (true[2], found[2], matched))
    confusion = metrics.confusion(truth.classes, decoded, classes)
    return Record(confusion.tolist(), *(row.tolist() for row in counts))
