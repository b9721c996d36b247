"""The server without a browser: its guard, its files and its arithmetic."""

import dataclasses
import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from lara_jax.app.annotation.folder import Folder
from lara_jax.app.annotation.guard import Guard
from lara_jax.app.annotation.jobs import overruled
from lara_jax.app.annotation.labels import Conflict, Edit, Label, checked_share
from lara_jax.app.annotation.mapped import mapped_dataset
from lara_jax.app.annotation.processes import Worker
from lara_jax.app.annotation.rounds import Rounds
from lara_jax.app.annotation.server import application
from lara_jax.app.annotation.signals import Signals
from lara_jax.cli import main
from lara_jax.segments import Segment
from lara_jax.study.segment_table import Labelled
from tests.support import ROOT, write_rows
from tfds_lara import Recording, lara_rules, prepare, read_recording
from tfds_lara.between_labels import passed_over
from tfds_lara.catalog import entry_for, scan
from tfds_lara.figure import find_figure

CASES = ROOT / "tests" / "fixtures" / "cases"


def client_for(path):
    app = application(Folder(path, "mocap"), Rounds(path, None, None, {}), Worker())
    return TestClient(Guard(app, "token"), "http://127.0.0.1:5000/token/api/")


def labels_of(client, name):
    return client.get("recording", params={"recording": name}).json()["labels"]


def edit(client, name, remove=(), add=()):
    return client.post("edit", params={"recording": name}, json={"remove": remove, "add": add})


def named(recording):
    return np.array([*recording.class_names, ""])[recording.with_classes().classes].tolist()


@st.composite
def labellings(draw):
    edges = sorted(draw(st.sets(st.integers(0, 60), max_size=12)))
    kinds = st.tuples(st.sampled_from(["a", "b", ""]), st.sampled_from(["model", "anna"]))
    spans = ((*span, *draw(kinds)) for span in itertools.pairwise(edges))
    return [Label(start, end, name, None, by) for start, end, name, by in spans if name]


def test_only_the_page_itself_is_served(data):
    client, root = client_for(data), "http://127.0.0.1:5000"
    assert client.get("state", headers={"origin": root}).status_code == 200
    assert "lara-jax" in client.get(f"{root}/token/").text
    for path in ("/", "/api/state", "/toke/api/state", "/tokens/", "/ü/"):
        assert client.get(root + path).status_code == 403
    for headers in (
        {"host": "example.test:5000"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ):
        assert client.post("scan", headers=headers).status_code == 403
    assert client.get(f"{root}/token/%2e%2e/server.py").status_code == 404
    (data.parent / "private.mp4").write_text("private")
    (data / "r0.mp4").symlink_to(data.parent / "private.mp4")
    for name in ("r0", "../private"):
        assert client.get("video", params={"recording": name}).status_code == 409


def test_bad_edits_are_refused_and_change_nothing(data):
    client, before = client_for(data), (data / "r0_labels.csv").read_bytes()
    good = {"start": 60, "end": 70, "name": "new"}
    for fields in (
        {"end": 801},
        {"end": 60},
        {"start": 40},
        {"name": " "},
        {"name": "a\nb"},
        {"attributes": ["flying"]},
        {"start": "x"},
    ):
        assert edit(client, "r0", add=[good | fields]).status_code == 409
    assert (data / "r0_labels.csv").read_bytes() == before


@given(labellings(), labellings())
def test_an_edit_applies_once_and_only_to_what_it_saw(before, after):
    change = Edit(before, after)
    assert change.applied(before, 60) == after == change.applied(after, 60)
    if before and not set(before[1:]) >= set(after) and not set(before) <= set(after):
        with pytest.raises(Conflict):
            change.applied([dataclasses.replace(before[0], name="c"), *before[1:]], 60)
    checked = np.zeros(60)
    for label in after:
        checked[label.start : label.end] = label.by != "model"
    assert checked_share(after, 7, 33) == pytest.approx(checked[7:33].mean())


def test_any_labels_are_saved_as_the_readers_read_them(data):
    @given(labellings())
    def check(labels):
        folder = Folder(data, "mocap")
        opened = folder.open("r0")
        folder.save(opened, dataclasses.replace(opened.sheet, labels=labels, attribute_names=()))
        assert Folder(data, "mocap").open("r0").sheet.labels == labels
        expected = [
            next((x.name for x in labels if x.start <= at < x.end), "") for at in range(800)
        ]
        assert named(read_recording(data / "r0.csv")) == expected

    check()


def test_blanks_are_other_only_where_they_were_before(data):
    (data / "r1_labels.csv").unlink()
    client = client_for(data)
    edit(client, "r0", remove=labels_of(client, "r0")[3:4])
    edit(
        client, "r1", add=[{"start": at, "end": at + 90, "name": "a"} for at in range(0, 800, 100)]
    )
    dataset = prepare(data)
    assert [passed_over(dataset.read(s)).sum() for s in dataset.summaries[:2]] == [100, 0]


@pytest.mark.parametrize("case", ["elan_eaf", "boris_tabular", "audacity", "other_column_name"])
def test_another_tools_file_stays_and_the_export_reads_back(case, tmp_path):
    data = shutil.copytree(CASES / f"labels_{case}", tmp_path / "data")
    before, expected = (
        {p: p.read_bytes() for p in data.iterdir()},
        named(read_recording(data / "rec.csv")),
    )
    client = client_for(data)
    first = labels_of(client, "rec")[0]
    assert edit(client, "rec", [first], [first | {"name": "R&D <1>"}]).status_code == 200
    expected[first["start"] : first["end"]] = ["R&D <1>"] * (first["end"] - first["start"])
    assert named(read_recording(data / "rec.csv")) == expected
    assert before == {path: path.read_bytes() for path in before}
    shutil.copy(data / "rec.csv", tmp_path)
    exported = client.get("export", params={"recording": "rec", "form": "elan"})
    (tmp_path / "rec.eaf").write_bytes(exported.content)
    assert named(read_recording(tmp_path / "rec.csv")) == expected
    assert "only LARa's" in client.get("export", params={"recording": "rec", "form": "lara"}).text


def test_the_authors_windows_come_back_as_they_were(real_data, tmp_path):
    [windows] = (real_data / "lara").glob("*_windows.txt")
    header, *rows = (real_data / "lara" / "mocap_clip.csv").read_text().splitlines()
    name, lines = windows.name.removesuffix("_windows.txt"), windows.read_text().splitlines()[:4]
    rows = itertools.islice(itertools.cycle(rows), 2501)
    (tmp_path / f"{name}_norm_data.csv").write_text("\n".join([header, *rows]))
    (tmp_path / windows.name).write_text("\n".join(lines))
    exported = client_for(tmp_path).get("export", params={"recording": name, "form": "lara"})
    assert exported.text.splitlines() == lines


def test_a_new_name_reaches_answers_too(data):
    (data / "answers.csv").write_text("recording;frame;Activity;note\nr0;60;none;kept\n")
    assert client_for(data).post("rename", json={"old": "None", "name": "rest"}).status_code == 200
    assert {n for s in prepare(data).summaries for n in s.class_frames} == {
        "<b>x</b>",
        "=1+1",
        "rest",
    }
    assert "r0,60,rest,kept" in (data / "answers.csv").read_text()


@pytest.mark.parametrize("step", [1, 8, 64, 256])
def test_the_envelope_is_the_least_and_most_of_each_column(step, tmp_path):
    values = np.random.default_rng(0).normal(size=(3000, 2)).round(3).astype("f")
    values[700] = np.nan
    write_rows(tmp_path / "a.csv", [("left", "right"), *values])
    for _ in ("read", "mapped"):
        found = Signals.of(entry_for(tmp_path / "a.csv")).envelope(512, step, 6, [1])[..., 0]
        columns = values[512 : 512 + 6 * step, 1].reshape(6, step)
        np.testing.assert_array_equal(found, np.c_[np.nanmin(columns, 1), np.nanmax(columns, 1)])


@given(labellings())
def test_the_study_takes_a_persons_intervals_over_the_models(labels):
    segments = [
        Segment(0, 25, "a", 0.5, start=0, end=2.5),
        Segment(25, 60, "c", 0.5, start=2.5, end=6),
    ]
    recording = Recording.from_arrays(np.zeros((60, 1)), rate_hz=10)
    found = overruled(Labelled("r", "", segments), recording, labels, "abc").segments
    expected = np.array(["a"] * 25 + ["c"] * 35)
    for one in labels:
        if one.by != "model" and one.end - one.start > 1:
            expected[one.start : one.end] = one.name
    assert [s.name for s in found for _ in range(*s[:2])] == expected.tolist()
    np.testing.assert_allclose(
        [(s.start, s.end) for s in found], np.array([s[:2] for s in found]) / 10
    )


def test_laras_rules():
    assert not any(itertools.starmap(lara_rules.broken_rule, lara_rules.USUAL.items()))
    cart = set(lara_rules.USUAL["Cart"])
    assert not lara_rules.broken_rule("Cart", cart | {"II-E_TorsoRotation"})
    for attributes in (cart | {"I-B_Step"}, cart | {"III-C_NoArms"}, cart - {"IV-D_Cart"}):
        assert lara_rules.broken_rule("Cart", attributes)
    assert "fixed" in lara_rules.broken_rule("Synchronization", cart)


def test_a_pose_has_bones_by_anatomy_and_sensors_have_none(real_data):
    figure = find_figure(read_recording(real_data / "uw_iom" / "S01.csv.gz"))
    bones = {frozenset(figure.skeleton.joints[at].name for at in bone) for bone in figure.bones}
    assert {frozenset(["l_knee", "l_hip"]), frozenset(["r_wrist", "r_elbow"])} <= bones
    assert figure.axes[1] == [0, 0, 1]
    assert not find_figure(read_recording(real_data / "hugadb" / "S05_00.csv.gz"))


def test_the_mapped_data_set_is_the_prepared_one(data):
    def facts(dataset):
        return {
            s.name: (s.split, s.class_frames, s.codes, s.fingerprint) for s in dataset.summaries
        }

    write_rows(
        data / "recordings.csv", [("recording", "rate_hz"), *((f"r{n}", 20) for n in range(6))]
    )
    for answer in ("", "r4,60,new"):
        (data / "answers.csv").write_text(f"recording,frame,class\n{answer}")
        assert facts(mapped_dataset(scan(data).entries, 3)) == facts(prepare(data, split_seed=3))


def test_a_damaged_recording_is_not_left_off_the_list(data):
    (data / "recordings.csv").unlink()
    (data / "cut.csv.gz").write_bytes(b"\x1f\x8b\x08")
    assert "cannot be read: cut" in client_for(data).post("train").text
    assert not (data / "recordings.csv").exists()


def test_mistakes_at_the_start_are_named(data, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    for flags, message in {
        (f"--data={tmp_path / 'none'}",): "is not a folder",
        (f"--data={tmp_path / 'empty'}",): "no files of recordings",
        (f"--data={data}", f"--workdir={data}"): "is not empty",
        (f"--data={data}", "--config.stepz=3"): "unknown config field",
    }.items():
        assert main(["annotate", "--no-browser", *flags]) == 1
        assert message in capsys.readouterr().err
