"""The final fit tops up rare classes with guesses in unchecked time."""

import dataclasses

import jax
import numpy as np

from lara_jax.training import trainer
from lara_jax.training.guesses import guess
from lara_jax.training.plan import derive_spec
from lara_jax.training.trainer import Trainer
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


def test_a_resumed_run_guesses_the_same(caplog):
    data, config = dataset(list(map(half_checked, (1, 2, 3)))), tiny("tcn", other=True, steps=200)
    whole, resumed = (Trainer(config, derive_spec(config, data), data) for _ in range(2))
    with caplog.at_level("INFO", "lara_jax"):
        for expected in whole.run(whole.initial_state(), []):
            if expected.updates == 150:
                saved = jax.tree.map(np.array, expected.state)
    assert "its guesses" in caplog.text
    *_, found = resumed.run(saved, [])
    np.testing.assert_equal(found.model.arrays(), expected.model.arrays())


def test_a_recording_without_any_label_is_not_guessed_at(monkeypatch):
    blank = dataclasses.replace(half_checked(4), classes=np.full(len(shift(4).frames), -1))
    data, asked = dataset([blank, half_checked(1), half_checked(2)]), []
    monkeypatch.setattr(trainer, "guess", lambda *given: asked.extend(given[2]) or {})
    config = tiny("tcn", other=True, steps=200)
    run = Trainer(config, derive_spec(config, data), data)
    assert list(run.run(run.initial_state(), []))[-1].finished
    assert [summary.name for summary in asked] == ["r1", "r2"]
