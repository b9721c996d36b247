import csv
import shutil

import numpy as np
import polars as pl
import pytest

from lara_jax.app.pages.study import Layout, study_files
from lara_jax.cli import main
from lara_jax.segments import Segment
from lara_jax.study.segment_table import Labelled
from lara_jax.study.study import Study
from tests.support import write_rows
from tests.wearers import CHANNELS, RATE, WORK, shift
from tfds_lara import read_recording
from tfds_lara.between_labels import passed_over


@pytest.fixture(scope="module")
def site(packer, tmp_path_factory):
    """Anna works eight rounds with a break of 100 s. Ben's four lack their sealing."""
    site = tmp_path_factory.mktemp("site")
    packer.save(site / "model")
    (site / "data").mkdir()
    anna, ben = shift(7).frames, shift(8, rounds=4)
    rest = np.random.default_rng(0).normal(anna[0], 0.01 * anna.std(axis=0), (2000, 18))
    frames = {
        "anna_mon": np.insert(anna, 2600, rest, 0),
        "ben_tue": ben.frames[ben.classes != ben.class_names.index("seal")],
    }
    for name, own in frames.items():
        times = 1.8e9 + np.arange(len(own)) / RATE
        write_rows(
            site / "data" / f"{name}.csv", [("time", *CHANNELS), *np.column_stack([times, own])]
        )
    index = [("anna_mon", "Anna", "early", "+01:00"), ("ben_tue", "Ben", "late", "+01:00")]
    write_rows(
        site / "data" / "recordings.csv", [("recording", "subject", "Shift", "utc_offset"), *index]
    )
    return site


def predict(site, out, *flags, files=("",)):
    inputs = (str(site / "data" / name) for name in files)
    return main(["predict", f"--workdir={site / 'model'}", f"--out={out}", *flags, *inputs])


def table(out, name):
    rows = pl.read_csv(out / f"{name}_table.csv").rows(named=True)
    return {next(iter(row.values())): row for row in rows}


def test_a_break_is_unknown_and_spoils_no_cycle(site, tmp_path):
    assert predict(site, tmp_path, files=["anna_mon.csv"]) == 0
    rows, [cycles] = table(tmp_path, "activities"), table(tmp_path, "cycles").values()
    assert rows["(unknown)"]["minutes"] == pytest.approx(100 / 60, abs=0.1)
    assert (cycles["begun"], cycles["mean (s)"]) == (8, pytest.approx(30, rel=0.03))
    for row in map(rows.get, WORK):
        assert row["share low"] < row["share high"]
        assert row["share"] == pytest.approx(48 / 340, abs=0.02)
    page = (tmp_path / "report.html").read_text()
    assert "from 2027-01-15 09:00:00 UTC+01:00" in page
    assert "unlike anything the model has seen" in page
    # As labels, a blank of the model's is no time that a person passed over.
    assert not passed_over(
        read_recording(shutil.copy(site / "data" / "anna_mon.csv", tmp_path))
    ).any()


def test_groups_are_compared_without_names(site, tmp_path):
    groups = write_rows(
        tmp_path / "g.csv", [("Activity", "Group"), ("Seal", "<i>"), ("carry", "=w")]
    )
    out, flags = tmp_path / "out", ("--compare=person", f"--groups={groups}", "--anonymous")
    assert predict(site, out, *flags) == 0
    assert set(table(out, "groups")) == {"<i>", "'=w", "(ungrouped)", "(unknown)"}
    rows = pl.read_csv(out / "comparison_table.csv").rows_by_key(
        "activity", named=True, unique=True
    )
    assert abs(rows["<i>"]["difference (points)"]) == pytest.approx(100 * 48 / 340, abs=3)
    assert (rows["<i>"]["clear"], rows["(ungrouped)"]["value"]) == ("yes", "person 1")
    text = "".join(p.read_text().lower() for p in [out / "report.html", *out.glob("*_table.csv")])
    assert "anna" not in text
    assert "ben_tue" not in text
    assert "<i>" not in (out / "report.html").read_text()
    assert predict(site, out, "--compare=shift") == 0
    assert table(out, "comparison")["early"]["against"] == "late"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--compare=site", "none of"),
        ("--cycle=nap", "carry, fetch"),
        ("--groups=no.csv", "class,group"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_first(site, tmp_path, capsys, flag, message):
    assert predict(site, tmp_path / "out", flag) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_spot_checks_correct_the_shares_and_are_never_lost(site, tmp_path, capsys):
    path = tmp_path / "spot_checks.csv"
    assert predict(site, tmp_path, "--spot-checks=200") == 0
    header, *asked = csv.reader(path.read_text().splitlines())
    assert (header, len(asked), {row[2] for row in asked}) == (
        ["recording", "frame", "class"],
        200,
        {""},
    )

    # The person disagrees with the model, and saves with semicolons.
    answers = [
        (name, frame, "Lunch" if name == "anna_mon" else " PACK") for name, frame, _ in asked
    ]
    path.write_text("".join(f"{';'.join(row)}\n" for row in [header, *answers]))
    assert predict(site, tmp_path, "--spot-checks=200") == 0
    rows = table(tmp_path, "activities")
    assert rows["Lunch"]["share low"] < 340 / 436 < rows["Lunch"]["share high"]
    assert (rows["Lunch"]["share"] + rows["pack"]["share"], rows["seal"]["share"]) == (
        pytest.approx(1),
        0,
    )

    assert table(tmp_path, "by_person")["Ben"]["rests on"].endswith("spot checks")
    (tmp_path / "spot_check_times.csv").write_text("saved again")
    for count in (250, 250, 100):
        assert predict(site, tmp_path, f"--spot-checks={count}") == 0
        assert table(tmp_path, "activities") == rows
        assert pl.read_csv(path)["class"].is_null().to_list() == [False] * 200 + [True] * 50
    saved = path.read_text()
    (tmp_path / "ben_tue_labels.csv").write_text("corrected")
    assert predict(site, tmp_path) == 1
    assert table(tmp_path, "activities") == rows
    (tmp_path / "ben_tue_labels.csv").unlink()
    assert predict(site, tmp_path, "--spot-checks=300", files=["anna_mon.csv"]) == 1
    assert "samples other recordings" in capsys.readouterr().err
    assert path.read_text() == saved
    path.write_text(saved + "ben_tue,999999,pack\n")
    assert predict(site, tmp_path) == 1
    assert "row 252, column 'frame': '999999' is outside" in capsys.readouterr().err


def test_a_persons_notes_stay_and_a_question_mark_is_no_activity(site, tmp_path):
    path = tmp_path / "spot_checks.csv"
    assert predict(site, tmp_path, "--spot-checks=40") == 0
    header, *asked = csv.reader(path.read_text().splitlines())
    names = iter(["Lunch", "?", *["pack"] * 40])
    rows = [
        (name, at, next(names) * (name == "anna_mon"), f"note {at}")
        for name, at, _ in sorted(asked)
    ]
    write_rows(path, [(*header, "why"), *rows])
    assert predict(site, tmp_path, "--spot-checks=50", "--compare=person") == 0
    assert pl.read_csv(path)["why"].to_list() == [row[3] for row in rows] + [None] * 10
    assert "?" not in table(tmp_path, "activities")
    # Nothing tells whether Ben, who has no answers, had lunch.
    [lunch] = (
        pl.read_csv(tmp_path / "comparison_table.csv").filter(activity="Lunch").rows(named=True)
    )
    assert (lunch["clear"], lunch["difference low (points)"]) == (None, None)


def test_eval_scores_the_study_over_all_frames(packer):
    recording = shift(9)
    scores, segments = packer.evaluate(recording), packer.predict(recording)
    frames = dict.fromkeys(packer.class_names, 0)
    for segment in segments:
        frames[segment.activity] += segment.end_frame - segment.start_frame
    assert scores.study.misplaced_time == pytest.approx(
        sum(abs(n / 4800 - 0.2) for n in frames.values()) / 2
    )
    assert scores.study.activities["other"].true_minutes == pytest.approx(0.8)
    assert (scores.study.true_segments, scores.study.segments) == (
        32,
        sum(s.activity in WORK for s in segments),
    )
    assert (scores.study.cycles.true_count, scores.study.cycles.true_mean) == (8, pytest.approx(30))
    assert not np.array(scores.default.confusion)[:, -1].any()


def test_the_figures_of_a_few_segments(packer):
    spans = [
        (0, 60, "seal", "a"),
        (60, 90, "seal", "b"),
        (90, 120, "pack", "b"),
        (120, 180, "seal", "a"),
    ]
    segments = [
        Segment(a, b, name, 0.5, (), step, 1000.0 + a, 1000.0 + b) for a, b, name, step in spans
    ]
    study = Study([Labelled("r", "ann", segments)], packer.class_names)
    files = study_files(study, packer.model.spec, [], Layout())

    def rows(name):
        return list(csv.reader(files[f"{name}_table.csv"].decode().splitlines()))[1:]

    assert rows("activities")[0] == [
        "seal",
        "2.5",
        "0.833333",
        "2",
        "75.0",
        "75.0",
        "90.0",
        *[""] * 8,
    ]
    assert rows("cycles") == [["a", "1", *["120.0"] * 4, "", "", "2", "step"]]
    assert ["b", "pack", "0.5", "0.5", "", "", "", "", "validation"] in rows("by_step")
