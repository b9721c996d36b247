import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

from lara_jax import kernels
from tests.support import as_on_an_accelerator

pytestmark = pytest.mark.usefixtures("strict")
SEQUENCE_KERNELS = (kernels.hmm_filter, kernels.hmm_smoother, kernels.hmm_viterbi)
STAY = np.float32([[0, -np.inf], [-np.inf, 0]])


def random_hmm(seed, windows=5):
    rng = np.random.default_rng(seed)
    transitions = np.where(
        rng.random((2, 3, 3)) < 0.8 + np.eye(3), rng.normal(size=(2, 3, 3)), -np.inf
    )
    parts = (
        log_softmax(rng.normal(size=3)),
        log_softmax(transitions, -1),
        rng.normal(0, 3, (windows, 3)),
    )
    return *(part.astype("f") for part in parts), rng.integers(2, size=windows)


def all_paths(initial, transitions, likelihoods, steps):
    paths = np.array(list(itertools.product(range(3), repeat=len(steps))))
    moves = transitions.astype(float)[steps[1:], paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, initial[paths[:, 0]] + moves + likelihoods.astype(float)[
        range(len(steps)), paths
    ].sum(1)


def marginals(paths, scores):
    return np.einsum("p,ptc->tc", np.exp(scores - logsumexp(scores)), np.eye(3)[paths])


@given(st.integers(0, 2**16))
def test_kernels_equal_enumeration_of_paths(seed):
    initial, transitions, likelihoods, steps = model = random_hmm(seed)
    paths, scores = all_paths(*model)
    filtered, smoothed, best = (kernel(*model) for kernel in SEQUENCE_KERNELS)
    so_far = [
        marginals(*all_paths(initial, transitions, likelihoods[:t], steps[:t]))[-1]
        for t in range(1, 6)
    ]
    np.testing.assert_allclose(np.exp(filtered.log_probs), so_far, atol=1e-5)
    np.testing.assert_allclose(np.exp(smoothed.log_probs), marginals(paths, scores), atol=1e-5)
    np.testing.assert_allclose(
        [filtered.log_likelihood, smoothed.log_likelihood], logsumexp(scores), atol=1e-4
    )
    np.testing.assert_array_equal(best.path, paths[scores.argmax()])
    np.testing.assert_allclose(best.log_score, scores.max(), atol=1e-4)


def test_gaussian_hmm_equals_hmmlearn():
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.integers(4, size=60), 10)
    features = rng.normal(labels[:, None], 1.5, (600, 3)).astype("f")
    chain, gaussians = (
        kernels.hmm_fit(labels, 4),
        kernels.gaussian_fit(features, labels, 4, ridge=0.0),
    )
    peer = GaussianHMM(4, "full")
    peer.startprob_, peer.transmat_ = (np.exp(log_softmax(np.float64(part), -1)) for part in chain)
    peer.means_ = np.array([features[labels == c].mean(0) for c in range(4)], float)
    peer.covars_ = np.array([np.cov(features[labels == c].T, bias=True) for c in range(4)])
    likelihoods = kernels.gaussian_log_likelihoods(gaussians, features)
    np.testing.assert_array_equal(
        kernels.hmm_viterbi(*chain, likelihoods).path, peer.predict(features)
    )
    smoothed = kernels.hmm_smoother(*chain, likelihoods)
    np.testing.assert_allclose(np.exp(smoothed.log_probs), peer.predict_proba(features), atol=1e-4)
    np.testing.assert_allclose(smoothed.log_likelihood, peer.score(features), rtol=1e-5)


def test_a_state_that_fell_far_behind_can_win():
    posterior = kernels.hmm_filter(
        np.log(np.float32([0.5, 0.5])), STAY, np.float32([[0, -200], [-300, 0]])
    )
    np.testing.assert_allclose(posterior.log_probs[1], [-100, 0], atol=1e-4)


@pytest.mark.parametrize("states", [3, 25])
@pytest.mark.parametrize("least", [-29, -120])
def test_rare_transitions_and_strong_evidence_lose_nothing(states, least):
    rng = np.random.default_rng(0)
    initial, likelihoods = np.zeros(states, "f"), rng.normal(0, 60, (20, states)).astype("f")
    batch = np.float32([rng.uniform(low, 0, (states, states)) for low in (-1, least)])
    likelihoods[5, 0] = -np.inf
    found = jax.vmap(kernels.hmm_filter, (None, 0, None))(initial, batch, likelihoods)
    for transitions, log_probs, score in zip(np.float64(batch), *found, strict=True):
        joints = [np.float64(likelihoods[0])]
        for row in likelihoods[1:]:
            joints.append(logsumexp(joints[-1][:, None] + transitions, 0) + row)
        np.testing.assert_allclose(log_probs, log_softmax(joints, 1), atol=1e-3)
        np.testing.assert_allclose(score, logsumexp(joints[-1]), rtol=1e-5)


@pytest.mark.parametrize("score", [-200, -np.inf])
def test_evidence_against_the_only_path(score):
    model = (STAY[0], STAY, np.float32([[0, 0], [score, 0]]))
    for kernel in SEQUENCE_KERNELS[:2]:
        posterior = np.exp(kernel(*model).log_probs)
        np.testing.assert_allclose(posterior.sum(1), 1)
        assert np.isinf(score) or posterior.tolist() == [[1, 0], [1, 0]]
    assert [kernel(*model)[1] for kernel in SEQUENCE_KERNELS] == [score] * 3


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_step_chooses_the_matrix_into_its_window(length):
    steps, flat = np.array([0, 1, 0])[:length], np.zeros((length, 2), "f")
    path = kernels.hmm_viterbi(STAY[0], np.stack([STAY, STAY[::-1]]), flat, steps).path
    assert path.tolist() == [0, 1, 1][:length]


@pytest.mark.parametrize("unknown", [-1, 2])
def test_a_step_out_of_range_is_not_clamped(unknown):
    tables, flat = np.stack([STAY, STAY[::-1]]), np.zeros((2, 2), "f")
    posterior = kernels.hmm_filter(STAY[0], tables, flat, np.array([0, unknown]))
    np.testing.assert_allclose(np.exp(posterior.log_probs[1]), [0.5, 0.5], rtol=1e-6)


@pytest.mark.parametrize("kernel", SEQUENCE_KERNELS)
def test_masked_equals_sliced(kernel):
    initial, transitions, likelihoods, steps = random_hmm(3)
    masks = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 1, 0, 1, 0]], bool)
    padded = np.where(masks[..., None], likelihoods, np.float32(np.nan))
    values, scores = jax.vmap(kernel, (None, None, 0, None, 0))(
        initial, transitions, padded, steps, masks
    )
    for row, mask in enumerate(masks):
        alone = kernel(initial, transitions, likelihoods[mask], steps[mask])
        np.testing.assert_allclose(np.asarray(values)[row, mask], alone[0], atol=1e-5)
        np.testing.assert_allclose(scores[row], alone[1], atol=1e-5)


def test_the_filter_is_causal_and_equals_its_steps():
    initial, transitions, likelihoods, steps = random_hmm(4, windows=10)
    whole = kernels.hmm_filter(initial, transitions, likelihoods, steps).log_probs
    changed = np.concatenate([likelihoods[:7], -likelihoods[7:]])
    np.testing.assert_array_equal(
        kernels.hmm_filter(initial, transitions, changed, steps).log_probs[:7], whole[:7]
    )
    belief, identity = initial, np.where(np.eye(3), 0, -np.inf).astype("f")
    for t in range(10):
        belief = kernels.hmm_filter_step(
            belief, transitions[steps[t]] if t else identity, likelihoods[t]
        ).log_probs
        np.testing.assert_allclose(belief, whole[t], atol=1e-5)


@pytest.mark.parametrize("least", [-np.inf, -9])
def test_the_gradient_of_the_likelihood_is_the_posterior(least):
    initial, transitions, *rest = random_hmm(5)
    model = (initial, transitions.clip(least), *rest)
    gradient = jax.grad(lambda x: kernels.hmm_filter(*model[:2], x, model[3]).log_likelihood)(
        model[2]
    )
    np.testing.assert_allclose(gradient, marginals(*all_paths(*model)), atol=1e-5)


def test_fit_counts_and_leaves_no_row_undefined():
    chain = kernels.hmm_fit(
        np.array([0, 0, 1, -1, 0]), 3, np.array([0, 0, 0, 0, 0]), num_steps=2, smoothing=0.0
    )
    np.testing.assert_allclose(np.exp(chain.log_initial), [0.75, 0.25, 0], rtol=1e-6)
    np.testing.assert_allclose(
        np.exp(chain.log_transitions), [[[0.5, 0.5, 0], [1 / 3] * 3, [1 / 3] * 3]] * 2, rtol=1e-6
    )
    smoothed = kernels.hmm_fit(np.array([0, 0, 1]), 3, np.array([0, 0, 0]), num_steps=2)
    assert all(
        np.isfinite(part).all() and np.allclose(np.exp(part).sum(-1), 1) for part in smoothed
    )


@pytest.mark.parametrize(("windows", "states"), [(1, 3), (17, 3), (700, 3), (100, 9)])
@pytest.mark.parametrize("kernel", SEQUENCE_KERNELS)
def test_an_accelerators_chunks_equal_one_window_after_another(kernel, windows, states):
    rng = np.random.default_rng(windows)
    transitions = rng.normal(0, 3, (2, states, states)).astype("f")
    transitions[0][np.tril_indices(states, -1)] = -np.inf
    likelihoods = rng.normal(0, 5, (windows, states)).astype("f")
    likelihoods[::7, 0] = -np.inf
    steps, mask = (rng.random(windows) < 0.01).astype("i"), rng.random(windows) < 0.8
    mask[-1] = True

    def run(likelihoods):
        model = jax.device_put((transitions[1, 0], transitions, likelihoods, steps, mask))
        values, score = kernel.__wrapped__(*model)
        return score, values

    serial, chunked = (
        jax.jit(where(jax.value_and_grad(run, has_aux=True)))(likelihoods)
        for where in (lambda same: same, as_on_an_accelerator)
    )
    np.testing.assert_allclose(chunked[0][0], serial[0][0], rtol=1e-5)
    np.testing.assert_allclose(np.exp(chunked[0][1])[mask], np.exp(serial[0][1])[mask], atol=1e-4)
    np.testing.assert_allclose(chunked[1], serial[1], atol=1e-4)


@pytest.mark.parametrize("kernel", SEQUENCE_KERNELS[:2])
def test_probabilities_give_what_logarithms_do(kernel):
    rng = np.random.default_rng(0)
    initial, transitions = (rng.uniform(-29, 0, s).astype("f") for s in (4, (2, 4, 4)))
    likelihoods, steps = rng.normal(0, 40, (60, 4)).astype("f"), rng.integers(-1, 2, 60)
    likelihoods[::7, 0], mask = -np.inf, np.pad(rng.random(54) < 0.8, 3)

    def run(likelihoods, shift):
        log_probs, score = kernel(initial + shift, transitions, likelihoods, steps, mask)
        return score - shift + jnp.exp(log_probs[mask, 1]).sum(), log_probs[mask]

    # A start that is not normalised takes the plain path.
    both = jax.jit(jax.value_and_grad(run, has_aux=True))
    fast, plain = (both(likelihoods, shift) for shift in (0.0, 40.0))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), fast, plain)


@pytest.mark.parametrize("score", [-np.inf, np.nan])
@pytest.mark.parametrize("kernel", SEQUENCE_KERNELS)
def test_a_window_without_a_state_or_with_nan_shows_in_the_score(kernel, score):
    likelihoods = np.float32([[0, 0], [score, -np.inf], [0, 0]])
    found = kernel(np.zeros(2, "f"), np.zeros((2, 2), "f"), likelihoods)[1]
    np.testing.assert_equal(float(found), score)
