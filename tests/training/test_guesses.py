"""The final fit tops up rare classes with guesses in unchecked time."""

import dataclasses

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.training.checkpoints import Checkpoints
from lara_jax.training.guesses import guess
from lara_jax.training.loop import train
from tests.support import tiny
from tests.wearers import shift
from tfds_lara.dataset import Dataset
from tfds_lara.summary import summarise


def dataset(recordings):
    named = {f"r{n}": dataclasses.replace(one, name=f"r{n}") for n, one in enumerate(recordings)}
    splits = ["train"] * (len(named) - 1) + ["validation"]
    return Dataset(tuple(map(summarise, named.values(), splits, strict=True)), named.__getitem__)


def half_checked(seed):
    """Only the first person's labels have `seal`."""
    whole = shift(seed)
    lost = np.arange(len(whole.frames)) >= len(whole.frames) / 2
    lost |= (whole.classes == whole.class_names.index("seal")) & (seed > 1)
    classes = np.where(lost, -1, whole.classes)
    return dataclasses.replace(whole, classes=classes, between_labels="unchecked")


def test_guesses_are_right_and_only_fill_up_the_rare_classes(packer):
    data, names = dataset([half_checked(seed) for seed in (1, 2, 3)]), packer.class_names
    guessed = np.concatenate(list(guess(packer.model, data, data.summaries).values()))
    labels = np.concatenate([data.read(summary).classes for summary in data.summaries])
    truth = np.concatenate([shift(seed).classes for seed in (1, 2, 3)])
    made, pauses = guessed == names.index("seal"), guessed == names.index("other")
    assert (made | pauses | (guessed < 0)).all()
    assert (truth[pauses] < 0).mean() > 0.9
    assert made.sum() == (labels >= 0).sum() // len(names) - 4 * 120
    assert (labels[made | pauses] < 0).all()
    assert (truth[made] == shift(1).class_names.index("seal")).mean() > 0.95


def test_nothing_is_guessed_where_nearly_all_is_labelled(packer):
    whole = [dataclasses.replace(one, classes=one.classes.clip(0)) for one in map(shift, (1, 2))]
    data = dataset(whole)
    assert guess(packer.model, data, data.summaries) == {}


def test_a_resumed_run_guesses_the_same(tmp_path, monkeypatch, caplog):
    data, config = dataset(list(map(half_checked, (1, 2, 3)))), tiny("tcn", other=True, steps=200)
    with caplog.at_level("INFO", "lara_jax"):
        train(config, tmp_path / "whole", data)
    assert "its guesses" in caplog.text

    def save(self, state, history, save=Checkpoints.save):
        if state.updates in (150, 200):
            save(self, state, history)
        if state.updates == 150:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save)
    with pytest.raises(KeyboardInterrupt):
        train(tiny("tcn", other=True, steps=200, checkpoint_seconds=0), tmp_path / "broken", data)
    train(config, tmp_path / "broken", data)
    np.testing.assert_equal(
        *(Recognizer.load(tmp_path / name).logits(shift(9)) for name in ("whole", "broken"))
    )
