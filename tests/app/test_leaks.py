"""Nothing that shaped a model, and nothing that a model said, is scored as unseen truth."""

import csv
import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.evaluate import evaluate
from lara_jax.cli import main
from lara_jax.labels import align
from lara_jax.training import plan
from lara_jax.training.loop import train
from tests.support import CLASSES, refused, tiny, write_folder, write_rows
from tfds_lara import prepare
from tfds_lara.splits import for_training


@pytest.fixture
def workdir(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def data(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "data")


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_scoring_changes_nothing_and_refitting_keeps_what_it_replaces(workdir, data, tmp_path):
    def stored():
        return {path.name: path.read_bytes() for path in workdir.glob("*.*")}

    before, order = (
        stored(),
        write_rows(tmp_path / "order.csv", [("From", "To"), ("fetch", "pack")]),
    )
    replace(data / "r3_labels.csv", "None", "=1+1")
    evaluate(workdir, data)
    assert "--refit stores them" in "".join(evaluate(workdir, transitions=order).notes)
    assert stored() == before
    assert main(["eval", f"--workdir={workdir}", "--refit", f"--transitions={order}"]) == 0
    assert before["decoders.npz"] in stored().values()
    evaluate(workdir, data, refit=True)
    assert Recognizer.load(workdir).decoders.allowed == [["fetch", "pack"]]


@pytest.mark.parametrize("split", ["test", ""])
def test_a_training_recording_under_other_names_is_not_tested(workdir, data, split):
    for path in data.glob("r0*"):
        path.rename(data / path.name.replace("r0", "other"))
    rows = [("other", "Someone", split, 20), ("r5", "person5", split, 20)]
    write_rows(data / "recordings.csv", [("recording", "subject", "split", "rate_hz"), *rows])
    assert list(evaluate(workdir, data).default.people) == ["person5"]


def test_another_day_of_the_one_known_person_is_tested_whole(workdir, data):
    whole = evaluate(workdir, data).default.people["person5"]
    write_rows(
        data / "recordings.csv", [("recording", "subject", "rate_hz"), ("r5", "person0", 20)]
    )
    for path in data.glob("r[0-4]*"):
        path.unlink()
    scores = evaluate(workdir, data)
    assert scores.default.people == {"person0": whole}
    assert "not for new people: person0" in "".join(scores.notes)


def test_a_known_person_with_a_new_recording_is_pointed_out(workdir, data):
    replace(data / "recordings.csv", "person5", "PERSON0")
    assert "not for new people: person0" in "".join(evaluate(workdir, data).notes)


@pytest.fixture
def predicted(trained, data, tmp_path):
    """The data, with a prediction as the test person's labels; and that file's rows."""
    assert (
        main(["predict", f"--workdir={trained}", f"--out={tmp_path / 'out'}", str(data / "r5.csv")])
        == 0
    )
    shutil.copy(tmp_path / "out" / "r5_labels.csv", data)
    return list(csv.reader((data / "r5_labels.csv").read_text().splitlines()))


@pytest.mark.parametrize("columns", [slice(None), slice(-2)], ids=["today's", "0.1.0's"])
def test_a_prediction_is_no_truth(workdir, data, predicted, columns):
    write_rows(data / "r5_labels.csv", [row[columns] for row in predicted])
    with refused("no window .* that a person labelled"):
        evaluate(workdir, data)


def test_predictions_alone_do_not_train(data, predicted):
    write_rows(data / "recordings.csv", [("recording", "rate_hz"), ("r5", 20)])
    with refused("a model's labels are no truth"):
        for_training(prepare(data), 0)


def test_a_correction_trains_with_its_classes_attributes(data, predicted):
    row = next(row for row in predicted if row[2] == CLASSES[0])
    row[2] = "None"
    write_rows(data / "r5_labels.csv", predicted)
    write_rows(
        data / "recordings.csv", [("recording", "rate_hz"), *((f"r{n}", 20) for n in range(6))]
    )
    for seed in range(4):
        dataset = for_training(prepare(data), seed)
        assert "r5" in [summary.name for summary in dataset.split("train")]
    spec = plan.derive_spec(tiny("tcn"), dataset)
    assert spec.codes == [[0, 0, 0], [1, 1, 0], [2, 1, 1]]
    [summary] = [summary for summary in dataset.summaries if summary.name == "r5"]
    assert align(spec, dataset.read(summary)).attributes[int(row[0])].tolist() == [1, 1]

    next(row for row in predicted if row[2].endswith(CLASSES[1]))[2] = "new"
    write_rows(data / "r5_labels.csv", predicted)
    with refused("r5: the rows changed to 'new' still have another class's attributes"):
        plan.derive_spec(tiny("tcn"), for_training(prepare(data), 0))


def test_a_renamed_class_is_other_data(workdir, data):
    replace(data / "r0_labels.csv", "None", "Nothing")
    with refused("trained on other data"):
        train(tiny("tcn"), workdir, data)


def test_a_class_that_only_the_test_split_has_shapes_nothing_and_counts_as_wrong(
    workdir, data, folder
):
    replace(data / "r5_labels.csv", "None", "new")
    assert plan.derive_spec(tiny("tcn"), prepare(data)) == plan.derive_spec(
        tiny("tcn"), prepare(folder)
    )
    scores = evaluate(workdir, data).default
    assert scores.classes["new"].recall == 0 < scores.classes["new"].support


def test_one_recording_is_split_by_time_and_every_class_trains(tmp_path, capsys):
    data = write_folder(tmp_path / "one", [""], frames=2000)
    with (data / "r0_labels.csv").open("a") as labels:
        labels.write("50,100,rare,1,0\n")
    replace(data / "r0_labels.csv", "\n1900,1950,", "\n1900,1950,late ")
    dataset = for_training(prepare(data), 0)
    shares = [
        sum(s.frames for s in dataset.split(split)) / 2000
        for split in ("train", "validation", "test")
    ]
    np.testing.assert_allclose(shares, [0.6, 0.2, 0.2], atol=0.01)
    assert len(plan.derive_spec(tiny("tcn"), dataset).untrained) <= 1
    train(tiny("tcn"), tmp_path / "run", data)
    scores = evaluate(tmp_path / "run")
    assert "their time was split" in "".join(scores.notes)
    assert 150 < scores.windows < 210
