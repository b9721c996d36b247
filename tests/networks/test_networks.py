import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.lib.stride_tricks import sliding_window_view

from lara_jax.networks import TCN, TCNN, tcnn
from lara_jax.networks.inference import advance, infer


def build(kind, window, stride, **settings):
    """With biases that are not zero."""
    sizes = (
        {"filters": 4, "units": (6, 5)} if kind is TCNN else {"width": 8, "dilations": (1, 2, 4)}
    )
    network = nnx.eval_shape(
        lambda: kind(
            channels=4,
            outputs=3,
            window=window,
            stride=stride,
            **sizes | settings,
            rngs=nnx.Rngs(0),
        )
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
    windows = sliding_window_view(frames, network.window, axis=1)[:, :: network.stride]
    values = windows.reshape(-1, *windows.shape[2:], 1).astype(float)
    for layer in network.convolutions:
        layouts = ("NHWC", "HWIO", "NHWC")
        values = jax.lax.conv_general_dilated(
            values, layer.kernel[...][None], (1, 1), "VALID", dimension_numbers=layouts
        )
        values = jax.nn.relu(values + layer.bias[...])
    values = jax.nn.relu(
        jnp.tensordot(values, network.sliding.kernel[...], 3) + network.sliding.bias[...]
    )
    values = jax.nn.relu(values @ network.hidden.kernel[...] + network.hidden.bias[...])
    return (values @ network.head.kernel[...] + network.head.bias[...]).reshape(
        *windows.shape[:2], -1
    )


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
    monkeypatch.setattr(tcnn, "_CPU_VALUES", 4 * rows)
    graph, weights = build(TCNN, window, stride, taps=taps)
    frames = signal(2, windows * stride + window - 1)

    def logits_and_gradients(apply, weights, wrap=jnp.asarray):
        def loss(weights):
            logits = apply(nnx.merge(graph, weights), wrap(frames))
            return jnp.sin(logits).mean(), logits

        return jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(weights))

    with jax.enable_x64():
        expected = logits_and_gradients(
            window_by_window, jax.tree.map(lambda w: w.astype(float), weights), np.asarray
        )
        expected = jax.device_get(expected)
    with jax.numpy_rank_promotion("raise"):
        for apply in (TCNN.__call__, lambda net, x: net._classify(net.sums_natively(x), None)):
            for ours, exact in zip(logits_and_gradients(apply, weights), expected, strict=True):
                np.testing.assert_allclose(ours, exact, atol=2e-4 * np.abs(exact).max())


def test_tcn_equals_plain_dilated_convolutions():
    network, frames = nnx.merge(*build(TCN, 2, 2)), signal(60)

    def dense(layer, values):
        return values @ np.float64(layer.kernel[...]) + layer.bias[...].__array__()

    def rms(values):
        return values / np.sqrt((values**2).mean(1, keepdims=True) + 1e-5)

    changes = 3 * np.diff(frames, axis=0, prepend=frames[:1])
    values = dense(network.stem, frames.reshape(30, 8)) + dense(
        network.changes, changes.reshape(30, 8)
    )
    for block, gap in zip(network.blocks, (1, 2, 4), strict=True):
        padded = np.pad(rms(values), ((gap, gap), (0, 0)))
        taps = np.array([padded[[t, t + gap, t + 2 * gap]].ravel() for t in range(30)])
        values = values + dense(block.projection, dense(block.convolution, taps).clip(0))
    np.testing.assert_allclose(infer(network, frames), dense(network.head, rms(values)), atol=1e-4)


def test_packed_stretches_do_not_see_each_other():
    network, frames = nnx.merge(*build(TCN, 2, 2)), signal(60)
    packed = nnx.jit(TCN.__call__)(network, frames[None], (np.arange(60) >= 24).astype("i")[None])[
        0
    ]
    np.testing.assert_allclose(
        packed,
        np.concatenate([infer(network, frames[:24]), infer(network, frames[24:])]),
        atol=1e-5,
    )


@pytest.mark.parametrize("look_ahead", [0, 3])
def test_tcn_sees_exactly_its_look_ahead(look_ahead):
    network, frames = nnx.merge(*build(TCN, 2, 2, look_ahead=look_ahead)), signal(60)
    changed = np.concatenate([frames[:40], -frames[40:]])
    differs = (infer(network, frames) != infer(network, changed)).any(axis=1)
    assert differs.argmax() == 20 - look_ahead


@pytest.mark.parametrize(("kind", "window", "stride"), [(TCNN, 22, 3), (TCN, 5, 2), (TCN, 2, 3)])
def test_chunks_and_strides_equal_the_whole(kind, window, stride):
    network = nnx.merge(*build(kind, window, stride))
    frames = signal(network.span(13))
    whole = nnx.jit(kind.__call__)(network, frames[None])[0]
    np.testing.assert_allclose(infer(network, frames, chunk_sizes=(8,)), whole, atol=1e-4)

    lead, ahead = -window % stride, network.context[1]
    blocks = np.pad(frames, ((lead, ahead * stride), (0, 0))).reshape(-1, stride, 4)
    state, first, streamed = network.initial_state(), (window + lead) // stride - 1, []
    for number, block in enumerate(blocks):
        state, logits = advance(network, state, block, np.bool_(first <= number < first + 13))
        streamed.append(logits)
    np.testing.assert_allclose(streamed[first + ahead :], whole, atol=1e-4)
