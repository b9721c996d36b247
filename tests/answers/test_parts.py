"""The arithmetic of describing moments, classifying them and choosing among them."""

import dataclasses

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from benchmarks.answering import Person
from lara_jax import suggest
from lara_jax.answers import description
from lara_jax.answers.classifier import Classifier, Examples
from lara_jax.answers.description import Blocks, Units, describe
from lara_jax.answers.estimate import estimate_accuracy
from lara_jax.answers.lottery import drawn_answers
from lara_jax.answers.moments import Moments
from lara_jax.answers.questions import herd
from lara_jax.answers.teacher import Teacher
from lara_jax.decoders.emissions import normalised
from tests.support import refused
from tests.wearers import WORK, shift
from tfds_lara import Recording
from tfds_lara.dataset import Dataset

CLASSES = (*WORK, "other")


def workers(*seeds, **options):
    return [dataclasses.replace(shift(seed, **options), name=f"r{seed}") for seed in seeds]


def moments_of(recordings):
    dataset = Dataset.of(recordings, "train")
    return Moments.of(dataset, dataset.summaries, CLASSES), dataset.summaries


def test_blocks_and_spans_are_plain_means(monkeypatch):
    monkeypatch.setattr(description, "_BLOCKS_AT_ONCE", 70)
    frames = np.random.default_rng(0).normal(size=(1203, 3)).astype("f")
    blocks = Blocks.of(frames, 4, np.array([[0, 1, 2]]))
    signals = np.c_[frames, np.linalg.norm(frames, axis=1)][:1200]
    changes = abs(np.diff(signals, axis=0, prepend=signals[:1]))
    for ours, values in zip(blocks, (signals, changes), strict=True):
        np.testing.assert_allclose(ours, values.reshape(300, 4, 4).mean(axis=1), atol=1e-6)
    at = np.arange(100, 200)
    widest = np.split(describe(blocks, Units(0, 1, 1, 1), at)[:, -28:], 7, axis=1)
    level, movement = (uniform_filter1d(series, 81, axis=0) for series in blocks)
    np.testing.assert_allclose(widest[0], level[at], atol=1e-5)
    np.testing.assert_allclose(np.expm1(widest[4]), movement[at], atol=1e-5)


def test_left_out_examples_equal_a_refit_without_them():
    rng = np.random.default_rng(0)
    classes = np.arange(30) % 3
    features = (rng.normal(size=(30, 5)) + classes[:, None]).astype("f")
    fitted = Classifier.fit(Examples(features, classes, np.full(30, 0.1)), 3, trees=5)
    kernel = np.exp(-0.5 * cdist(fitted.points, fitted.points))
    peer = KernelRidge(0.1, kernel="precomputed").fit(kernel[1:, 1:], np.eye(3)[classes[1:]])
    expected = normalised(8 * peer.predict(kernel[:1, 1:]))
    np.testing.assert_allclose(fitted.left_out[:1], expected, atol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_herding_is_the_plain_greedy_choice(seed):
    points, covered = np.split(np.random.default_rng(seed).normal(size=(63, 3)), [60])
    reach = 0.4 * np.sqrt(2 * points.var(axis=0).sum())
    chosen = []
    for _ in range(8):
        sums = [
            np.exp(-cdist(points, [*covered, *points[[*chosen, at]]]).min(axis=1) / reach).sum()
            for at in range(60)
        ]
        chosen.append(np.argmax(sums))
    assert herd(points, covered, np.eye(60, dtype=bool), 8).tolist() == chosen


def test_a_few_answers_label_nearly_everything_and_say_how_well():
    person = Person(workers(1, 2, 3))
    for _ in range(3):
        person.answer(suggest(person.recordings(), 20))
    moments, summaries = moments_of(person.recordings())
    teacher, drawn = Teacher.fit(moments, CLASSES), drawn_answers(moments, summaries)
    truth = np.array([(*one.class_names, "other") for one in person.truth.values()])[
        moments.recordings,
        np.stack([r.classes for r in person.truth.values()])[moments.recordings, moments.frames],
    ]
    right = np.array(CLASSES)[teacher.posteriors().argmax(axis=1)] == truth
    assert right[moments.answered].all()
    assert (moments.answered.sum(), drawn.sum()) == (60, 18)
    _, low, high = estimate_accuracy(teacher, np.ones_like(drawn), drawn)
    assert 0.9 < right.mean() < high
    assert low < right.mean()


def test_every_answer_and_short_label_is_a_moment():
    [one] = workers(1)
    labels = np.full(len(one.frames), None)
    labels[[400, 402, 900, 901]], labels[1500:1600] = ["pack", "seal", "pack", "carry"], "fetch"
    moments, _ = moments_of([Recording.from_arrays(one.frames, labels, one.rate_hz)])
    named = dict(zip(moments.frames, np.array([*CLASSES, None])[moments.classes], strict=True))
    assert {400, 402, 900, 901} <= named.keys()
    assert list(named.values()) == labels[list(named)].tolist()
    assert (np.diff(moments.frames) > 0).all()


def test_an_activity_of_four_seconds_in_eight_minutes_is_found():
    common, rare = workers(1, 2)
    rare.frames[1000:1080] = np.random.default_rng(0).normal(0, 0.001, (80, 18))
    person = Person([common, rare])
    for _ in range(3):
        person.answer(suggest(person.recordings(), 12))
    assert any(name == "r2" and 1000 <= frame < 1080 for name, frame in person.answers)


def test_nothing_is_asked_twice_nor_where_a_person_labelled():
    [one] = workers(1, rounds=1)
    asked = []
    while new := suggest(one, 20, asked=asked):
        assert new == suggest(one, 20, asked=asked)
        asked += new
    frames = [frame for _, frame in asked]
    assert len(set(frames)) == len(frames) > 8
    assert (one.classes[frames] < 0).all()
    with refused("from 1 to 2000"):
        suggest(one, 0)
