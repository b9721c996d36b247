"""What can be checked without an accelerator, and what each package may import."""

import re

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from sklearn.ensemble import RandomForestClassifier

from lara_jax import kernels
from lara_jax.networks import TCN, TCNN, Network
from lara_jax.training.step import Pool, Recipe, Runs, make_step
from tests.support import finish, start

PLATFORMS = ("cuda", "tpu")


@pytest.mark.parametrize("kind", [TCNN, TCN])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_training_step_lowers_in_mixed_precision(kind, platform):
    encoder = kind(channels=3, window=20, stride=4, rngs=nnx.Rngs(0))
    network = Network(encoder, {"attributes": 2}, nnx.Rngs(0))
    recipe = Recipe(optax.rmsprop(1e-5), run_length=4, dtype="bfloat16", platform=platform)
    zeros = np.zeros((1, 99), np.int32)
    pool = Pool(
        np.zeros((1, 99, 3), "f"), zeros, zeros, np.zeros((1, 99, 2), np.uint8), np.int32([99])
    )
    graph, state = nnx.graphdef(network), recipe.initial_state(network)
    export = jax.export.export(jax.jit(make_step(graph, recipe)), platforms=[platform])
    text = export(state, pool, Runs(zeros[:, :2], zeros[:, :2])).mlir_module()
    assert "bf16" in text
    assert "optimization_barrier" not in text
    assert ("stablehlo.convolution" in text) == (kind is TCNN)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_kernels_lower_and_ask_for_full_float32_products(platform):
    features, labels = np.eye(4, dtype="f"), np.array([0, 1, 0, 1])
    forest = kernels.forest_from_sklearn(RandomForestClassifier(2).fit(features, labels), 2)

    def everything(x):
        scores = kernels.qda_log_probs(kernels.qda_fit(x, labels, 2), x)
        chain = kernels.hmm_fit(labels, 2)
        return (
            [
                k(*chain, scores)
                for k in (kernels.hmm_filter, kernels.hmm_smoother, kernels.hmm_viterbi)
            ],
            [k(x, features, labels, 2) for k in (kernels.gdap_log_scores, kernels.nearest_class)],
            kernels.forest_log_probs(forest, x),
            kernels.hsmm_viterbi(chain.log_transitions, x[:2], scores),
        )

    text = jax.export.export(jax.jit(everything), platforms=[platform])(features).mlir_module()
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("lara_jax.kernels", "flax jaxtyping scipy sklearn tfds_lara"),
        ("lara_jax.training.step", "tfds_lara jaxtyping polars ml_collections"),
        ("tfds_lara", "jax lara_jax tensorflow"),
        ("lara_jax.cli", "jax numpy"),
    ],
)
def test_imports_point_one_way(module, forbidden):
    loaded = finish(start("-c", f"import sys, {module}; print(*sys.modules)")).split()
    assert not set(forbidden.split()) & set(loaded)


def test_the_accelerator_check_passes_on_this_device():
    output = finish(start("-m", "benchmarks.accelerator", "--check-only"))
    assert output.count("within") == 12
