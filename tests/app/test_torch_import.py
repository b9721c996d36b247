import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.evaluate import evaluate
from lara_jax.app.torch_import import import_checkpoint
from lara_jax.cli import main
from tests.support import write_rows
from tfds_lara import InputError, lara, read_recording
from tfds_lara.recording import PERSON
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


def save(path, output="attribute", extra=None, codes=CODES, **fields):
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
            "att_rep": codes,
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
    corrected = read_recording(out / signal.name)
    assert (corrected.classes.max(), corrected.origins.max()) == (-1, PERSON)
    windows.write_text(written)
    next(out.glob("*_labels.csv")).unlink()
    np.testing.assert_equal(vars(read_recording(out / signal.name)), vars(from_both))


@pytest.mark.parametrize(
    "field", [{"network": "lstm"}, {"aggregate": "FCN"}, {"reshape_input": True}]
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


def write_limits(folder, modality):
    limits = [(name, -1, 1) for name in lara.MODALITIES[modality].channels]
    write_rows(folder / "pretrained_scaling.csv", [("channel", "min", "max"), *limits])


# The channels of each limb in the authors' code, by position.
LIMBS = {
    "mocap": [
        np.r_[12:24, 36:42, 54:66],
        np.r_[24:36, 42:54],
        np.r_[0:12, 120:126],
        np.r_[66:78, 90:96, 108:120],
        np.r_[78:90, 96:108],
    ],
    "mbientlab": np.arange(30).reshape(5, 6),
}


@pytest.mark.parametrize(("modality", "above_one"), [("mocap", 0.99), ("mbientlab", 1)])
def test_a_network_with_a_branch_for_each_limb(tmp_path, modality, above_one):
    torch.manual_seed(0)
    limbs, layers = (
        dict(zip(("LA", "LL", "N", "RA", "RL"), LIMBS[modality], strict=True)),
        torch.nn.ModuleDict(),
    )
    for limb, own in limbs.items():
        for number in ("1_1", "1_2", "2_1", "2_2"):
            layers[f"conv_{limb}_{number}"] = torch.nn.Conv2d(
                1 if number == "1_1" else 3, 3, (5, 1)
            )
        layers[f"fc3_{limb}"] = torch.nn.Linear(3 * 34 * len(own), 6)
    layers.update({"fc4": torch.nn.Linear(30, 7), "fc5": torch.nn.Linear(7, 19)})
    for layer in layers.values():
        torch.nn.init.kaiming_normal_(layer.weight)
    channels = sum(map(len, limbs.values()))
    config = {
        "NB_sensor_channels": channels,
        "sliding_window_length": 50,
        "network": "cnn_imu",
        "output": "attribute",
    }
    torch.save(
        {"state_dict": layers.state_dict(), "network_config": config, "att_rep": CODES},
        tmp_path / "net.pt",
    )
    write_limits(tmp_path, modality)
    with pytest.raises(
        InputError, match="window of 50 frames and does not hold its rate: give --rate-hz"
    ):
        import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    import_checkpoint(tmp_path / "net.pt", tmp_path / "run", rate_hz=50)

    frames, found = np.random.default_rng(0).normal(size=(50, channels)).astype("f"), []
    scaled = torch.tensor(
        np.where(frames > 1, above_one, (frames.clip(-1) + 1) / 2), dtype=torch.float
    )
    for limb, own in limbs.items():
        values = layers[f"conv_{'LA' if modality == 'mocap' else limb}_1_1"](
            scaled[None, None, :, own]
        ).relu()
        for number in ("1_2", "2_1", "2_2"):
            values = layers[f"conv_{limb}_{number}"](values).relu()
        found.append(layers[f"fc3_{limb}"](values.flatten(1)).relu())
    expected, recognizer = (
        layers["fc5"](layers["fc4"](torch.cat(found, 1)).relu()),
        Recognizer.load(tmp_path / "run"),
    )
    np.testing.assert_allclose(recognizer.logits(frames), expected.detach(), atol=1e-4)
    assert recognizer.rate_hz == 50


def test_vectors_of_unit_length_are_kept_and_error_is_never_predicted(tmp_path):
    vectors = np.random.default_rng(0).integers(2, size=(299, 19))
    vectors[:, -1] = 1
    codes = np.column_stack(
        [np.arange(299) % 7, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)]
    )
    save(tmp_path / "net.pt", codes=codes)
    write_limits(tmp_path, "mocap")
    import_checkpoint(tmp_path / "net.pt", tmp_path / "run")
    recognizer = Recognizer.load(tmp_path / "run")
    assert set(map(tuple, recognizer.model.spec.codebook.vectors)) == set(map(tuple, vectors))
    [segment] = recognizer.predict(np.zeros((200, 126)))
    assert segment.attributes
    assert "VI-A_Error" not in segment.attributes
