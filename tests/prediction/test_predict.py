import csv
import json
import logging
import shutil

import numpy as np
import polars as pl
import pytest

from lara_jax import Recognizer
from lara_jax.app.pages.study import study_files
from lara_jax.cli import main
from lara_jax.segments import Segment
from lara_jax.study.figures import Labelled
from tests.support import CHANNELS, log_compiles, write_rows
from tfds_lara import InputError, read_recording


def predict(workdir, out, *files):
    return main(["predict", f"--workdir={workdir}", f"--out={out}", *map(str, files)])


def test_predictions_cover_every_frame_and_read_back(trained, folder, tmp_path):
    assert predict(trained, tmp_path, folder / "r5.csv") == 0
    text = (tmp_path / "r5_labels.csv").read_text()
    assert text.startswith("start_frame,end_frame,class,")
    assert ",'=1+1," in text
    assert "<b>x</b>" not in (tmp_path / "report.html").read_text()
    table = pl.read_parquet(tmp_path / "r5_labels.parquet")
    assert table["start_frame"].to_list() == [0, *table["end_frame"][:-1]]
    assert (table["end"][-1], set(table["step"])) == (40, {"fetch", "pack"})

    truth, again = (
        read_recording(folder / "r5.csv"),
        read_recording(shutil.copy(folder / "r5.csv", tmp_path)),
    )
    assert (again.class_names, again.attribute_names, again.notes) == (
        truth.class_names,
        truth.attribute_names,
        (),
    )
    assert (again.classes >= 0).all()
    assert (again.attributes == truth.attributes).all(1)[truth.classes >= 0].mean() > 0.8


def test_labels_are_never_overwritten_but_own_predictions_are(trained, folder, tmp_path, capsys):
    data = shutil.copytree(folder, tmp_path / "data")
    assert predict(trained, data, data / "r5.csv") == 1
    assert (data / "r5_labels.csv").read_bytes() == (folder / "r5_labels.csv").read_bytes()
    out = tmp_path / "out"
    assert [predict(trained, out, data / "r5.csv") for _ in range(2)] == [0, 0]
    (out / "r5_labels.csv").write_text("corrected")
    assert predict(trained, out, data / "r5.csv") == 1
    assert (out / "r5_labels.csv").read_text() == "corrected"
    assert "is not an unchanged prediction" in capsys.readouterr().err


def test_one_bad_file_does_not_stop_the_batch(trained, folder, tmp_path, capsys):
    data = shutil.copytree(folder, tmp_path / "data")
    (data / "r1.csv").write_text("acc_x,acc_y\n" + "1,2\n" * 800)
    assert predict(trained, tmp_path / "out", data, tmp_path / "missing.csv") == 1
    errors = capsys.readouterr().err
    assert "r1 lacks the channel acc_z" in errors
    assert "missing.csv is not a file" in errors
    assert len(list((tmp_path / "out").glob("*_labels.csv"))) == 5


def test_another_rate_order_and_a_gap_in_time(trained, folder, tmp_path):
    recognizer, recording = Recognizer.load(trained), read_recording(folder / "r5.csv")
    times = np.arange(2400) / 60 + 100 * (np.arange(2400) >= 1200)
    rows = np.column_stack([times, np.repeat(recording.frames, 3, axis=0)[:, ::-1]])
    segments = recognizer.predict(
        read_recording(write_rows(tmp_path / "fast.csv", [("Time", *CHANNELS[::-1]), *rows]))
    )
    names = np.repeat(
        [s.activity for s in segments], [s.end_frame - s.start_frame for s in segments]
    )
    assert (names[::3] == np.array(recording.class_names)[recording.classes])[
        recording.classes >= 0
    ].mean() > 0.8
    assert sum(s.end - s.start for s in segments) == pytest.approx(40)


def test_other_lengths_do_not_recompile(trained, folder, caplog):
    recognizer, frames = Recognizer.load(trained), read_recording(folder / "r5.csv").frames
    recognizer.predict(frames)
    with log_compiles(), caplog.at_level(logging.WARNING):
        assert [recognizer.predict(frames[:n])[-1].end_frame for n in (301, 555)] == [301, 555]
    assert not [message for message in caplog.messages if "Compiling" in message]


def test_unknown_decoders_newer_formats_and_damage_are_named(trained, tmp_path):
    with pytest.raises(InputError, match="no decoder 'magic'"):
        Recognizer.load(trained).stream("magic")
    workdir = shutil.copytree(trained, tmp_path / "run")
    (workdir / "model.npz").write_bytes((workdir / "model.npz").read_bytes()[:999])
    with pytest.raises(InputError, match=r"model\.npz is damaged"):
        Recognizer.load(workdir)
    (workdir / "run.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="format version 3"):
        Recognizer.load(workdir)


def test_the_studys_figures(trained):
    spans = [
        (0, 60, "None", "fetch"),
        (60, 90, "None", "pack"),
        (90, 120, "=1+1", "pack"),
        (120, 180, "None", "fetch"),
    ]
    segments = [
        Segment(a, b, name, 0.5, ("low",) * (name != "None"), step, 1000.0 + a, 1000.0 + b)
        for a, b, name, step in spans
    ]
    files = study_files([Labelled("r", "ann", segments)], Recognizer.load(trained).model.spec, [])

    def rows(name):
        return list(csv.reader(files[f"{name}_table.csv"].decode().splitlines()))[1:]

    assert rows("activities")[0] == ["None", "2.5", "0.833333", "2", "75.0", "75.0", "90.0"]
    assert rows("cycles") == [["fetch", "1", "120.0", "120.0", "120.0", "120.0"]]
    assert rows("attributes")[0][:2] == ["low", "0.5"]
    assert ["pack", "'=1+1", "0.5", "0.5"] in rows("by_step")
