"""Folders with unlabelled recordings, moments and files of answers."""

import shutil

import numpy as np
import pytest

from tests.support import refused, write_rows
from tfds_lara import prepare, read_recording
from tfds_lara.between_labels import with_other
from tfds_lara.check import check
from tfds_lara.splits import for_training


@pytest.fixture
def data(folder, tmp_path):
    """Without splits, and with no labels for the last two people."""
    path = shutil.copytree(folder, tmp_path / "data")
    write_rows(
        path / "recordings.csv", [("recording", "rate_hz"), *((f"r{n}", 20) for n in range(6))]
    )
    for number in (4, 5):
        (path / f"r{number}_labels.csv").unlink()
    return path


def labels(path):
    one = read_recording(path)
    return {int(at): one.class_names[one.classes[at]] for at in np.flatnonzero(one.classes >= 0)}


@pytest.mark.parametrize("seed", range(3))
def test_people_without_intervals_always_train(data, seed):
    (data / "answers.csv").write_text("recording,frame,class\nr4,7,walk\n")
    splits = {s.name: s.split for s in for_training(prepare(data, split_seed=seed), seed).summaries}
    assert (splits.pop("r4"), splits.pop("r5")) == ("train", "train")
    assert set(splits.values()) == {"train", "validation", "test"}


def test_among_answers_nothing_is_held_out_and_no_blank_is_other(data):
    for number in range(4):
        rows = [(at, at + 1, "ab"[at % 2]) for at in range(5, 200, 33)]
        rows += [(at, at + 20, "a") for at in range(250, 800, 150)]
        write_rows(data / f"r{number}_labels.csv", [("start_frame", "end_frame", "class"), *rows])
    dataset = for_training(prepare(data), 0)
    assert {s.split for s in dataset.summaries} == {"train"}
    assert not with_other(dataset).has_other
    lines, problems = check(data)
    assert not problems
    assert "24 answers and 16 intervals: a teacher labels the rest, and nothing validates" in lines
    assert "without labels: r4, r5" in lines


def test_answers_as_people_save_them(data, monkeypatch):
    (data / "answers1.csv").write_text("recording,frame,class\nr4,7,walk\nr4,90,?\nr4,30,\n")
    (data / "Answers 2.CSV").write_text("Recording;Frame;Activity\n\nR4;30; pick\nr4;7;Walk\n")
    (data / "answers3.csv").write_text("recording,frame\nr4,50\n")
    assert {at: name.lower() for at, name in labels(data / "r4.csv").items()} == {
        7: "walk",
        30: "pick",
    }
    before = prepare(data).summaries
    monkeypatch.setattr("tfds_lara.builder.read_for_dataset", None)  # No file is read again.
    (data / "answers3.csv").write_text("recording,frame,class\nr4,50,walk\n")
    assert [sum(s.moments for s in own) for own in (before, prepare(data).summaries)] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class\nr4,7,walk\nr4,7,pick", "row 3: 'pick' contradicts .*row 2"),
        ("class\nr9,7,walk", "'r9' is not in recordings.csv"),
        ("class\nr4,800,walk", "row 2: r4.csv has the frames 0 to 799"),
        ("class\nr4,7.5,walk", "not an integer"),
        ("clas\nr4,7,walk", "no column 'class'"),
    ],
)
def test_a_wrong_answer_is_named(data, text, message):
    (data / "answers.csv").write_text(f"recording,frame,{text}\n")
    with refused(message):
        read_recording(data / "r4.csv")


def test_check_names_each_bad_file_and_a_likely_slip(data):
    rows = [
        ("r4", at, name)
        for at, name in zip(range(0, 99, 9), ("Walk", "walk", "walk", "wlak"), strict=False)
    ]
    write_rows(data / "answers1.csv", [("recording", "frame", "class"), *rows])
    assert read_recording(data / "r4.csv").class_names == ("walk", "wlak")
    (data / "answers2.csv").write_text("recording,frame,class\nr4,2.5,walk\n")
    (data / "answers3.csv").write_text("recording,frame,class\nr9,2,walk\n")
    lines, problems = check(data)
    assert len(problems) == 2
    assert any("'wlak' has 1 answer(s): if it is a slip for 'walk'" in line for line in lines)


def test_a_moment_holds_within_an_interval_and_needs_no_attributes(data):
    rows = "start_frame,end_frame,class,low\n3,4,pick,\n0,6,walk,1\n"
    (data / "r4_labels.csv").write_text(rows)
    assert list(labels(data / "r4.csv").values()) == ["walk"] * 3 + ["pick"] + ["walk"] * 2
