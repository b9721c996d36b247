import jax
import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier

from lara_jax import kernels
from tests.support import as_on_an_accelerator

pytestmark = pytest.mark.usefixtures("strict")


def blobs(windows, seed=0, size=4):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=windows)
    return rng.normal(labels[:, None], 1 + labels[:, None] / 2, (windows, size)).astype("f"), labels


@pytest.mark.parametrize("size", [4, 25])
def test_qda_equals_scikit_learn(size):
    features, labels = blobs(9001, size=size)
    peer = QuadraticDiscriminantAnalysis().fit(features.astype(float), labels)
    ours = kernels.qda_log_probs(kernels.qda_fit(features, labels, 3, ridge=0.0), features)
    np.testing.assert_allclose(np.exp(ours), peer.predict_proba(features), atol=3e-3)


def test_shrinkage_equals_its_formula():
    features, labels = blobs(60)
    scatters = [np.cov(features[labels == c].T, bias=True) * (labels == c).sum() for c in range(3)]
    covariance = (scatters[1] + 10 * sum(scatters) / 60) / (
        (labels == 1).sum() + 10
    ) + 0.1 * np.eye(4)
    expected = multivariate_normal(features[labels == 1].mean(0), covariance).logpdf(features)
    fitted = kernels.gaussian_fit(features, labels, 3, shrinkage=10.0, ridge=0.1)
    np.testing.assert_allclose(
        kernels.gaussian_log_likelihoods(fitted, features)[:, 1], expected, rtol=1e-4
    )


def test_each_step_has_its_prior_and_unknown_steps_have_none():
    features, labels = blobs(300)
    steps = (labels == 0).astype(int) * (np.arange(300) % 2)
    model = kernels.qda_fit(features, labels, 3, steps, num_steps=3)
    prior = np.log(np.bincount(labels[steps == 0]))
    expected = log_softmax(
        np.asarray(kernels.gaussian_log_likelihoods(model.gaussians, features)) + prior, 1
    )
    np.testing.assert_allclose(
        kernels.qda_log_probs(model, features, 0 * steps), expected, atol=1e-3
    )
    for step in (-1, 2, 3, 7):
        np.testing.assert_allclose(
            kernels.qda_log_probs(model, features, 0 * steps + step),
            kernels.qda_log_probs(model, features),
            atol=1e-6,
        )


@pytest.mark.parametrize("windows", [1, 5, 200])
@pytest.mark.parametrize("scale", [1, 1000])
def test_degenerate_data_gives_finite_scores(windows, scale):
    features = np.random.default_rng(0).random((windows, 19)).astype("f")
    features[:, 0], features[:, 1] = 1, 1 - features[:, 2]
    model = kernels.qda_fit(features * scale, np.arange(windows) % 2, 3)
    assert np.isfinite(kernels.qda_log_probs(model, features[::-1] + 1)).all()
    assert np.isfinite(jax.grad(lambda x: kernels.qda_log_probs(model, x)[0])(features[0])).all()


def test_forest_equals_scikit_learn_even_at_thresholds():
    features, labels = blobs(400)
    peer = RandomForestClassifier(20, random_state=0).fit(features, labels * 2)
    thresholds = peer.estimators_[0].tree_.threshold.astype("f")
    queries = np.concatenate([blobs(9000, seed=1)[0], np.repeat(thresholds[:, None], 4, 1)])
    forest = kernels.forest_from_sklearn(peer, 5)
    ours = np.exp(kernels.forest_log_probs(forest, queries))
    np.testing.assert_allclose(ours[:, ::2], peer.predict_proba(queries), atol=1e-6)
    assert not ours[:, 1::2].any()
    all_at_once = jax.jit(as_on_an_accelerator(kernels.forest_log_probs.__wrapped__))
    np.testing.assert_allclose(np.exp(all_at_once(forest, queries)), ours, atol=1e-6)
    np.testing.assert_allclose(
        np.exp(jax.vmap(kernels.forest_log_probs, (None, 0))(forest, queries[:5])), ours[:5]
    )
