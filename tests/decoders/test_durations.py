import numpy as np
import pytest
from scipy.special import softmax

from lara_jax import metrics
from lara_jax.decoders.calibration import confidences, fit_calibration
from lara_jax.decoders.durations import Segmenting, crossings, fit_durations
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.tuning import merit
from lara_jax.windows import Borders


def labelled(classes):
    zeros = np.zeros(len(classes), int)
    return Sequences({}, classes, zeros - 1, np.arange(len(classes)) == 0, zeros, zeros)


def decoded(durations, posteriors):
    prior = np.full(posteriors.shape[1], 1 / posteriors.shape[1])
    return durations.path(posteriors, np.arange(len(posteriors)) == 0, prior, Segmenting())


# Class 1 is a flick between two long activities, and class 3 has no labels.
CYCLE = np.repeat([0, 1, 2], [40, 2, 300])
DURATIONS = fit_durations(labelled(np.tile(CYCLE, 12)), 4)


def test_a_flicker_goes_and_an_equally_short_activity_stays():
    seen = np.tile(CYCLE, 2)
    seen[10:12], seen[100:102] = 2, 0
    np.testing.assert_array_equal(
        decoded(DURATIONS, 0.02 + 0.92 * np.eye(4)[seen]), np.tile(CYCLE, 2)
    )


def test_clear_evidence_beats_the_usual_order_and_lengths():
    seen = np.repeat([2, 1, 3, 0, 2], [30, 50, 20, 500, 30])
    np.testing.assert_array_equal(decoded(DURATIONS, np.eye(4)[seen]), seen)


def test_a_border_lies_between_windows_where_the_odds_are_even():
    centres = 10 * np.arange(6) + 4.5
    posteriors = softmax(np.column_stack([0 * centres, (centres - 26.5) / 8]), 1)
    borders = Borders(centres[1:] - 5, np.full(5, 10.0))
    firsts = borders.first_rows(crossings(posteriors, posteriors.argmax(1)))
    assert firsts.tolist() == [0, 10, 20, 27, 40, 50]


def test_merit_prefers_whole_segments_at_equal_accuracy():
    truth = np.tile(CYCLE, 2)
    late, flickering = np.roll(truth, 1), np.where(np.arange(684) % 120 == 60, 1, truth)
    assert (late == truth).sum() == (flickering == truth).sum()
    assert merit(labelled(truth), late) > merit(labelled(truth), flickering)


@pytest.mark.parametrize(("sharpness", "mislabelled"), [(3.0, 0.0), (0.6, 0.0), (2.0, 0.1)])
def test_calibration_finds_the_true_probabilities(sharpness, mislabelled):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (20_000, 5))
    chances = (1 - mislabelled) * softmax(logits, 1) + mislabelled / 5
    truth = (rng.random((20_000, 1)) > chances.cumsum(1)).sum(1)
    claimed, classes = softmax(sharpness * logits, 1), logits.argmax(1)
    calibration = fit_calibration(claimed, classes, truth, truth >= 0)
    assert np.abs(calibration(claimed, classes) - chances).max(1).mean() < 0.02


def test_a_path_that_knows_better_than_its_windows_is_trusted():
    truth, rng = np.tile(CYCLE, 9), np.random.default_rng(0)
    posteriors = softmax(2 * np.eye(3)[truth] + rng.normal(0, 2, (len(truth), 3)), 1)
    starts = np.arange(len(truth)) == 0
    calibrated = fit_calibration(posteriors, truth, truth, starts)(posteriors, truth)
    np.testing.assert_allclose(calibrated.sum(1), 1)
    assert confidences(posteriors, truth, starts).mean() < 0.7
    assert 0.75 < confidences(calibrated, truth, starts).mean() < 1


def test_the_calibration_error_weighs_each_bins_gap():
    confidences, right = np.array([0.95, 0.99, 0.6, 0.6, 1.0]), np.array([1, 0, 1, 0, 1], bool)
    error = metrics.calibration_error(confidences, right, np.array([3, 1, 3, 2, 1]))
    assert error == pytest.approx(abs(4 - (2.85 + 0.99 + 1)) / 10)
