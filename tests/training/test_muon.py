import jax
import numpy as np
import optax

from lara_jax.training.muon import muon


def test_muon_equals_optax_s_and_takes_its_state():
    rng, rate = np.random.default_rng(0), optax.linear_schedule(0.1, 0, 5)
    shapes = {"a": (12, 4), "b": (4, 4), "c": (12, 4), "d": (4, 9), "e": (4,), "f": (2, 3, 4)}
    weights = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
    peer = optax.contrib.muon(rate, weight_decay=0.1, consistent_rms=0.2)
    state, ours, theirs = peer.init(weights), jax.jit(muon(rate, 0.1).update), jax.jit(peer.update)
    for _ in range(3):
        gradients = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
        found, expected = ours(gradients, state, weights), theirs(gradients, state, weights)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)
        state = found[1]


def test_a_gradient_of_low_rank_gives_optax_s_update():
    rng, rate = np.random.default_rng(0), optax.constant_schedule(1.0)
    weights = (rng.normal(size=(192, 2)) @ rng.normal(size=(2, 64))).astype("f")
    found, expected = (
        jax.jit(one.update)(weights, one.init(weights), weights)[0]
        for one in (muon(rate, 0), optax.contrib.muon(rate, consistent_rms=0.2))
    )
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)
