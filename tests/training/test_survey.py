import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lara_jax.networks.cues import Cues
from lara_jax.training import plan, survey
from tests.support import tiny
from tfds_lara import Recording
from tfds_lara.dataset import Dataset

CHANNELS = ["acc_x", "acc_y", "acc_z", "switch"]


def dataset_of(frames, seconds=2):
    labels = np.arange(len(frames)) // (20 * seconds) % 2
    return Dataset.of(Recording.from_arrays(frames, labels, 20, CHANNELS), "train")


def signal(length=20_000):
    return np.random.default_rng(0).normal([0, 9, 1, 0], [1, 2, 3, 1], (length, 4)).astype("f")


def test_outliers_change_neither_the_scaling_nor_more_than_their_frames():
    frames = signal()
    clean = plan.derive_spec(tiny("tcn"), dataset_of(frames))
    frames[::2000, 1] = 1e9
    spiked = plan.derive_spec(tiny("tcn"), dataset_of(frames))
    np.testing.assert_allclose(
        [spiked.offset, spiked.scale], [clean.offset, clean.scale], atol=0.02
    )
    np.testing.assert_allclose(clean.scale, [1, 2, 3, 1], rtol=0.02)
    assert spiked.scaled(frames).max() == survey.BOUND


def test_a_channel_that_hardly_ever_moves_is_still_seen():
    frames = signal()
    frames[:, 3] = np.arange(len(frames)) < 5
    assert plan.derive_spec(tiny("tcn"), dataset_of(frames)).scaled(frames)[0, 3] == survey.BOUND


def test_a_sample_of_much_data_is_bounded_and_from_all_over(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_VALUES", 12_000)
    frames = signal()
    frames[:, 3] = np.linspace(0, 1, len(frames))
    values = np.concatenate(survey.draw_sample(dataset_of(frames), CHANNELS, 20, 2).pieces)
    assert values.size == pytest.approx(12_000, rel=0.02)
    assert values[:, 3].mean() == pytest.approx(0.5, abs=0.01)


def test_a_vectors_length_is_the_same_however_it_is_turned():
    frames = signal()
    spec = plan.derive_spec(tiny("tcn"), dataset_of(frames))
    turned = np.hstack([Rotation.from_rotvec([0.1, 0.2, 0]).apply(frames[:, :3]), frames[:, 3:]])
    lengths = np.linalg.norm(frames[:, :3], axis=1)
    for values in (frames, turned.astype("f")):
        found = Cues.from_json(spec.settings["cues"]).with_lengths(
            jnp.array(spec.scaled(values)[None])
        )
        np.testing.assert_allclose(
            found[0, :, 4], (lengths - lengths.mean()) / lengths.std(), atol=0.03
        )


@pytest.mark.parametrize(
    ("seconds", "look_ahead", "pool"), [(2, None, 1), (10, None, 8), (100, None, 16), (10, 1, 1)]
)
def test_context_follows_how_long_activities_last(seconds, look_ahead, pool):
    config = tiny("tcn", look_ahead_seconds=look_ahead, blocks=None)
    assert plan.derive_spec(config, dataset_of(signal(), seconds)).settings.get("pool", 1) == pool


def test_amounts_are_not_turned():
    for frames, turned in ((signal(), 1), (np.abs(signal()), 0)):
        config, dataset = tiny("tcn"), dataset_of(frames)
        recipe = plan.derive_recipe(config, plan.derive_spec(config, dataset), dataset)
        assert len(recipe.geometry.triples) == turned
