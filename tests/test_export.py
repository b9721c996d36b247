"""The ONNX file under onnxruntime, against the recognizer."""

import dataclasses
import re
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from flax import nnx

from lara_jax.cli import main
from lara_jax.export import export
from lara_jax.networks import TCN, TCNN, Network
from lara_jax.networks.inference import infer
from lara_jax.to_onnx import to_onnx
from tests.support import ROOT, activities, write_rows
from tests.wearers import CHANNELS, shift

[EXAMPLE] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "export.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("decoder", ["durations", "nethmm", "softmax", "gdap"])
def test_the_docs_example_gives_the_decoders_activities(
    packer, decoder, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    decoders = dataclasses.replace(packer.decoders, defaults=[decoder] * 2)
    recognizer, frames = dataclasses.replace(packer, decoders=decoders), shift(9).frames
    frames = frames + np.random.default_rng(0).normal(0, 0.3, frames.shape).astype("f")
    (tmp_path / "mine.onnx").write_bytes(export(recognizer))
    write_rows(tmp_path / "monday.csv", [CHANNELS, *frames])
    (script := tmp_path / "example.py").write_text(EXAMPLE)
    found = runpy.run_path(str(script))
    assert "Removing initializer" not in capfd.readouterr().err
    np.testing.assert_allclose(found["logits"], recognizer.logits(frames), atol=1e-4)
    starts, ends, names = zip(*found["activities"], strict=True)
    ours = activities(recognizer.predict(frames, screen=False))
    assert (np.repeat(names, np.subtract(ends, starts)) == ours).mean() > 0.99


def test_a_stored_tcnn_is_exported_by_the_command(tmp_path):
    workdir, out = ROOT / "tests" / "fixtures" / "format_1" / "tcnn_custom", tmp_path / "m.onnx"
    assert main(["export", f"--workdir={workdir}", f"--out={tmp_path / 'model.npz'}"]) == 1
    assert main(["export", f"--workdir={workdir}", f"--out={out}"]) == 0
    onnx.checker.check_model(out, full_check=True)
    expected = np.load(workdir.with_name("tcnn_custom_expected.npz"))
    [logits] = onnxruntime.InferenceSession(out).run(["logits"], {"frames": expected["frames"]})
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "window", "settings"),
    [
        (TCN, 5, {"width": 4, "dilations": (16,), "slow": (2,), "late": (), "pool": 4}),
        (TCN, 2, {"width": 4, "dilations": (1, 2), "look_ahead": 1}),
        (TCNN, 22, {"filters": 2, "units": (4, 4), "limbs": [[0, 2], [1]]}),
    ],
)
def test_any_length_from_one_window_up(kind, window, settings):
    def build():
        encoder = kind(channels=3, window=window, stride=3, rngs=nnx.Rngs(0), **settings)
        return Network(encoder, {"out": 2}, nnx.Rngs(1))

    network = nnx.jit(build)()
    model = to_onnx(lambda frames: {"out": network(frames[None])["out"][0]}, window, 3)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for length in (window, window + 2, window + 13, 200):
        frames = np.random.default_rng(length).normal(size=(length, 3)).astype("f")
        [found] = session.run(None, {"frames": frames})
        np.testing.assert_allclose(found, infer(network, [frames])["out"], atol=1e-4)
