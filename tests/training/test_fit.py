"""The library's way: arrays in, a recognizer out."""

import dataclasses
import json

import jax
import numpy as np
import optax
import polars as pl
import pytest
from flax import nnx

import lara_jax
from lara_jax.app.evaluate import evaluate
from lara_jax.networks import TCN, Network, exported
from lara_jax.networks.inference import infer
from lara_jax.networks.own import Own
from lara_jax.networks.weights import by_name
from lara_jax.training import plan
from lara_jax.training.loop import train
from lara_jax.training.step import Pool, Recipe, Runs, make_step
from tests.support import activities, refused, tiny
from tfds_lara import Recording, read_recording
from tfds_lara.dataset import Dataset


@pytest.fixture(scope="module")
def recordings(folder):
    return [read_recording(folder / f"r{number}.csv") for number in range(6)]


@pytest.fixture(scope="module")
def recognizer(recordings):
    return lara_jax.fit(recordings[:5], tiny("tcn"))


def test_saved_and_loaded_it_scores_as_the_command_does(recognizer, recordings, folder, tmp_path):
    scores = recognizer.evaluate(recordings[5:])
    assert scores.default.frame_accuracy > 0.8
    assert not scores.notes
    recognizer.save(tmp_path)
    assert evaluate(tmp_path, folder).decoders == scores.decoders
    assert (
        json.loads((tmp_path / "eval/test/metrics.json").read_text()).keys()
        == scores.to_json().keys()
    )
    with refused("give --data"):
        evaluate(tmp_path)
    with refused("is not empty"):
        recognizer.save(folder)


def test_scores_are_those_of_the_predicted_segments(recognizer, recordings):
    one, scores = recordings[5], recognizer.evaluate(recordings[5:]).decoders["durations"]
    segments = recognizer.predict(dataclasses.replace(one, steps=None), decoder="durations")
    right = (activities(segments) == np.array(one.class_names)[one.classes])[one.classes >= 0]
    assert scores.frame_accuracy == pytest.approx(right.mean())


def test_recordings_that_shaped_it_are_named(recognizer, recordings):
    renamed = dataclasses.replace(recordings[0], name="new", subject="")
    assert "flatters it: new" in recognizer.evaluate([renamed]).notes[0]


def test_a_prediction_carries_its_posteriors(recognizer, recordings):
    prediction = recognizer.predict(recordings[5], decoder="softmax")
    np.testing.assert_allclose(prediction.posteriors.sum(axis=1), 1, rtol=1e-5)
    likeliest = np.array(recognizer.class_names)[prediction.posteriors.argmax(axis=1)]
    np.testing.assert_array_equal(activities(prediction)[prediction.centres.astype(int)], likeliest)


def test_training_further_keeps_a_network_that_never_saw_the_validation(recognizer, recordings):
    again = lara_jax.fit(recordings[:5], tiny("tcn", learning_rate=1e-9), init=recognizer)
    before, after = recognizer.model.arrays(), again.model.arrays()
    for name in before:
        np.testing.assert_allclose(after[name], before[name], atol=1e-5, err_msg=name)


def test_init_starts_from_the_earlier_weights_and_takes_new_classes(recognizer, recordings):
    frames, names = recordings[5].frames, [*recordings[5].class_names, None]
    labels = [names[label] for label in recordings[5].classes[:750]] + ["a new one"] * 50
    mixed = Recording.from_arrays(frames, labels[::-1], 20, recognizer.channels)
    again = lara_jax.fit(mixed, tiny("tcn", learning_rate=1e-9), init=recognizer)
    kept = [again.class_names.index(name) - 4 for name in recognizer.class_names]
    np.testing.assert_allclose(
        again.logits(frames)[:, kept], recognizer.logits(frames)[:, -3:], atol=1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(5), None), "shape"),
        ((np.zeros((5, 2)), "abc"), "3 labels for 5 frames"),
        ((np.zeros((5, 2)), np.zeros((5, 2))), "one name, or None, for each frame"),
        ((np.zeros((5, 2)), None, 0), "above 0"),
        ((np.zeros((5, 2)), None, 50, ["a", "A"]), "a name of its own"),
    ],
)
def test_wrong_arrays_are_named(arguments, message):
    with refused(message):
        Recording.from_arrays(*arguments)


def test_a_data_frames_columns_go_by_name(recognizer, recordings):
    frames = recordings[5].frames
    table = pl.DataFrame(frames, list(recognizer.channels)).with_row_index("time")[:, ::-1]
    np.testing.assert_array_equal(recognizer.logits(table), recognizer.logits(frames))
    assert Recording.from_arrays(table).channels == recognizer.channels[::-1]
    with refused("lacks the channel acc_x"):
        recognizer.stream().push(table.drop("acc_x"))


def test_numbers_as_labels_keep_their_order_whatever_their_type():
    labels, frames = np.arange(1200) % 120 // 10, np.random.default_rng(0).normal(size=(1200, 2))
    for given in (labels, np.where(frames[:, 0] > 2, np.nan, labels), labels.astype("S")):
        dataset = Dataset.of(Recording.from_arrays(frames, given, 20), "train")
        assert plan.derive_spec(tiny("tcn"), dataset).class_names == tuple(map(str, range(12)))
    with refused("only the class '0'"):
        lara_jax.fit(Recording.from_arrays(frames, 0 * labels, 20), tiny("tcn"))
    with refused("fit takes recordings"):
        lara_jax.fit(frames, labels)


def test_a_model_with_attributes_takes_labels_without(recognizer, recordings):
    bare = dataclasses.replace(recordings[5], attributes=None, attribute_names=())
    scores = recognizer.evaluate(bare)
    assert (scores.default, scores.attributes) == (recognizer.evaluate(recordings[5]).default, {})
    again = lara_jax.fit(bare, tiny("tcn", learning_rate=1e-9), init=recognizer)
    np.testing.assert_allclose(again.logits(bare), recognizer.logits(bare), atol=1e-4)


class Mine(nnx.Module):
    def __init__(self, channels, rngs):
        self.convolution = nnx.Conv(channels, 8, 3, rngs=rngs)
        self.norm, self.dropout = (
            nnx.BatchNorm(8, momentum=0.8, rngs=rngs),
            nnx.Dropout(0.1, rngs=rngs),
        )

    def __call__(self, windows):
        return self.dropout(nnx.relu(self.norm(self.convolution(windows)))).mean(axis=1)


class Changed(Mine):
    def __call__(self, windows):
        return -super().__call__(windows)


class Mixing(Mine):
    def __call__(self, windows):
        return self.convolution(windows).mean(axis=0)


def test_a_module_that_gives_no_row_for_each_window_is_refused(recordings):
    config = tiny("tcnn_custom")
    config.network = Mixing
    with refused(r"to \[batch, features\]: .*it makes"):
        lara_jax.fit(recordings, config)


def test_an_own_network_trains_resumes_streams_and_loads_without_its_code(
    folder, recordings, tmp_path
):
    config = tiny("tcnn_custom", schedule="constant")
    config.network = Mine
    for config.steps in (30, 60):
        train(config, tmp_path, folder)
    config.network = type("Mine", (Changed,), {})
    with refused("has changed"):
        train(config, tmp_path, folder)
    loaded, frames = lara_jax.Recognizer.load(tmp_path), recordings[5].frames
    assert isinstance(loaded.model.network.encoder, exported.Exported)
    assert np.abs(loaded.model.arrays()["encoder/module/norm/mean"]).max() > 0.05
    assert loaded.evaluate(recordings[5]).default.frame_accuracy > 0.75
    stream, offline = loaded.stream(), activities(loaded.predict(frames, causal=True))
    assert all(offline[a.frame] == a.activity for a in stream.push(frames) + stream.flush())
    loaded.save(tmp_path / "again")
    np.testing.assert_array_equal(
        lara_jax.Recognizer.load(tmp_path / "again").logits(frames), loaded.logits(frames)
    )


def test_a_stored_encoder_that_pools_gives_the_whole_stretchs_logits():
    sizes = {"channels": 1, "window": 1, "stride": 1, "rngs": nnx.Rngs(0)}
    encoder = Own(lambda: TCN(**sizes, width=4, dilations=[1], slow=[1], pool=3), **sizes)
    network = Network(encoder, {"out": 2}, nnx.Rngs(1))
    arrays = jax.device_get(by_name(nnx.state(network))) | exported.exported_arrays(encoder, 1)
    frames = np.random.default_rng(0).normal(size=(5000, 1)).astype("f")
    whole = nnx.jit(Network.__call__)(network, frames[None])["out"][0]
    stored = Network(exported.Exported(arrays, 1, 1), {"out": 2}, nnx.Rngs(1))
    np.testing.assert_allclose(infer(stored, [frames])["out"], whole, atol=1e-4)


def test_a_stored_network_that_calls_out_is_refused():
    calling = jax.export.export(jax.jit(jax.numpy.linalg.cholesky))(np.eye(2, dtype="f"))
    with pytest.raises(ValueError, match="calls code outside"):
        exported._loaded(bytes(calling.serialize()))


def test_a_step_trains_only_what_its_filter_lets_through():
    encoder = TCN(channels=1, window=1, stride=1, width=4, dilations=[1], rngs=nnx.Rngs(0))
    network, ones = Network(encoder, {"classes": 2}, nnx.Rngs(1)), np.ones((1, 9), np.int32)
    recipe = Recipe(optax.sgd(1.0), 4, trainable=nnx.PathContains("heads"))
    before = jax.device_get(recipe.initial_state(network))
    pool = Pool(np.ones((1, 9, 1), "f"), ones, ones, np.zeros((1, 9, 0), np.uint8), np.int32([9]))
    after, _ = make_step(nnx.graphdef(network), recipe)(
        before, pool, Runs(ones[:, :1], ones[:, :1])
    )
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(s.others)) for s in (before, after)))
    assert after.weights["heads"]["dense"]["bias"][1] > 0
