import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from lara_jax import metrics

TABLE_11 = """311 1807 211 134 7446 86 0; 42 3776 461 35 918 15 0; 1 928 9005 4 2684 1 0;
    0 92 152 4188 2389 1 0; 72 1681 1233 1717 36587 572 0; 0 51 2 12 1437 2826 0;
    0 2 6 1245 178 0 0"""
TABLE_12 = """2421 1492 506 268 4668 219 421; 633 3179 691 47 649 41 7; 44 298 11630 20 629 2 0;
    71 44 32 5395 1218 20 42; 1085 825 2403 1919 34719 832 79; 73 15 16 9 982 3230 3;
    7 0 0 143 3 0 1278"""


@pytest.mark.parametrize(
    ("table", "accuracy", "f1"), [(TABLE_11, 68.88, 64.43), (TABLE_12, 75.15, 73.62)]
)
def test_the_2020_papers_tables(table, accuracy, f1):
    scores = metrics.overall_scores(np.array([row.split() for row in table.split(";")], int))
    assert (round(100 * scores.accuracy, 2), round(100 * scores.weighted_f1, 2)) == (
        accuracy,
        f1,
    )


@given(st.integers(0, 2**16))
def test_scores_equal_scikit_learn(seed):
    truth, predicted = np.random.default_rng(seed).integers([[-1], [0]], 6, (2, 25))
    matrix = metrics.confusion(truth, predicted, 7)
    pairs, scores = (truth[truth >= 0], predicted[truth >= 0]), metrics.overall_scores(matrix)
    for average in ("weighted", "macro"):
        assert getattr(scores, f"{average}_f1") == pytest.approx(
            reference.f1_score(*pairs, labels=np.unique(pairs[0]), average=average)
        )
    expected = reference.precision_recall_fscore_support(
        *pairs, labels=range(7), average=None, zero_division=0
    )
    np.testing.assert_allclose(metrics.class_scores(matrix), expected)
    assert metrics.information(matrix)[-1] == pytest.approx(
        reference.mutual_info_score(*pairs) / np.log(2)
    )


@given(st.integers(0, 2**16))
def test_segment_scores_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = (
        np.repeat(rng.integers(3, size=60), rng.integers(1, 6, 60))[:60] for _ in range(2)
    )
    true, found = (
        [(label, set(frames)) for label, frames in itertools.groupby(range(60), row.__getitem__)]
        for row in (truth, predicted)
    )
    *scores, edit = metrics.segment_scores([(truth, predicted)])
    for percent, score in zip(metrics.OVERLAPS, scores, strict=True):
        matched = set()
        for label, frames in found:
            overlaps = [
                (label == other) * len(frames & them) / len(frames | them) for other, them in true
            ]
            matched |= {np.argmax(overlaps)} if max(overlaps) >= percent / 100 else set()
        assert score == pytest.approx(2 * len(matched) / (len(true) + len(found)))
    table = np.add.outer(range(len(true) + 1), range(len(found) + 1))
    for (i, (a, _)), (j, (b, _)) in itertools.product(enumerate(true), enumerate(found)):
        table[i + 1, j + 1] = min(table[i, j] + (a != b), table[i, j + 1] + 1, table[i + 1, j] + 1)
    assert edit == pytest.approx(1 - table[-1, -1] / max(len(true), len(found)))


def test_stray_windows_in_a_class_that_the_truth_lacks_hardly_move_macro_f1():
    matrix = np.array([[398, 0, 0, 2], [0, 400, 0, 0], [0, 0, 400, 0], [0, 0, 0, 0]])
    assert metrics.overall_scores(matrix).macro_f1 > 0.99
