"""The papers' experiments, on simulated files and with a far smaller network."""

import csv
import json

import pytest

from lara_jax import config
from lara_jax.cli import main
from tfds_lara.simulate import write_shift


def test_every_table_stands_beside_the_published_one(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lara_jax.decoders.fitting.PAPER_TREES", 10)
    monkeypatch.setattr("lara_jax.evaluation.experiments.REPEATS", 2)
    write_shift(tmp_path / "data", people=6, frames=1500)
    small = [f"--config.{field}" for field in ("filters=2", "units=4", "steps=2", "batch_size=8")]
    assert (
        main(["papers", f"--data={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}", *small])
        == 0
    )
    text = capsys.readouterr().out
    for part in (
        "Table 9",
        "Table 11",
        "Table 12",
        "Table 13",
        "2021, Table 1",
        "Figure 5",
        "0.721",
    ):
        assert part in text
    assert "say nothing about LARa" in text
    assert "not the papers' settings: batch_size=8" in text
    _, softmax, _ = csv.reader((tmp_path / "run" / "2020_10_table.csv").read_text().splitlines())
    scores = json.loads(
        (tmp_path / "run" / "softmax" / "eval" / "test" / "metrics.json").read_text()
    )
    assert float(softmax[1]) == pytest.approx(
        100 * scores["decoders"]["softmax"]["accuracy"], abs=1e-4
    )
    assert softmax[2] == "68.88"
    assert json.loads((tmp_path / "run" / "softmax" / "run.json").read_text())["spec"]["heads"] == {
        "classes": 8
    }


def test_the_preset_has_none_of_the_fast_ways():
    paper = config.load("paper")
    assert (paper.run_length, paper.precision, paper.stop_by, paper.batch_size) == (
        1,
        "float32",
        "nn",
        400,
    )
