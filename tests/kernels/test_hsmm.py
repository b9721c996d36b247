import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lara_jax import kernels

pytestmark = pytest.mark.usefixtures("strict")


def score(path, transitions, durations, likelihoods, starts):
    total = likelihoods[range(len(path)), path].sum(dtype=float)
    for sequence in np.split(np.array(path), np.flatnonzero(starts[1:]) + 1):
        segments = [(state, len(list(run))) for state, run in itertools.groupby(sequence)]
        total += sum(transitions[a, b] for (a, _), (b, _) in itertools.pairwise(segments))
        for number, (state, length) in enumerate(segments):
            from_here = durations[state, min(length, durations.shape[1]) - 1 :]
            total += from_here.max() if number in (0, len(segments) - 1) else from_here[0]
    return total


@given(st.integers(0, 2**16), st.sampled_from([1, 2, 3, 9]))
def test_the_path_is_the_best_of_all(seed, longest):
    rng = np.random.default_rng(seed)
    transitions = np.where(rng.random((3, 3)) < 0.8, rng.normal(size=(3, 3)), -np.inf)
    model = (transitions, rng.normal(0, 2, (3, longest)), rng.normal(size=(6, 3)))
    model = (*(part.astype("f") for part in model), rng.random(6) < 0.15)
    expected = max(score(path, *model) for path in itertools.product(range(3), repeat=6))
    best = kernels.hsmm_viterbi(*model)
    assert float(best.log_score) == pytest.approx(expected, abs=1e-4)
    assert score(best.path.tolist(), *model) == pytest.approx(expected, abs=1e-4)


def best_score(transitions, durations, likelihoods):
    """Of one sequence, by trying every start for every end."""
    moves = np.where(np.eye(len(transitions)), -np.inf, transitions)
    entering = [np.zeros(len(moves))]
    for end in range(1, len(likelihoods) + 1):
        ended = np.full(len(moves), -np.inf)
        for start in range(end):
            from_here = durations[:, min(end - start, durations.shape[1]) - 1 :]
            cut = start == 0 or end == len(likelihoods)
            length = from_here.max(1) if cut else from_here[:, 0]
            ended = np.maximum(ended, entering[start] + likelihoods[start:end].sum(0) + length)
        entering.append((ended[:, None] + moves).max(0))
    return ended.max()


@pytest.mark.parametrize(("states", "longest"), [(3, 5), (4, 40), (26, 16)])
def test_long_segments_and_several_sequences_get_the_best_score(states, longest):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = np.cumsum(rng.random(150) < rng.choice([0.02, 0.3])) % states
        likelihoods = rng.normal(0, 0.7, (150, states)) + np.eye(states)[truth]
        likelihoods[(rng.random(likelihoods.shape) < 0.02) & (likelihoods < 0)] = -np.inf
        tables = (rng.normal(-3, 1, (states, states)), rng.normal(-2, 2, (states, longest)))
        starts = rng.random(150) < 0.02 * (seed % 3)
        sequences = np.split(likelihoods, np.flatnonzero(starts[1:]) + 1)
        expected = sum(best_score(*tables, one) for one in sequences)
        best = kernels.hsmm_viterbi(*map(np.float32, (*tables, likelihoods)), starts)
        found = score(best.path.tolist(), *tables, likelihoods, starts)
        assert [found, float(best.log_score)] == pytest.approx([expected] * 2, abs=1e-3)


def test_the_gradient_of_the_score_is_the_path():
    likelihoods = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
    best = functools.partial(kernels.hsmm_viterbi, *np.zeros((2, 3, 3), "f"))
    gradient = jax.grad(lambda x: best(x).log_score)(likelihoods)
    np.testing.assert_array_equal(gradient, np.eye(3)[best(likelihoods).path])


def test_geometric_durations_give_the_markov_path_on_long_input():
    likelihoods = np.random.default_rng(0).normal(0, 2, (2, 5000, 4)).astype("f") - 50
    moves = np.where(np.eye(4), 0, -3).astype("f")
    ours = jax.vmap(lambda x: kernels.hsmm_viterbi(moves, np.zeros((4, 5), "f"), x).path)
    markov = jax.vmap(lambda x: kernels.hmm_viterbi(np.zeros(4, "f"), moves, x).path)
    np.testing.assert_array_equal(ours(likelihoods), markov(likelihoods))


def test_a_window_that_no_state_explains_makes_the_score_minus_infinity():
    likelihoods = np.float32([[0, 0], [-np.inf, -np.inf], [0, 0]])
    zeros = np.zeros((2, 2), "f")
    assert kernels.hsmm_viterbi(zeros, zeros, likelihoods).log_score == -np.inf
