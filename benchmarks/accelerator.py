"""Checks the default device against float64 on the CPU, then times it beside PyTorch.

python -m benchmarks.accelerator

It needs only jax, flax, optax and torch, and runs from a checkout without installing it.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from benchmarks.timing import markdown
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

_LARA_EPOCH = 210_000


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


def network_errors(name: str, window: int, **more: Any) -> dict[str, tuple[float, float]]:
    """Errors and their bounds. With plain SGD at a rate of 1, a step's change is its gradient."""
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
    for dtype, bound in (("float32", 5e-2), ("bfloat16", 0.25)):
        recipe = Recipe(optax.sgd(1.0), 32, dtype=dtype)
        state = jax.tree.map(np.array, recipe.initial_state(network))
        stepped = make_step(graph, recipe)(replicate(state), pool, runs)[0].weights
        change = jax.tree.map(np.subtract, jax.device_get(weights), jax.device_get(stepped))
        errors[f"{name} training step, {dtype}"] = (
            error(change, jax.grad(loss), weights, frames),
            bound,
        )
    return errors


def kernel_errors() -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(0)
    logits, labels = (
        rng.normal(0, 3, (953, 19)).astype(np.float32),
        rng.integers(7, size=953, dtype=np.int32),
    )
    codebook = {
        "codes": rng.integers(2, size=(204, 19), dtype=np.int32),
        "code_classes": np.arange(204, dtype=np.int32) % 7,
        "num_classes": 7,
    }
    functions: dict[str, Callable[[Any], Any]] = {
        "GDAP": functools.partial(kernels.gdap_log_scores, **codebook),
        "nearest neighbour": functools.partial(kernels.nearest_distances, **codebook),
        "QDA": lambda x: kernels.qda_log_probs(kernels.qda_fit(x, labels, 7), x),
    }
    for name in ("hmm_filter", "hmm_smoother", "hmm_viterbi"):
        kernel = getattr(kernels, name)
        functions[name] = lambda x, kernel=kernel: kernel(x[0, :7], x[1:8, :7], x[:, 7:14])  # type: ignore[misc]
    return {
        name: (error(function(logits), function, logits), 1e-4)
        for name, function in functions.items()
    }


def main() -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    print(jax.devices())
    tcn = {"dilations": (1, 2), "slow": (1, 2), "late": (1,), "pool": 4, "cues": any_cues(6)}
    errors = network_errors("tcnn", 100) | network_errors("tcn", 12, **tcn) | kernel_errors()
    for name, (found, bound) in errors.items():
        print(f"{name}: error {found:.1e}, {'within' if found <= bound else 'ABOVE'} {bound:g}")
    if "--check-only" not in sys.argv:
        from benchmarks import networks

        rows = [
            row
            for shape in networks.SHAPES
            for training in (False, True)
            for row in networks.run(shape, training)
        ]
        step = next(row for row in rows if row.task.startswith("training"))
        print(markdown(rows), f"A LARa epoch takes {_LARA_EPOCH / step.ours:.1f} s.", sep="\n\n")
    return int(not all(found <= bound for found, bound in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
