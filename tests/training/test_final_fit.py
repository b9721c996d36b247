"""The last part of a run learns from the validation recordings, which still calibrate it."""

import dataclasses
import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.evaluate import evaluate
from lara_jax.decoders.table import DESIGNS
from lara_jax.store import files
from lara_jax.training.checkpoints import Checkpoints
from lara_jax.training.loop import train
from tests.support import tiny
from tfds_lara import prepare


def weights(workdir):
    return files.read_arrays(workdir / "model.npz")[0]


def test_only_the_final_weights_depend_on_the_validation_frames(trained, folder, tmp_path):
    data = prepare(folder)

    def load(name):
        recording = data.load(name)
        return (
            dataclasses.replace(recording, frames=-recording.frames) if name == "r3" else recording
        )

    train(tiny("tcn"), tmp_path, dataclasses.replace(data, load=load))
    ours, others = weights(trained), weights(tmp_path)
    same = {name for name in ours if np.array_equal(ours[name], others[name])}
    assert same == {name for name in ours if name.startswith("held_out/")} != set()


def test_validation_is_scored_and_refitted_by_the_network_that_never_saw_it(trained, tmp_path):
    loaded = Recognizer.load(trained)
    dataclasses.replace(loaded, model=loaded.model.held_out).save(tmp_path / "earlier")
    loaded.save(tmp_path / "final")
    earlier, final = (
        evaluate(tmp_path / name, split="validation", refit=True) for name in ("earlier", "final")
    )
    assert final.decoders == earlier.decoders
    assert not any(DESIGNS[name].classifiers for name in loaded.decoders.defaults)
    assert (
        Recognizer.load(tmp_path / "final").decoders.calibrations.items()
        <= loaded.decoders.calibrations.items()
    )


@pytest.mark.parametrize("stop", [24, 40])
def test_a_run_resumes_exactly_at_and_in_its_final_fit(
    stop, trained, folder, tmp_path, monkeypatch
):
    def save(self, state, history, save=Checkpoints.save):
        if state.updates in (stop, 60):
            save(self, state, history)
        if state.updates == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save)
    with pytest.raises(KeyboardInterrupt):
        train(tiny("tcn", checkpoint_seconds=0), tmp_path, folder)
    train(tiny("tcn"), tmp_path, folder)
    np.testing.assert_equal(weights(tmp_path), weights(trained))


def test_a_run_of_an_earlier_preset_goes_on_as_it_began(folder, tmp_path):
    earlier = {"scaling": "standard", "cues": False, "long_context": False, "final_fit": 0}
    earlier |= {"input_dropout": 0, "augment.channel_dropout": 0.3, "steps": 6}
    train(tiny("tcn", **earlier), tmp_path, folder)
    expected, run = weights(tmp_path), files.read_json(tmp_path / "run.json")
    for field in ("cues", "long_context", "final_fit", "input_dropout", "steps_a_segment"):
        del run["config"][field]
    files.write_json(tmp_path / "run.json", run)
    shutil.rmtree(tmp_path / "checkpoints")
    (tmp_path / "model.npz").unlink()
    train(tiny("tcn", steps=6), tmp_path, folder)
    np.testing.assert_equal(weights(tmp_path), expected)
