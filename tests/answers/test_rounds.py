"""From an unlabelled folder to a model, and on from that model."""

import csv
import dataclasses
import shutil

import numpy as np
import pytest

import lara_jax
from benchmarks.answering import Person
from lara_jax import Recognizer, Search
from lara_jax.cli import main
from lara_jax.store import files
from lara_jax.training.checkpoints import Checkpoints
from lara_jax.training.course import Course
from tests.support import activities, refused, tiny, tiny_flags, write_rows
from tests.wearers import CHANNELS, RATE, shift
from tfds_lara import Recording
from tfds_lara.dataset import Dataset

SETTINGS = {"other": True, "steps": 120}


def names(recording):
    return np.array([*recording.class_names, "other"])[recording.classes]


def recall(recognizer, recording, activity):
    return (
        activities(recognizer.predict(recording))[names(recording) == activity] == activity
    ).mean()


def rows(path):
    with path.open() as file:
        return list(csv.reader(file))


def with_sweeping(seed):
    """Where others carry, this person does something that nobody has labelled before."""
    one = shift(seed)
    labels, frames = names(one).astype(object), one.frames.copy()
    frames[labels == "carry"] = frames[labels == "pack"] + np.tile([0.7, -0.7, 0.7, 0, 0, 0], 3)
    labels[labels == "carry"] = "sweep"
    return Recording.from_arrays(frames, labels, RATE, CHANNELS, name=f"r{seed}")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder `data`, and the models `1` and `2` from two rounds of answers."""
    path, truth = tmp_path_factory.mktemp("rounds"), {f"r{n}": shift(n) for n in (1, 2, 3)}
    (data := path / "data").mkdir()
    write_rows(data / "recordings.csv", [("recording", "rate_hz"), *((n, RATE) for n in truth)])
    for name, one in truth.items():
        write_rows(data / f"{name}.csv", [CHANNELS, *one.frames.round(4)])
    model, start = [], tiny_flags("tcn", **SETTINGS)
    for number in (1, 2):
        out = data / f"answers{number}.csv"
        assert main(["suggest", f"--data={data}", *model, "--count=30", f"--out={out}"]) == 0
        header, *asked = rows(out)
        assert (header, len(asked)) == (["recording", "frame"], 30)
        answers = [(name, at, names(truth[name])[int(at)]) for name, at in asked]
        write_rows(out, [(*header, "class"), *answers[1:], (*asked[0], "")])
        model = [f"--workdir={path / str(number)}"]
        assert main(["train", *start, f"--data={data}", *model]) == 0
        start = [f"--init={path / str(number)}", "--config.steps=120"]
    return path


@pytest.fixture(scope="module")
def pupil(home):
    return Recognizer.load(home / "2")


def test_two_rounds_give_a_model_with_every_decoder_and_an_estimate(pupil):
    scores = pupil.evaluate(shift(9))
    assert {"durations", "nethmm", "qda", "hmm", "rf", "gdap"} <= scores.decoders.keys()
    assert min(one.frame_accuracy for one in scores.decoders.values()) > 0.85
    assert pupil.model.spec.other
    value, low, high = pupil.decoders.estimate
    assert low < value < high
    assert low < (activities(pupil.predict(shift(9))) == names(shift(9))).mean()


def test_answers_are_never_overwritten_nor_asked_again(home, capsys):
    data = home / "data"
    before = (data / "answers1.csv").read_bytes()
    for name in ("answers1.csv", "r1.csv", "recordings.csv"):
        assert main(["suggest", f"--data={data}", f"--out={data / name}"]) == 1
        assert "choose another --out" in capsys.readouterr().err
    assert (data / "answers1.csv").read_bytes() == before
    for _ in range(2):
        assert main(["suggest", f"--data={data}", "--count=400", f"--out={home / 'q.csv'}"]) == 0
    asked = [tuple(r[:2]) for f in (*data.glob("answers*"), home / "q.csv") for r in rows(f)[1:]]
    assert len(set(asked)) == len(asked) == 460


def test_mistakes_with_init_are_named(home, capsys):
    for words, message in {
        (f"--init={home / '2'}", f"--workdir={home / '2'}"): "give a new --workdir",
        (f"--init={home / '2'}",): "give --workdir",
        (f"--init={home / 'data'}", f"--workdir={home / '3'}"): "is not a workdir",
        (
            f"--init={home / '2'}",
            f"--workdir={home / '3'}",
            "--config=tcnn_custom",
        ): "a tcn network",
    }.items():
        assert main(["train", *words]) == 1
        assert message in capsys.readouterr().err
    assert main(["eval", f"--workdir={home / '2'}"]) == 1
    assert "the accuracy is about" in capsys.readouterr().err


def test_a_round_resumes_exactly_and_remembers_its_init(home, monkeypatch):
    def save(self, state, history, save=Checkpoints.save):
        if state.updates in (50, 120):
            save(self, state, history)
        if state.updates == 50:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save)
    words = [
        "train",
        f"--workdir={home / 'again'}",
        "--config.checkpoint_seconds=0",
        "--config.steps=120",
    ]
    assert main([*words, f"--init={home / '1'}"]) == 130
    assert main([*words, *tiny_flags("tcn", **SETTINGS)]) == 0
    np.testing.assert_equal(*(files.read_arrays(home / n / "model.npz")[0] for n in ("2", "again")))


@pytest.mark.parametrize("labels", ["answers", "intervals"])
def test_a_new_class_is_learnt_and_an_absent_one_is_kept(pupil, labels):
    new, person = with_sweeping(5), Person([with_sweeping(5)])
    person.answer(("r5", int(at)) for at in np.flatnonzero(names(new) == "sweep")[40::80])
    given = person.recordings() if labels == "answers" else [new]
    again = lara_jax.fit(given, tiny("tcn", **SETTINGS), init=pupil)
    assert recall(again, with_sweeping(6), "sweep") > 0.85
    assert min(recall(again, shift(9), name) for name in ("carry", "pack", "fetch")) > 0.85
    kept = {
        piece.recording.class_names[c] for piece in again.memory for c in {*piece.recording.classes}
    }
    assert {"sweep", "carry"} <= kept
    assert again.decoders.estimate == {"answers": [0.5, 0, 1], "intervals": ()}[labels]
    assert again.run.inherited == pupil.run.seen


def test_a_class_stays_whose_recordings_are_now_tested(pupil):
    known = [dataclasses.replace(shift(n), name=f"t{n}") for n in (1, 2, 3)]
    known = [dataclasses.replace(one, frames=one.frames.round(4)) for one in known]
    dataset = Dataset.of([*known, with_sweeping(5), with_sweeping(6)], "test")
    dataset = dataset.moved({"r5": "train", "r6": "validation"})
    course = Course.of(tiny("tcn", **SETTINGS), dataset, pupil)
    assert not any(summary.rehearsals for summary in course.dataset.summaries)
    assert {"carry", "sweep"} <= {*course.spec.class_names}


def test_a_model_without_its_memory_still_teaches(pupil):
    unlabelled = Recording.from_arrays(shift(5).frames, None, RATE, CHANNELS)
    again = lara_jax.fit(unlabelled, tiny("tcn", **SETTINGS), dataclasses.replace(pupil, memory=()))
    assert again.class_names == pupil.class_names
    assert again.evaluate(shift(9)).default.frame_accuracy > 0.9
    with refused("nothing is labelled yet"):
        lara_jax.fit(unlabelled, tiny("tcn"))


@pytest.mark.parametrize("with_model", [False, True])
def test_stretches_like_an_example_are_of_its_class(pupil, with_model):
    one = shift(9, rounds=12)
    found = Search(one, pupil if with_model else None).like("recording", 330, 430)
    covered = np.concatenate([np.arange(330, 430), *(np.arange(*match[1:3]) for match in found)])
    assert len(found) == 10
    assert len(set(covered)) == len(covered)
    assert (names(one)[covered] == "seal").mean() > 0.95
    assert [match.score for match in found] == sorted((m.score for m in found), reverse=True)


def test_the_command_finds_by_example_and_by_class(home, capsys):
    out = home / "found.csv"
    words = ["find", f"--data={home / 'data'}", f"--workdir={home / '2'}", f"--out={out}"]
    for wish in ("--like=r1:170-270", "--attributes=Pack, not seal"):
        assert main([*words, wish]) == 0
        middles = [(int(start) + int(end)) // 2 for _, start, end, _ in rows(out)[1:]]
        assert names(shift(1))[middles].tolist() == ["pack"] * 10
    for wish, message in {
        "--like=r1:5-99999": "within the frames",
        "--like=r1:50-5": "end after it starts",
        "--like=r7:1-5": "no recording 'r7'",
        "--attributes=flying": "no attribute or class",
    }.items():
        assert main([*words, wish]) == 1
        assert message in capsys.readouterr().err


def test_unchecked_predictions_teach_beside_answers(home, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    words = [f"--workdir={home / '2'}", f"--out={tmp_path / 'study'}", str(data)]
    assert main(["predict", *words]) == 0
    shutil.copy(tmp_path / "study" / "r1_labels.csv", data)
    (data / "answers2.csv").unlink()
    write_rows(data / "answers1.csv", [r for r in rows(data / "answers1.csv") if "seal" not in r])
    words = [*tiny_flags("tcn", **SETTINGS), f"--data={data}", f"--workdir={tmp_path / 'run'}"]
    assert main(["train", *words]) == 0
    assert recall(Recognizer.load(tmp_path / "run"), shift(9), "seal") > 0.8
