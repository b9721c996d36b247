"""What can be checked without an accelerator, and what each package may import."""

import re

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from jax.extend.core import jaxprs_in_params
from sklearn.ensemble import RandomForestClassifier

from lara_jax import kernels
from lara_jax.networks import TCN, TCNN, Network
from lara_jax.training.hosts import own_gpus
from lara_jax.training.muon import muon
from lara_jax.training.step import Pool, Recipe, Runs, make_step
from tests.support import as_on_an_accelerator, finish, start

PLATFORMS = ("cuda", "tpu")


def lowered_step(kind, platform, dtype):
    encoder = kind(channels=3, window=20, stride=4, rngs=nnx.Rngs(0))
    network = Network(encoder, {"attributes": 2}, nnx.Rngs(0))
    optimizer = muon(optax.constant_schedule(1e-5), 0.1)
    recipe = Recipe(optimizer, run_length=4, dtype=dtype, platform=platform)
    zeros = np.zeros((1, 99), np.int32)
    pool = Pool(
        np.zeros((1, 99, 3), "f"), zeros, zeros, np.zeros((1, 99, 2), np.uint8), np.int32([99])
    )
    graph, state = nnx.graphdef(network), recipe.initial_state(network)
    export = jax.export.export(jax.jit(make_step(graph, recipe)), platforms=[platform])
    return export(state, pool, Runs(zeros[:, :2], zeros[:, :2])).mlir_module()


def serial_steps(jaxpr):
    """How many times the bodies of its scans run one after another."""
    total = 0
    for equation in jaxpr.eqns:
        inner = max(map(serial_steps, jaxprs_in_params(equation.params)), default=0)
        is_scan = equation.primitive.name == "scan"
        total += equation.params["length"] * max(inner, 1) if is_scan else inner
    return total


@pytest.mark.parametrize("kind", [TCNN, TCN])
@pytest.mark.parametrize(("platform", "dtype"), [("cuda", "float32"), ("tpu", "bfloat16")])
def test_the_training_step_lowers_in_its_precision_with_nothing_of_the_cpus(kind, platform, dtype):
    text = lowered_step(kind, platform, dtype)
    products = re.findall(r"stablehlo.(?:dot_general|convolution).*", text)
    assert all("HIGHEST" in product for product in products) == (dtype == "float32")
    assert ("bf16" in text) == (dtype == "bfloat16")
    assert not re.search("optimization_barrier|callback", text)
    assert ("stablehlo.convolution" in text) == (kind is TCNN)


@pytest.mark.parametrize("kernel", [kernels.hmm_filter, kernels.hmm_smoother, kernels.hmm_viterbi])
def test_a_million_windows_take_an_accelerator_few_serial_steps(kernel):
    shapes = [jax.ShapeDtypeStruct(shape, "f") for shape in [(7,), (7, 7), (10**6, 7)]]
    traced = jax.make_jaxpr(as_on_an_accelerator(kernel.__wrapped__))(*shapes)
    assert 0 < serial_steps(traced.jaxpr) < 100


def test_an_accelerator_descends_all_trees_in_one_loop():
    features, labels = np.eye(4, dtype="f"), np.array([0, 1, 0, 1])
    forest = kernels.forest_from_sklearn(RandomForestClassifier(9).fit(features, labels), 2)
    lowered = jax.export.export(kernels.forest_log_probs, platforms=["cuda"])(forest, features)
    assert lowered.mlir_module().count("stablehlo.while") == 1


@pytest.mark.parametrize(
    ("visible", "tasks", "own", "expected"),
    [("0,1,2,3", 2, 0, [0, 1, 2, 3]), ("0,1,2,3", 4, 1, [1, 3]), ("2", 8, 2, [0])],
)
def test_slurms_tasks_on_two_nodes_take_all_gpus(visible, tasks, own, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert own_gpus() is None
    slurm = {"STEP_NUM_NODES": 2, "GPUS_ON_NODE": 4, "NTASKS": tasks, "LOCALID": own}
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert own_gpus() == expected


@pytest.mark.parametrize("platform", PLATFORMS)
def test_kernels_lower_and_ask_for_full_float32_products(platform):
    features, labels = np.eye(4, dtype="f"), np.array([0, 1, 0, 1])
    forest = kernels.forest_from_sklearn(RandomForestClassifier(2).fit(features, labels), 2)

    def everything(x):
        scores = kernels.qda_log_probs(kernels.qda_fit(x, labels, 2), x)
        chain = kernels.hmm_fit(labels, 2)
        return (
            [
                as_on_an_accelerator(k.__wrapped__)(*chain, scores)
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
    assert output.count("within") == 14
