import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lara_jax.decoders.record import Record, keep_record
from lara_jax.decoders.sequences import Sequences
from lara_jax.study import cycles, model_errors, spot_checks
from lara_jax.study.cycles import Timeline

SHARES = np.array([0.5, 0.3, 0.12, 0.06, 0.015, 0.005])


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_exact_interval_is_scipys(hits, misses):
    found = spot_checks.proportion(np.array(hits), np.array(hits + misses))
    expected = stats.binomtest(hits, hits + misses).proportion_ci() if hits + misses else (0, 1)
    assert found[1:] == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("right", [0.97, 0.6, 0.0])
@pytest.mark.parametrize("wrong", [SHARES[::-1], np.eye(6)[4]], ids=["spread", "one class"])
def test_spot_checks_cover_the_truth_however_wrong_the_model_is(right, wrong):
    rng, joint = (
        np.random.default_rng(0),
        SHARES[:, None] * (right * np.eye(6) + (1 - right) * wrong),
    )
    covered, widths = [], []
    for cells in rng.choice(36, (600, 200), p=joint.ravel()):
        answered, guessed = (np.eye(6, dtype=bool)[side] for side in divmod(cells, 6))
        value, low, high = spot_checks.shares(joint.sum(axis=0), guessed, answered)
        assert value.sum() == pytest.approx(1)
        covered.append((low <= SHARES) & (high >= SHARES))
        widths.append(high - low)
    assert np.mean(covered, axis=0).min() >= 0.93
    plain = 2 * 1.96 * np.sqrt(SHARES * (1 - SHARES) / 200)
    assert (np.median(widths, axis=0) < (0.6 if right > 0.9 else 1.5) * plain)[:3].all()


def test_moments_are_even_in_time_and_more_only_add():
    seconds, frames = np.array([10.0, 30.0]), np.array([1000, 60])
    moments = spot_checks.draw_moments(seconds, frames, 4000, seed=1)
    assert moments[:, 0].mean() == pytest.approx(0.75, abs=0.02)
    assert set(moments[moments[:, 0] == 1, 1]) == set(range(60))
    assert (spot_checks.draw_moments(seconds, frames, 9, seed=1) == moments[:9]).all()


def test_a_record_counts_windows_and_segments():
    truth, decoded = np.array([0, 0, 0, 1, 1, -1, 1, 1]), np.array([0, 1, 0, 0, 0, 0, 1, 1])
    zeros = np.zeros(8, int)
    windows = Sequences({}, truth, zeros, np.isin(range(8), [0, 6]), zeros, zeros)
    assert keep_record(windows, decoded, 2) == ([[2, 1], [2, 2]], [1, 2], [2, 2], [1, 1])


def test_intervals_from_a_record_cover_a_study_with_its_mistakes():
    rng, shares = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    mistakes = np.array([[0.95, 0.03, 0.02], [0.2, 0.8, 0], [0.1, 0.2, 0.7]])
    covered = []
    for _ in range(200):
        seen, now = (
            rng.multinomial(n, (shares[:, None] * mistakes).ravel()).reshape(3, 3)
            for n in (150, 400)
        )
        record = Record(seen, seen.sum(axis=1), seen.sum(axis=0), seen.diagonal())
        decoded, true = now.sum(axis=0), now.sum(axis=1)
        found = model_errors.shares(record, decoded[None] / 400, decoded[None], np.eye(3)).times(
            400
        )
        both = (found, model_errors.counts(record, decoded))
        covered.append(np.append(*((one.low <= true) & (true <= one.high) for one in both)))
        assert (found.high - found.low).max() < 0.25 * 400
    assert np.mean(covered, axis=0).min() > 0.9


def found_cycles(spans, marker=None):
    names, lengths = map(np.array, zip(*spans, strict=True))
    line = Timeline(names, np.cumsum(lengths) - lengths, np.cumsum(lengths))
    rounds = cycles.Rounds(cycles.WorkingTime([line]).onsets([line]))
    return rounds.by(marker or rounds.lead)


ROUND = [
    ("fetch", 5.0),
    ("tape", 4),
    ("fill", 9),
    ("tape", 4),
    ("scan", 2),
    ("other", 1),
    ("go", 5),
]


@pytest.mark.parametrize(
    "odd",
    [
        ROUND,
        [*ROUND[:3], ("(unknown)", 300), *ROUND[3:]],
        [("other", 5), *ROUND[1:]],
        [*ROUND[:2], ("fill", 8), ("fetch", 1), *ROUND[3:]],
        [("fetch", 2), ("go", 1), ("fetch", 2), *ROUND[1:]],
    ],
    ids=["plain", "break", "missed", "made up", "flicker"],
)
@pytest.mark.parametrize("marker", [None, "fetch", "tape"])
def test_cycles_survive(odd, marker):
    found = found_cycles([*ROUND * 3, *odd, *ROUND * 3], marker)
    assert (found.begun, len(found.seconds), found.mean[0]) == (7, 6, pytest.approx(30, rel=0.02))


def test_work_in_no_order_has_no_cycles_unless_a_marker_is_named():
    rng = np.random.default_rng(0)
    spans = list(zip(rng.choice(list("abcdef"), 300), rng.uniform(1, 9, 300), strict=True))
    assert found_cycles(spans) is None
    assert found_cycles([("lift", 2.0), ("walk", 8)] * 5, "lift").seconds.tolist() == [10] * 4


def test_what_comes_in_few_cycles_times_none():
    assert found_cycles([*ROUND * 3, ("tidy", 1)] * 4, "tidy") is None


def test_a_wait_in_every_cycle_is_part_of_it():
    waiting = [*ROUND, ("other", 70)]
    found = found_cycles([*waiting * 3, ("other", 600), *waiting * 3])
    assert np.median(found.seconds) == 100
    assert found.seconds.max() == 100


def test_a_burst_of_scans_starts_one_cycle():
    found = cycles.from_scans(np.array([0, 1, 2, 60, 61, 140.0]))
    assert (found.begun, found.seconds.tolist()) == (3, [60, 80])
    assert found.mean[1:] == pytest.approx((0, stats.t.interval(0.95, 1, 70, 10)[1]))
