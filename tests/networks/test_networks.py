import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.lib.stride_tricks import sliding_window_view

from lara_jax.networks import TCN, TCNN, Network, cpu, inference
from lara_jax.networks.live import start_live

LIMBS = [[2], [0, 3, 1]]
CUES = {"vectors": [[0, 2, 1]], "zero": [0.3] * 4, "stretch": [1.0, 2.0, 3.0, 0.0], "length": [2.0]}
CUES |= {"drift": [0.2] * 5, "movement": [0.5] * 5, "unrest": [1.0] * 5}
LIVE = {"cues": CUES, "look_ahead": 3, "input_dropout": 0.3}
SLOW = {"cues": CUES, "slow": (1, 2), "late": (1,), "pool": 4, "input_dropout": 0.3}


def infer(network, frames, **options):
    return inference.infer(network, [frames], **options)["out"]


def build(kind, window, stride, **settings):
    """With biases that are not zero."""
    sizes = (
        {"filters": 4, "units": (6, 5)} if kind is TCNN else {"width": 8, "dilations": (1, 2, 4)}
    )
    sizes |= {"channels": 4, "window": window, "stride": stride, **settings}
    network = nnx.eval_shape(
        lambda: Network(kind(**sizes, rngs=nnx.Rngs(0)), {"out": 3}, nnx.Rngs(0))
    )
    rng, (graph, shapes) = np.random.default_rng(0), nnx.split(network)
    spread = jax.tree.map(
        lambda w: 1.3 / np.sqrt(np.prod(w.shape[:-1]) if w.ndim > 1 else 20), shapes
    )
    return graph, jax.tree.map(
        lambda w, s: jnp.asarray(rng.normal(0, s, w.shape), "f"), shapes, spread
    )


def signal(*shape):
    return np.random.default_rng(1).normal(size=(*shape, 4)).astype("f")


def window_by_window(network, frames):
    """The paper's network as it is drawn: each window is an image that is convolved on its own."""
    tcnn, head, found = network.encoder, network.heads.dense, []
    windows = sliding_window_view(frames, tcnn.window, axis=1)[:, :: tcnn.stride]
    for branch in tcnn.branches:
        values = windows.reshape(-1, *windows.shape[2:], 1)[:, branch.channels].astype(float)
        for layer in branch.convolutions:
            values = jax.lax.conv_general_dilated(
                values,
                layer.kernel[...][None],
                (1, 1),
                "VALID",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )
            values = jax.nn.relu(values + layer.bias[...])
        found.append(
            jnp.tensordot(values, branch.sliding.kernel[...], 3) + branch.sliding.bias[...]
        )
    values = jax.nn.relu(
        jax.nn.relu(jnp.hstack(found)) @ tcnn.hidden.kernel[...] + tcnn.hidden.bias[...]
    )
    return {"out": (values @ head.kernel[...] + head.bias[...]).reshape(*windows.shape[:2], -1)}


@pytest.mark.parametrize(
    ("window", "stride", "windows", "taps", "rows"),
    [
        (200, 25, 97, 5, 1),
        (100, 12, 98, 5, 6000),
        (32, 2, 5, 5, 10**6),
        (33, 1, 6, 3, 1),
        (30, 41, 3, 7, 10**6),
        (17, 5, 1, 5, 1),
    ],
)
def test_shared_logits_and_gradients_equal_window_by_window_float64(
    window, stride, windows, taps, rows, monkeypatch
):
    monkeypatch.setattr(cpu.tcnn, "_CACHED_VALUES", 4 * rows)
    graph, weights = build(TCNN, window, stride, taps=taps, limbs=LIMBS if stride == 2 else None)
    frames = signal(2, windows * stride + window - 1)

    def logits_and_gradients(apply, weights, wrap=jnp.asarray):
        def loss(weights):
            logits = apply(nnx.merge(graph, weights), wrap(frames))["out"]
            return jnp.sin(logits).mean(), logits

        return jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(weights))

    with jax.enable_x64():
        expected = logits_and_gradients(
            window_by_window, jax.tree.map(lambda w: w.astype(float), weights), np.asarray
        )
        expected = jax.device_get(expected)
    with jax.numpy_rank_promotion("raise"):
        for apply in (
            Network.__call__,
            lambda net, x: cpu.forward(net, x, jnp.zeros(x.shape[:2], int)),
        ):
            for ours, exact in zip(logits_and_gradients(apply, weights), expected, strict=True):
                np.testing.assert_allclose(ours, exact, atol=2e-4 * np.abs(exact).max())


def test_tcn_equals_plain_dilated_convolutions():
    network, frames = nnx.merge(*build(TCN, 2, 2)), signal(60)

    def dense(layer, values):
        return values @ np.float64(layer.kernel[...]) + layer.bias[...].__array__()

    def rms(values):
        return values / np.sqrt((values**2).mean(1, keepdims=True) + 1e-5)

    changes = 3 * np.diff(frames, axis=0, prepend=frames[:1])
    values = dense(network.encoder.stem, frames.reshape(30, 8)) + dense(
        network.encoder.changes, changes.reshape(30, 8)
    )
    for block, gap in zip(network.encoder.blocks, (1, 2, 4), strict=True):
        padded = np.pad(rms(values), ((gap, gap), (0, 0)))
        taps = np.array([padded[[t, t + gap, t + 2 * gap]].ravel() for t in range(30)])
        values = values + dense(block.projection, dense(block.convolution, taps).clip(0))
    np.testing.assert_allclose(
        infer(network, frames), dense(network.heads.dense, rms(values)), atol=1e-4
    )


def test_cues_equal_their_formulas():
    tcn, frames = nnx.merge(*build(TCN, 2, 2, cues=CUES)).encoder, signal(400)
    lengths = np.linalg.norm((frames[:, :3] - 0.3) * [1, 2, 3], axis=1, keepdims=True) - 2
    signals = np.hstack([frames, lengths])
    means = signals.reshape(200, 2, 5).mean(1)
    drift = (means[100] - means[60:141].mean(0)) / 0.2
    movement = np.abs(np.diff(signals, axis=0))[199:201].mean(0) / 0.5
    slow, fast = 0.5 * np.sign(drift) * np.log1p(abs(drift)), 0.7 * (np.log1p(movement) - 1)
    ones, batch = jnp.ones((1, 400), "i"), jnp.array(frames[None])
    cues = tcn.cues(*tcn.summarise(batch, ones), ones[:, :200], centred=True)
    np.testing.assert_allclose(cues[0, 100], [means[100, 4], *slow, *fast], atol=1e-5)


@pytest.mark.parametrize("settings", [{}, SLOW])
def test_packed_stretches_do_not_see_each_other(settings):
    network, frames = nnx.merge(*build(TCN, 2, 2, **settings)), signal(60)
    packed = nnx.jit(Network.__call__)(
        network, frames[None], (np.arange(60) >= 24).astype("i")[None]
    )["out"][0]
    np.testing.assert_allclose(
        packed,
        np.concatenate([infer(network, frames[:24]), infer(network, frames[24:])]),
        atol=1e-5,
    )


@pytest.mark.parametrize("look_ahead", [0, 3])
def test_tcn_sees_exactly_its_look_ahead(look_ahead):
    network, frames = nnx.merge(*build(TCN, 2, 2, cues=CUES, look_ahead=look_ahead)), signal(60)
    changed = np.concatenate([frames[:40], -frames[40:]])
    differs = (infer(network, frames) != infer(network, changed)).any(axis=1)
    assert differs.argmax() == 20 - look_ahead


@pytest.mark.parametrize(("border", "settings"), [(26, SLOW), (25, LIVE)])
def test_the_fast_tcn_equals_the_plain_one_in_training(border, settings):
    graph, weights = build(TCN, 2, 2, **settings)
    stretches = jnp.array([np.arange(60) >= border, np.ones(60)], "i")

    def gradients(forward):
        def loss(weights):
            network = nnx.merge(graph, weights)
            logits = forward(network, jnp.array(signal(2, 60)), stretches, jax.random.key(0))
            return jnp.sin(logits["out"]).at[0, 12].set(0).mean()  # That one may straddle.

        return jax.tree.leaves(jax.jit(jax.grad(loss))(weights))

    for fast, plain in zip(gradients(cpu.forward), gradients(Network.__call__), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


KINDS = [(TCNN, 22, 3, {}), (TCNN, 18, 20, {"limbs": LIMBS}), (TCN, 5, 2, SLOW)]
KINDS += [(TCN, 2, 3, {}), (TCN, 5, 2, LIVE), (TCN, 4, 4, LIVE), (TCN, 3, 3, SLOW)]


@pytest.mark.parametrize(("kind", "window", "stride", "settings"), KINDS)
def test_chunks_and_strides_equal_the_whole(kind, window, stride, settings):
    network = nnx.merge(*build(kind, window, stride, **settings))
    frames = signal(network.encoder.span(33 + 2 * sum(network.encoder.context)) + 1)
    whole = nnx.jit(Network.__call__)(network, frames[None])["out"][0]
    np.testing.assert_allclose(infer(network, frames, chunk_sizes=(8,)), whole, atol=1e-4)

    short = [frames[:0], frames[3 : 3 + window], frames[5:40], frames, frames[1:], frames[7:33]]
    np.testing.assert_allclose(
        inference.infer(network, short, chunk_sizes=(8,))["out"],
        np.concatenate([infer(network, one, chunk_sizes=(8,)) for one in short]),
        atol=1e-4,
    )

    live, cuts = start_live(network, 4), np.random.default_rng(0).integers(len(frames), size=40)
    parts = [live.advance(part, last=False)["out"] for part in np.split(frames, np.sort(cuts))]
    parts.append(live.advance(frames[:0], last=True)["out"])
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-4)


@pytest.mark.parametrize(("kind", "window", "stride", "settings"), KINDS[:3])
def test_forward_mode_and_export_at_any_length(kind, window, stride, settings):
    network, frames = nnx.merge(*build(kind, window, stride, **settings)), jnp.array(signal(2, 61))

    def total(frames):
        return jnp.sin(network(frames)["out"]).sum()

    slope = jax.jit(lambda x: jax.jvp(total, [x], [x])[1])(frames)
    assert float(slope) == pytest.approx(
        float((jax.jit(jax.grad(total))(frames) * frames).sum()), rel=1e-3
    )
    shape = jax.export.symbolic_shape("batch, time, 4", constraints=[f"time >= {window}"])
    exported = jax.export.export(jax.jit(lambda x: network(x)))(jax.ShapeDtypeStruct(shape, "f"))
    for length in (window, 61):
        found = exported.call(frames[:1, :length])["out"][0]
        np.testing.assert_allclose(found, infer(network, np.array(frames[0, :length])), atol=1e-4)
