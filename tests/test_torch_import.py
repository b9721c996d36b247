import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.evaluate import evaluate
from lara_jax.app.torch_import import import_checkpoint
from lara_jax.cli import main
from tests.support import write_rows
from tfds_lara import InputError, lara, read_recording
from tfds_lara.simulate import write_shift

torch = pytest.importorskip("torch")

CODES = np.column_stack([np.arange(8), np.eye(8, 19)])


class TheirNetwork(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        torch.manual_seed(0)
        for name, inputs in (("conv1_1", 1), ("conv1_2", 4), ("conv2_1", 4), ("conv2_2", 4)):
            self.add_module(name, torch.nn.Conv2d(inputs, 4, (5, 1)))
        for name, shape in (
            ("fc3", (4 * 184 * 126, 12)),
            ("fc4", (12, 10)),
            ("fc5", (10, outputs)),
        ):
            self.add_module(name, torch.nn.Linear(*shape))
        for layer in self.children():
            torch.nn.init.kaiming_normal_(layer.weight)

    def forward(self, values):
        for name, layer in list(self.named_children())[:-1]:
            values = layer(values.flatten(1) if name == "fc3" else values).relu()
        return self.fc5(values)


def save(path, output="attribute", extra=None, **fields):
    network = TheirNetwork(19 if output == "attribute" else 8)
    config = {
        "NB_sensor_channels": 126,
        "sliding_window_length": 200,
        "network": "cnn",
        "output": output,
    }
    config |= {"fully_convolutional": "FC", "reshape_input": False} | fields
    torch.save(
        {
            "state_dict": network.state_dict(),
            "network_config": config,
            "att_rep": CODES,
            "extra": extra,
        },
        path,
    )
    return network


@pytest.mark.parametrize("output", ["attribute", "softmax"])
def test_outputs_equal_pytorch_on_the_real_clip(real_data, tmp_path, output):
    network, scaling = (
        save(tmp_path / "net.pt", output),
        real_data / "lara" / "pretrained_scaling.csv",
    )
    assert (
        main(
            [
                "import-torch",
                str(tmp_path / "net.pt"),
                f"--workdir={tmp_path / 'run'}",
                f"--scaling={scaling}",
            ]
        )
        == 0
    )
    frames = read_recording(real_data / "lara" / "mocap_clip.csv").frames.copy()
    frames[5, :2] = 1e4, -1e4
    low, high = np.loadtxt(scaling, delimiter=",", skiprows=1, usecols=(1, 2)).T
    scaled = (frames[:200] - low) / (high - low)
    scaled[scaled > 1], scaled[scaled < 0] = 0.99, 0
    expected = network.double()(torch.tensor(scaled)[None, None]).detach()
    np.testing.assert_allclose(
        Recognizer.load(tmp_path / "run").logits(frames), expected, atol=1e-4
    )


def test_an_imported_network_evaluates_and_its_predictions_can_be_corrected(tmp_path):
    save(tmp_path / "net.pt")
    with pytest.raises(InputError, match="--scaling"):
        import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    limits = [(name, -500, 500) for name in lara.MODALITIES["mocap"].channels]
    write_rows(tmp_path / "pretrained_scaling.csv", [("channel", "min", "max"), *limits])
    import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    write_shift(tmp_path / "data", people=6, frames=950)
    results = evaluate(tmp_path / "run", tmp_path / "data")
    assert results.simulated
    assert {"gdap", "nn", "hmm+steps"} <= results.decoders.keys()

    [signal], out = (tmp_path / "data" / "S06").glob("*_norm_data.csv"), tmp_path / "out"
    assert main(["predict", f"--workdir={tmp_path / 'run'}", f"--out={out}", str(signal)]) == 0
    from_both = read_recording(shutil.copy(signal, out))
    [windows] = out.glob("*_windows.txt")
    written = windows.read_text()
    windows.write_text(f"(0, 950, 7, {[0] * 19})")
    with pytest.raises(InputError, match="disagree"):
        read_recording(out / signal.name)
    windows.write_text(written)
    next(out.glob("*_labels.csv")).unlink()
    np.testing.assert_equal(vars(read_recording(out / signal.name)), vars(from_both))


@pytest.mark.parametrize(
    "field", [{"network": "cnn_imu"}, {"aggregate": "FCN"}, {"reshape_input": True}]
)
def test_other_variants_are_refused_by_name(tmp_path, field):
    save(tmp_path / "net.pt", **field)
    with pytest.raises(InputError, match="{} = {}".format(*field, *field.values())):
        import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_no_code_from_the_file_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return type(tmp_path).mkdir, (tmp_path / "made",)

    save(tmp_path / "net.pt", extra=MakesAFolder())
    with pytest.raises(InputError, match="more than tensors"):
        import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    assert not (tmp_path / "made").exists()
