import dataclasses
import json
import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.cross_validation import deal_folds
from lara_jax.app.evaluate import evaluate
from lara_jax.app.pages.score_tables import decoder_table
from lara_jax.cli import main
from tests.support import tiny_flags, write_rows
from tfds_lara import InputError, read_recording


@pytest.fixture
def results(trained):
    return json.loads((trained / "eval" / "test" / "metrics.json").read_text())


@pytest.mark.parametrize("decoder", ["gdap", "nn", "qda+steps", "hmm", "rf+steps", "joint"])
def test_frame_accuracy_is_that_of_the_predicted_segments(trained, folder, results, decoder):
    recording = read_recording(folder / "r5.csv")
    segments = Recognizer.load(trained).predict(recording, decoder=decoder)
    names = np.repeat(
        [s.activity for s in segments], [s.end_frame - s.start_frame for s in segments]
    )
    right = (names == np.array(recording.class_names)[recording.classes])[recording.classes >= 0]
    assert results["decoders"][decoder]["frame_accuracy"] == pytest.approx(right.mean())
    # Unit scaling hides the class whose attributes are all zero from the nearest neighbour.
    assert right.mean() > (0.3 if decoder == "nn" else 0.8)


def test_the_report_is_whole_and_names_stay_text(trained, results):
    folder = trained / "eval" / "test"
    page = (folder / "report.html").read_text()
    assert "<b>x</b>" not in page
    assert all(
        part in page
        for part in ("&lt;b&gt;x", "Confusion matrix", "Wrong steps", "Training", "person5")
    )
    assert "\n'=1+1," in (folder / "classes_table.csv").read_text()
    assert results["classes_by_step"]["shares"]["fetch"][2] == 0
    noise = results["step_noise"]["decoders"]["qda+steps"]["weighted_f1"]
    assert noise["mean"][0] == pytest.approx(results["decoders"]["qda+steps"]["weighted_f1"])
    assert "Mutual information" in page


def test_the_papers_figures_stand_only_beside_real_lara(trained, tmp_path):
    scores = evaluate(shutil.copytree(trained, tmp_path / "run"))
    for data, simulated, shown in (
        ("mocap", False, True),
        ("mocap", True, False),
        ("recordings", False, False),
    ):
        assert (
            "2021 accuracy"
            in decoder_table(dataclasses.replace(scores, data=data, simulated=simulated)).headings
        ) == shown


def test_the_test_split_shapes_no_decoder_and_odd_recordings_are_named(trained, folder, tmp_path):
    workdir, data = (
        shutil.copytree(trained, tmp_path / "run"),
        shutil.copytree(folder, tmp_path / "data"),
    )
    write_rows(
        data / "r5_labels.csv",
        [("start_frame", "end_frame", "class", "moving", "low"), (0, 800, "None", 0, 0)],
    )
    write_rows(
        data / "r5_steps.csv",
        [("start_frame", "end_frame", "step"), (0, 100, "new"), (100, 800, "pack")],
    )
    (data / "short.csv").write_text("acc_x,acc_y,acc_z,constant\n1,2,3,7\n")
    (data / "short_labels.csv").write_text("class,moving,low\nNone,0,0\n")
    (data / "recordings.csv").write_text(
        (data / "recordings.csv").read_text() + "short,someone,test,20\n"
    )
    notes = "\n".join(evaluate(workdir, data, refit=True, paper=True).notes)
    assert "short: too short" in notes
    assert "50 of them name a step that the decoders never saw" in notes
    with (
        np.load(workdir / "decoders.npz") as refitted,
        np.load(trained / "decoders.npz") as original,
    ):
        np.testing.assert_equal(dict(refitted), dict(original))
    assert (workdir / "model.npz").read_bytes() == (trained / "model.npz").read_bytes()


def test_folds_test_everyone_once():
    folds = deal_folds(list("abcdefg"), 3, seed=0)
    assert sorted(p for fold in folds for p, split in fold.items() if split == "test") == list(
        "abcdefg"
    )
    assert all(set(fold.values()) == {"train", "validation", "test"} for fold in folds)
    with pytest.raises(InputError, match="3 people"):
        deal_folds(list("abc"), 2, seed=0)


def test_cross_validation_of_a_softmax_tcnn(folder, tmp_path, capsys):
    data = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("*_steps.csv"))
    flags = [
        *tiny_flags("tcnn_custom", head="classes"),
        f"--data={data}",
        f"--workdir={tmp_path / 'runs'}",
    ]
    assert main(["cross-validate", *flags, "--folds=2"]) == 0
    assert "±" in capsys.readouterr().out
    runs = [
        json.loads(path.read_text())["decoders"]["softmax"]
        for path in sorted(tmp_path.rglob("metrics.json"))
    ]
    assert not runs[0]["people"].keys() & runs[1]["people"].keys()
    summary = json.loads((tmp_path / "runs" / "summary.json").read_text())["decoders"]["softmax"][
        "accuracy"
    ]
    assert summary["mean"] == pytest.approx((runs[0]["accuracy"] + runs[1]["accuracy"]) / 2)
    assert summary["mean"] > 0.6
