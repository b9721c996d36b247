"""The kernels beside scikit-learn, hmmlearn and dynamax, with 19 attributes and 7 classes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from dynamax.hidden_markov_model import inference as dynamax
from hmmlearn.hmm import GaussianHMM
from scipy.special import expit
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from benchmarks.timing import Row, compare, peak_gib
from lara_jax import kernels

SIZES = {"many": (90, 953), "long": (1, 1_000_000)}


def labelled_logits(windows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    labels = np.repeat(rng.integers(7, size=windows // 20 + 1), 20)[:windows]
    means = np.random.default_rng(0).normal(0, 1, (7, 19))
    return (means[labels] + rng.normal(0, 1.5, (windows, 19))).astype(np.float32), labels


def run(name: str) -> list[Row]:
    sequences, length = SIZES[name]
    fit_logits, labels = labelled_logits(10_000, 1)
    logits, _ = labelled_logits(sequences * length, 2)
    fit_features, flat = expit(fit_logits), expit(logits)
    batched = jax.device_put(flat.reshape(sequences, length, -1))

    qda, chain = kernels.qda_fit(fit_features, labels, 7), kernels.hmm_fit(labels, 7)
    peer_qda = QuadraticDiscriminantAnalysis(store_covariance=True).fit(fit_features, labels)
    peer_hmm = GaussianHMM(7, "full")
    peer_hmm.startprob_, peer_hmm.transmat_ = (
        normalize(np.exp(np.float64(p)).reshape(-1, 7), "l1").squeeze() for p in chain
    )
    peer_hmm.means_, peer_hmm.covars_ = peer_qda.means_, np.array(peer_qda.covariance_)
    peer_forest = RandomForestClassifier(
        500, n_jobs=-1, random_state=0, max_samples=1 / 3, min_samples_leaf=3
    ).fit(fit_features, labels)
    forest = kernels.forest_from_sklearn(peer_forest, 7)
    likelihoods = kernels.gaussian_log_likelihoods(qda.gaussians, batched)
    rng = np.random.default_rng(0)
    codes, classes = rng.integers(2, size=(204, 19)), rng.integers(7, size=204)

    def over_sequences(
        function: Callable[..., Any], *model: Any, data: jax.Array = likelihoods
    ) -> Callable[[], Any]:
        if sequences == 1:
            return functools.partial(jax.jit(function), *model, data[0])
        return functools.partial(jax.jit(jax.vmap(function, (None, None, 0))), *model, data)

    def gaussian_viterbi(
        initial: jax.Array, transitions: jax.Array, features: jax.Array
    ) -> kernels.HMMPath:
        return kernels.hmm_viterbi(
            initial, transitions, kernels.gaussian_log_likelihoods(qda.gaussians, features)
        )

    def numpy_gdap() -> np.ndarray:
        bits = codes.T.astype(np.float32)
        return np.log(
            np.exp(logits @ bits - np.logaddexp(0, logits).sum(1, keepdims=True))
            @ np.eye(7, dtype=np.float32)[classes]
        )

    probabilities = jax.tree.map(jax.numpy.exp, chain)
    races = {
        "QDA": (
            lambda: kernels.qda_log_probs(qda, batched),
            {"scikit-learn": lambda: peer_qda.predict_log_proba(flat)},
        ),
        "likelihoods and Viterbi": (
            over_sequences(gaussian_viterbi, *chain, data=batched),
            {"hmmlearn": lambda: peer_hmm.decode(flat, [length] * sequences)},
        ),
        "Viterbi": (
            over_sequences(kernels.hmm_viterbi, *chain),
            {"dynamax": over_sequences(dynamax.hmm_posterior_mode, *probabilities)},
        ),
        "filter": (
            over_sequences(kernels.hmm_filter, *chain),
            {
                "dynamax": over_sequences(
                    lambda *model: dynamax.hmm_filter(*model)[:2], *probabilities
                )
            },
        ),
        "smoother": (
            over_sequences(kernels.hmm_smoother, *chain),
            {
                "dynamax": over_sequences(
                    lambda *model: dynamax.hmm_smoother(*model).smoothed_probs,
                    *probabilities,
                )
            },
        ),
        "GDAP": (lambda: kernels.gdap_log_scores(logits, codes, classes, 7), {"NumPy": numpy_gdap}),
        "nearest neighbour": (
            lambda: kernels.nearest_distances(flat, codes, classes, 7).argmin(-1),
            {
                "scikit-learn": lambda: classes[
                    pairwise_distances_argmin(normalize(flat), normalize(np.float32(codes)))
                ]
            },
        ),
        "forest": (
            lambda: kernels.forest_log_probs(forest, batched),
            {"scikit-learn": lambda: peer_forest.predict_proba(flat)},
        ),
    }
    rows = []
    for task, (ours, peers) in races.items():
        rounds = 1 if task == "forest" else 5
        rows.append(
            compare(
                f"{task}, {sequences} x {length:,}",
                "M windows/s",
                len(flat) / 1e6,
                ours,
                peers,
                rounds,
            )
        )
        rows[-1].peak_gib = peak_gib()
    return rows
