import json
import logging
import shutil

import numpy as np
import polars as pl
import pytest

from lara_jax import Recognizer
from lara_jax.app.inputs import find_inputs
from lara_jax.app.predict import predict_files
from lara_jax.cli import main
from tests.support import CHANNELS, log_compiles, refused, write_rows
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


@pytest.fixture
def rows(folder):
    return (folder / "r5.csv").read_text()


def test_every_file_of_a_folder_is_read_or_named(trained, rows, tmp_path, capsys):
    for name in ("packing_table.csv", "stairs_steps.csv", "tuesday.tsv", "README.txt", "a.xlsx"):
        (tmp_path / name).write_text("Hello" if "README" in name else rows.replace(",", "\t"))
    for _ in range(2):  # The second time, the results lie among the inputs.
        assert predict(trained, tmp_path / "out", tmp_path, "--rate-hz=20") == 0
        found = sorted(path.name for path in (tmp_path / "out").glob("*_labels.csv"))
        assert found == [
            f"{name}_labels.csv" for name in ("packing_table", "stairs_steps", "tuesday")
        ]
        assert "a.xlsx, README.txt" in capsys.readouterr().err


def test_two_files_of_one_name_lose_nothing_and_leave_nothing_stale(trained, folder, tmp_path):
    for person, number in (("anna", 4), ("ben", 5)):
        (tmp_path / person).mkdir()
        shutil.copy(folder / f"r{number}.csv", tmp_path / person / "imu.csv")
    write_rows(tmp_path / "anna" / "recordings.csv", [("recording", "subject"), ("imu", "Anna")])
    out, files = tmp_path / "out", [tmp_path / person / "imu.csv" for person in ("anna", "ben")]
    assert predict(trained, out, files[0], "--rate-hz=20") == 0
    annas = {path.name: path.read_bytes() for path in out.glob("[!.]*")}
    assert predict(trained, out, files[1], "--rate-hz=20") == 0
    assert {path.name: path.read_bytes() for path in (out / "earlier" / "1").iterdir()} == annas
    assert not (out / "by_person_table.csv").exists()
    assert predict(trained, out, *files, "--rate-hz=20") == 0
    assert (out / "anna_imu_labels.csv").read_bytes() == annas["imu_labels.csv"]


def test_a_file_without_a_rate_is_refused(trained, rows, tmp_path, capsys):
    (tmp_path / "a.csv").write_text(rows)
    assert predict(trained, tmp_path / "out", tmp_path / "a.csv") == 1
    assert "give --rate-hz" in capsys.readouterr().err
    with pytest.raises(InputError, match="no sample rate"):
        Recognizer.load(trained).predict(read_recording(tmp_path / "a.csv"))


@pytest.mark.parametrize("jump", [1.7e9, 20 * 86400], ids=["set late", "a pause of weeks"])
def test_a_clock_that_jumps_costs_nothing(trained, folder, tmp_path, jump):
    times = np.arange(800) / 20 + jump * (np.arange(800) >= 400)
    frames = read_recording(folder / "r5.csv").frames
    write_rows(tmp_path / "a.csv", [("time", *CHANNELS), *np.column_stack([times, frames])])
    assert predict(trained, tmp_path / "out", tmp_path / "a.csv") == 0
    assert pl.read_csv(tmp_path / "out" / "activities_table.csv")["minutes"].sum() == pytest.approx(
        2 / 3, abs=1e-3
    )
    assert (tmp_path / "out" / "report.html").read_text().count('class="lanes strips"') == 1


def test_a_scanners_log_gives_cycle_times(trained, rows, tmp_path):
    (tmp_path / "a.csv").write_text(rows)
    (tmp_path / "a_cycles.csv").write_text("time\n5\n15\n35\n")
    assert predict(trained, tmp_path / "out", tmp_path, "--rate-hz=20") == 0
    assert "(scanner),2,15.0,15.0,10.0,20.0" in (tmp_path / "out" / "cycles_table.csv").read_text()


def test_a_folder_of_sensors_is_known_without_one_and_takes_no_results(trained, tmp_path):
    (shift := tmp_path / "shift").mkdir()
    for name in ("acc", "other"):
        write_rows(shift / f"{name}.csv", [("time", "x", "y", "z"), (0, 1, 2, 3), (0.05, 2, 3, 4)])
    assert list(find_inputs([shift], ["acc_x", "other_x", "band_x"]).entries) == ["shift"]
    write_rows(tmp_path / "recordings.csv", [("recording",), ("shift",)])
    with refused("would count as its sensors"):
        predict_files(Recognizer.load(trained), [shift], shift)


def test_a_tilde_in_a_flag_is_the_home_folder(trained, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main(["predict", f"--workdir={trained}", "--out=~/study", str(folder / "r5.csv")]) == 0
    assert (tmp_path / "study" / "report.html").exists()
