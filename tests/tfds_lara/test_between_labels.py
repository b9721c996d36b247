import dataclasses

import numpy as np
import pytest

from tests.wearers import shift
from tfds_lara.between_labels import with_other
from tfds_lara.dataset import Dataset


def read(change, **fields):
    """Of each true class, with the gaps last: the share that is read as `other`."""
    whole = [shift(seed) for seed in range(4)]
    given = [
        dataclasses.replace(one, classes=change(one.classes.copy()), **fields) for one in whole
    ]
    dataset, _, lines = with_other(Dataset.of(given, "train"))
    found = [dataset.read(summary) for summary in dataset.summaries]
    other = np.concatenate([np.array([*r.class_names, ""])[r.classes] == "other" for r in found])
    gaps = np.concatenate([one.classes < 0 for one in whole])
    return other[~gaps].mean(), other[gaps].mean(), "\n".join(lines)


def test_gaps_become_other():
    work, gaps, lines = read(lambda classes: classes)
    assert (work, gaps) == (0, 1)
    assert "20% of the time is read as the class 'other'" in lines


def second_half(classes):
    return np.where(np.arange(len(classes)) < len(classes) / 2, classes, -1)


def test_a_long_blank_is_unchecked_unless_the_user_says_otherwise():
    work, gaps, lines = read(second_half)
    assert (work, gaps) == (0, 0.5)
    assert "unchecked" in lines
    assert read(second_half, between_labels="other")[:2] == (0.5, 1)
    assert read(second_half, between_labels="unchecked")[:2] == (0, 0)


def test_work_that_nobody_labelled_is_not_other():
    rng = np.random.default_rng(0)

    def half(classes):
        segments = np.cumsum(np.diff(classes, prepend=-1) != 0)
        return np.where(rng.random(segments[-1] + 1)[segments] < 0.5, classes, -1)

    work, gaps, lines = read(half)
    assert work < 0.1
    assert gaps > 0.5
    assert "of the known work seems to be labelled" in lines


def test_moments_leave_no_other():
    assert read(lambda classes: np.where(np.arange(len(classes)) % 90, -1, classes))[
        0
    ] == pytest.approx(0, abs=0.02)
