import collections
import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.transform import Rotation

from lara_jax.labels import align, label_windows, target_windows
from lara_jax.training import codebook, plan
from lara_jax.training.augment import Geometry, rotate
from lara_jax.training.batches import Batches
from lara_jax.training.objectives import Targets, supervised, with_neighbours
from lara_jax.training.step import cut_batch
from tests.support import tiny, write_folder
from tfds_lara import InputError, Recording, lara, prepare
from tfds_lara.grid import regrid


@pytest.fixture(scope="module")
def dataset(folder):
    return prepare(folder)


def test_scaling_and_codebook_come_from_the_training_split(dataset):
    frames = np.concatenate([dataset.read(summary).frames for summary in dataset.split("train")])
    ranged, standard = (
        plan.derive_spec(tiny("tcn", scaling=kind), dataset) for kind in ("range", "standard")
    )
    np.testing.assert_allclose(
        [ranged.scaled(frames).min(0), ranged.scaled(frames).max(0)],
        [[0] * 4, [1, 1, 1, 0]],
        atol=1e-6,
    )
    np.testing.assert_allclose(
        [standard.scaled(frames).mean(0), standard.scaled(frames).std(0)],
        [[0] * 4, [1, 1, 1, 0]],
        atol=1e-5,
    )
    assert ranged.codes == [[0, 0, 0], [1, 1, 0], [2, 1, 1]]
    assert (ranged.window, ranged.stride) == (2, 2)


def test_the_authors_codebook_has_two_shared_vectors(real_data, dataset):
    codes, _ = codebook.from_file(
        real_data / "lara" / "atts_per_class_lara.txt", lara.CLASSES, lara.ATTRIBUTES
    )
    spec = dataclasses.replace(plan.derive_spec(tiny("tcn"), dataset), codes=codes.tolist())
    assert collections.Counter(np.exp(spec.codebook.log_shares).round(3).tolist())[0.5] == 4


def test_a_codebook_file_with_names(tmp_path):
    (tmp_path / "codes.csv").write_text("low;Class;moving\n1;B;0\n0;a;0\n")
    assert codebook.from_file(tmp_path / "codes.csv", ["a", "b"], ["moving", "low"])[
        0
    ].tolist() == [
        [0, 0, 0],
        [1, 0, 1],
    ]


@pytest.mark.parametrize(
    ("rule", "classes", "flags"),
    [
        ("majority", [0, -1, 1], [0, 0, 1]),
        ("centre", [0, -1, 1], [0, 0, 1]),
        ("authors", [0, 1], [1, 1]),
    ],
)
def test_window_labels(dataset, rule, classes, flags):
    spec = plan.derive_spec(tiny("tcn", window=3, stride=3, labels=rule), dataset)
    attributes = np.uint8([[1, 0, 0, 0, 0, 0, 1, 1, 0]] * 2).T
    labels = np.array([0, 0, 1, 1, -1, -1, 1, 1, -1])
    names = {"class_names": spec.class_names, "attribute_names": spec.attribute_names}
    recording = align(
        spec,
        Recording(
            "r",
            np.zeros((9, 4), "f"),
            spec.channels,
            classes=labels,
            attributes=attributes,
            **names,
        ),
    )
    [stretch] = regrid(recording, spec.channels, None).stretches
    found = target_windows(spec, recording, stretch, 3)
    assert (found[0].tolist(), found[1][:, 0].tolist()) == (classes, flags)


@pytest.mark.parametrize("memory_gib", [4, 4e-5])
def test_batches_hold_true_windows_evenly_also_when_streamed(dataset, memory_gib):
    config = tiny("tcnn_custom", batch_size=202, memory_gib=memory_gib)
    spec = plan.derive_spec(config, dataset)
    truth = {}
    for summary in dataset.split("train"):
        recording = align(spec, dataset.read(summary))
        [stretch] = regrid(recording, spec.channels, spec.rate_hz).stretches
        for start, label in enumerate(label_windows(spec, recording, stretch, 1)[0]):
            truth[spec.scaled(stretch[start : start + 22]).tobytes()] = (summary.name, label)
    batches, network = (
        Batches(config, spec, dataset),
        nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))),
    )
    recipe, seen = plan.derive_recipe(config, spec, dataset), collections.Counter()
    for step in range(36):
        pool, runs = jax.tree.map(lambda x: np.asarray(x)[0], batches(step))
        assert runs.counts.sum() == 202
        frames, _, (classes, *_) = jax.device_get(
            cut_batch(network.encoder, pool, runs, recipe, jax.random.key(0))
        )
        for run, window in np.argwhere(classes >= 0):
            name, label = truth[frames[run, 3 * window : 3 * window + 22].tobytes()]
            assert label == classes[run, window]
            seen[name] += 1
    assert min(seen.values()) > 0.28 * seen.total()
    assert (len(pool.frames) < 2400) == (memory_gib < 1)
    np.testing.assert_array_equal(Batches(config, spec, dataset)(35)[1].starts[0], runs.starts)


def test_no_window_joins_two_short_recordings(tmp_path):
    config, short = (
        tiny("tcnn_custom", window=200),
        prepare(write_folder(tmp_path / "short", frames=150)),
    )
    with pytest.raises(InputError, match="no labelled training window of 200 frames"):
        Batches(config, plan.derive_spec(config, short), short)(0)


def test_losses_equal_their_formulas():
    logits = np.float32([[1, -2, 0.5, 0], [9, 9, 9, 9]])
    expected = (np.log1p(np.exp(-1)) + np.log1p(np.exp(-2))) / 2 + np.log(np.exp(0.5) + 1)
    np.testing.assert_allclose(
        supervised(
            {"attributes": logits[:, :2], "classes": logits[:, 2:]},
            Targets(np.array([1, -1]), np.uint8([[1, 0], [0, 0]]), None),
        ),
        [expected, 0],
        rtol=1e-6,
    )


def test_neighbour_losses_equal_a_loop():
    rng, offsets = np.random.default_rng(0), (-2, 1)
    logits, classes = rng.normal(size=(2, 6, 8)).astype("f"), rng.integers(-1, 3, (2, 6))
    stretches, expected = np.array([[0, 0, 0, 1, 1, 1], [2] * 6]), np.zeros((2, 6))
    for run, window in np.argwhere(classes >= 0):
        for guess, offset in zip(logits[run, window].reshape(2, 4), offsets, strict=True):
            other = window + offset
            inside = 0 <= other < 6 and stretches[run, other] == stretches[run, window]
            target = classes[run, other] + 1 if inside else 0
            expected[run, window] += (np.log(np.exp(guess).sum()) - guess[target]) / 2
    found = with_neighbours(offsets)({"neighbours": logits}, Targets(classes, None, stretches))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_rotation_turns_unscaled_vectors_only():
    channels = ["AccY_L", "AccX_L", "AccZ_L", "head_RX", "head_RY", "head_RZ", "max"]
    assert plan.find_triples(channels).tolist() == [[1, 0, 2]]
    rng, turn = np.random.default_rng(0), Rotation.from_rotvec([0.3, -1, 0.5])
    raw, offset, scale = (
        rng.normal(size=(5, 7)),
        rng.normal(size=7).astype("f"),
        rng.uniform(1, 9, 7).astype("f"),
    )
    scaled = rotate(
        np.float32((raw - offset) / scale)[None],
        np.float32(turn.as_matrix())[None],
        Geometry(plan.find_triples(channels), offset, scale),
    )
    raw[:, [1, 0, 2]] = turn.inv().apply(raw[:, [1, 0, 2]])
    np.testing.assert_allclose(scaled[0] * scale + offset, raw, atol=1e-5)
