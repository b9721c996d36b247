"""What earlier releases stored must open and give the same results. Never regenerate a fixture."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from lara_jax import Recognizer, metrics
from lara_jax.app.evaluate import evaluate
from lara_jax.run import seen_in
from lara_jax.store import files
from lara_jax.training.loop import train
from tests.support import tiny, write_folder, write_rows
from tfds_lara import prepare, read_recording, records

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_folder(
        tmp_path_factory.mktemp("stored") / "data", ("train", "validation", "test"), 300
    )


@pytest.mark.parametrize("preset", ["tcn", "tcnn_custom"])
def test_workdirs(preset):
    recognizer, expected = (
        Recognizer.load(FIXTURES / preset),
        np.load(FIXTURES / f"{preset}_expected.npz"),
    )
    np.testing.assert_allclose(recognizer.logits(expected["frames"]), expected["logits"], atol=1e-4)
    for decoder in set(expected) - {"frames", "logits"}:
        # The fixture holds the runs of each window's likeliest class; windows are two frames long.
        posteriors = recognizer.predict(
            expected["frames"], ["pack"] * 300, decoder=decoder
        ).posteriors
        starts, ends, _ = metrics.runs(posteriors.argmax(1))
        certainty = np.add.reduceat(posteriors.max(1), starts) / (ends - starts)
        found = np.column_stack([2 * ends, certainty])
        if preset == "tcnn_custom":
            segments = recognizer.predict(expected["frames"], decoder=decoder)
            found = [(s.end_frame, s.confidence) for s in segments]
        np.testing.assert_allclose(found, expected[decoder], atol=1e-3, err_msg=decoder)


def test_checkpoints(data, tmp_path):
    workdir = shutil.copytree(FIXTURES / "tcnn_custom", tmp_path / "run")
    train(tiny("tcnn_custom", schedule="constant", steps=61), workdir, data)
    assert [row["step"] for row in files.read_json(workdir / "history.json")][-2:] == [60, 61]


def test_records(data):
    source = tfds.builder_from_directory(FIXTURES / "records").as_data_source("test")
    np.testing.assert_equal(
        vars(records.from_example(source[0])), vars(read_recording(data / "r2.csv"))
    )


def test_downloaded_records_open_where_they_lie(data, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "records", tmp_path / "lara" / "recordings" / "1.0.0")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    for _ in range(2):
        assert seen_in(prepare(None, "recordings")) == seen_in(prepare(data))


def test_a_format_1_run_knows_its_people_in_any_letter_case(data, tmp_path):
    workdir, data = (
        shutil.copytree(FIXTURES / "tcn", tmp_path / "run"),
        shutil.copytree(data, tmp_path / "data"),
    )
    rows = [("r0", "PERSON0", "test", 20), ("r2", "person2", "test", 20)]
    write_rows(data / "recordings.csv", [("recording", "subject", "split", "rate_hz"), *rows])
    assert list(evaluate(workdir, data).default.people) == ["person2"]
