import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from lara_jax import kernels

pytestmark = pytest.mark.usefixtures("strict")
ALL_CODES = np.array(list(itertools.product((0, 1), repeat=5)), np.int32)


def enumerated(logits, codes):
    chances = expit(logits.astype(float))[..., None, :]
    return np.where(codes, chances, 1 - chances).prod(-1)


@given(st.integers(0, 2**16))
def test_gdap_and_dap_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    logits, classes = rng.normal(0, 4, (2, 3, 5)).astype("f"), rng.integers(3, size=32)
    each = enumerated(logits, ALL_CODES)
    np.testing.assert_allclose(np.exp(kernels.dap_log_scores(logits, ALL_CODES)), each, rtol=1e-4)
    scores = kernels.gdap_log_scores(logits, ALL_CODES, classes, 4)
    np.testing.assert_allclose(np.exp(scores), each @ np.eye(4)[classes], rtol=1e-4)


def test_all_vectors_of_19_attributes_in_bounded_memory():
    codes = (np.arange(2**19)[:, None] >> np.arange(19) & 1).astype(np.int8)
    logits, classes = (
        np.random.default_rng(0).normal(0, 3, (4, 19)).astype("f"),
        codes[:, 0].astype("i"),
    )
    scores = kernels.gdap_log_scores(logits, codes, classes, 2)
    np.testing.assert_allclose(np.exp(scores[:, 1]), expit(logits[:, 0]), rtol=1e-3)
    many = np.zeros((20_000, 19), "f")
    compiled = kernels.gdap_log_scores.lower(many, codes, classes, 2).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**27


def test_uneven_blocks_of_windows_and_codes():
    rng = np.random.default_rng(1)
    logits, codes = rng.normal(0, 2, (1027, 6)).astype("f"), rng.integers(2, size=(1025, 6))
    classes = rng.integers(3, size=1025)
    expected = enumerated(logits, codes) @ np.eye(3)[classes]
    np.testing.assert_allclose(
        np.exp(kernels.gdap_log_scores(logits, codes, classes, 3)), expected, rtol=1e-4
    )


def test_a_shared_vector_splits_its_mass():
    codes, shares = np.array([[1], [1], [0]]), np.log([0.5, 0.5, 1], dtype="f")
    scores = kernels.gdap_log_scores(np.zeros(1, "f"), codes, np.array([0, 1, 1]), 2, shares)
    np.testing.assert_allclose(np.exp(scores), [0.25, 0.75], rtol=1e-6)


def test_extreme_logits():
    codes, classes = np.array([[1, 0], [0, 1]]), np.array([0, 1])
    score = jax.jit(lambda logits: kernels.gdap_log_scores(logits, codes, classes, 3))
    np.testing.assert_allclose(score(np.float32([100, -100])), [0, -200, -np.inf], atol=1e-6)
    np.testing.assert_array_equal(score(np.float32([np.inf, -np.inf])), [0, -np.inf, -np.inf])
    np.testing.assert_allclose(jax.grad(lambda x: score(x)[1])(np.float32([100, -100])), [-1, 1])


@given(st.integers(0, 2**16))
def test_nearest_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    chances, classes = rng.random((20, 5)).astype("f"), rng.integers(4, size=32)
    nearest = pairwise_distances_argmin(normalize(chances.astype(float)), normalize(ALL_CODES))
    np.testing.assert_array_equal(
        kernels.nearest_class(chances, ALL_CODES, classes, 4), classes[nearest]
    )


def test_nearest_gives_a_zero_vector_the_lowest_class_that_has_a_code():
    arguments = (np.zeros(5, "f"), ALL_CODES[1:4], np.array([2, 1, 2]), 3)
    np.testing.assert_array_equal(kernels.nearest_distances(*arguments), [np.inf, 1, 1])
    assert kernels.nearest_class(*arguments) == 1
