"""How far the default device is from float64 on the CPU."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.tree_util import Partial

from lara_jax import kernels
from lara_jax.networks import ENCODERS, Network
from lara_jax.networks.inference import forward_on
from lara_jax.training.objectives import Targets, supervised
from lara_jax.training.step import (
    Pool,
    Recipe,
    Runs,
    make_step,
    on_each_device,
    replicate,
)

Errors = dict[str, tuple[float, float]]
"""Each error, and its bound."""


def error(ours: Any, function: Callable[..., Any], *arguments: Any) -> float:
    """The distance of `ours` from `function` in float64 on the CPU, relative to its size."""
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        wide = jax.tree.map(
            lambda x: x.astype(float) if x.dtype == np.float32 else x, jax.device_get(arguments)
        )
        exact, found = (
            np.concatenate([np.ravel(x) for x in jax.tree.leaves(tree)])
            for tree in (jax.jit(function)(*wide), ours)
        )
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def any_cues(channels: int) -> dict[str, Any]:
    """The TCN's cues, with every three channels as a vector."""
    vectors, signals = np.arange(channels).reshape(-1, 3).tolist(), channels + channels // 3
    cues = {"vectors": vectors, "zero": [0.1] * channels, "stretch": [1.1] * channels}
    cues |= {"length": [1.0] * len(vectors), "unrest": [1.0] * signals}
    return cues | {"drift": [0.1] * signals, "movement": [0.1] * signals}


def network_errors(name: str, window: int, **more: Any) -> Errors:
    """With plain SGD at a rate of 1, a step's change is its gradient."""
    encoder = ENCODERS[name](
        channels=6, window=window, stride=12, dropout=0.0, **more, rngs=nnx.Rngs(0)
    )
    network = Network(encoder, {"attributes": 19}, nnx.Rngs(1))
    graph, weights = nnx.split(network)
    rng, length, devices = np.random.default_rng(0), encoder.span(32), jax.local_device_count()
    frames, zeros = rng.random((length, 6), np.float32), np.zeros(length, np.int32)
    flags = rng.integers(2, size=(length, 19), dtype=np.uint8)

    def logits(weights: Any, frames: jax.Array) -> dict[str, jax.Array]:
        return nnx.merge(graph, weights)(frames[None])

    def loss(weights: Any, frames: jax.Array) -> jax.Array:
        classes = jnp.zeros((1, 32), int)
        targets = Targets(classes, jnp.asarray(flags[None, ::12][:, :32]), classes)
        return supervised(logits(weights, frames), targets).mean()

    with jax.default_matmul_precision("highest"):
        ours = jax.jit(forward_on())(network, frames[None], zeros[None])
    errors = {f"{name} logits": (error(ours, logits, weights, frames), 1e-4)}
    pool = on_each_device([Pool(frames, zeros, zeros, flags, np.array(length, np.int32))] * devices)
    runs = Runs(np.zeros((devices, 1), np.int32), np.full((devices, 1), 32, np.int32))
    for dtype, bound in (("float32", 2e-3), ("bfloat16", 0.25)):
        recipe = Recipe(optax.sgd(1.0), 32, dtype=dtype)
        state = jax.tree.map(np.array, recipe.initial_state(network))
        stepped = make_step(graph, recipe)(replicate(state), pool, runs)[0].weights
        change = jax.tree.map(np.subtract, jax.device_get(weights), jax.device_get(stepped))
        errors[f"{name} training step, {dtype}"] = (
            error(change, jax.grad(loss), weights, frames),
            bound,
        )
    return errors


def any_forest(trees: int, depth: int, features: int, classes: int) -> kernels.Forest:
    """Full trees with random splits."""
    rng, size = np.random.default_rng(0), 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size, dtype=np.int32), size)
    inner = node < size // 2
    arrays = (
        np.flatnonzero(node == 0).astype(np.int32),
        np.full(trees, depth, np.int32),
        rng.integers(features, size=len(node), dtype=np.int32),
        np.where(inner, rng.normal(size=len(node)), np.inf).astype(np.float32),
        tree * size + np.where(inner, 2 * node + 1, node),
        rng.dirichlet(np.ones(classes), len(node)).astype(np.float32),
    )
    return kernels.Forest(*jax.device_put(arrays))


def kernel_calls() -> dict[str, Callable[[Any], Any]]:
    """Functions of `[windows, 19]` logits, with 7 classes, 204 vectors and 500 trees."""
    rng = np.random.default_rng(0)
    codebook = {
        "codes": rng.integers(2, size=(204, 19), dtype=np.int32),
        "code_classes": np.arange(204, dtype=np.int32) % 7,
        "num_classes": 7,
    }
    forest = any_forest(500, 10, 19, 7)
    calls: dict[str, Callable[[Any], Any]] = {
        "GDAP": Partial(functools.partial(kernels.gdap_log_scores, **codebook)),
        "nearest neighbour": Partial(functools.partial(kernels.nearest_distances, **codebook)),
        "QDA": Partial(
            lambda x: kernels.qda_log_probs(kernels.qda_fit(x[:953], np.arange(953) % 7, 7), x)
        ),
        "forest": Partial(kernels.forest_log_probs, forest),
    }
    for name in ("filter", "smoother", "viterbi"):
        calls[name] = Partial(functools.partial(_on_logits, f"hmm_{name}"))
    return calls


def _on_logits(kernel: str, logits: Any) -> Any:
    """The score is scaled down, so that it does not hide the rest."""
    values, score = getattr(kernels, kernel)(logits[0, :7], logits[1:8, :7], logits[:, 7:14])
    return values, score / len(logits)


def kernel_errors() -> Errors:
    logits = np.random.default_rng(0).normal(0, 3, (5000, 19)).astype(np.float32)
    calls = kernel_calls()
    calls["segments"] = Partial(lambda x: kernels.hsmm_viterbi(x[:7, :7], x[7:14], x[:, 7:14]).path)
    return {
        name: (error(call(logits), operator.call, call, logits), 1e-4)
        for name, call in calls.items()
    }


def all_errors() -> Errors:
    tcn = {"dilations": (1, 2), "slow": (1, 2), "late": (1,), "pool": 4, "cues": any_cues(6)}
    return network_errors("tcnn", 100) | network_errors("tcn", 12, **tcn) | kernel_errors()
