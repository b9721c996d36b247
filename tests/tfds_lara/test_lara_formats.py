import ast
import shutil

import numpy as np
import pytest

from tests.support import write_rows
from tfds_lara import InputError, lara, read_recording
from tfds_lara.catalog import scan
from tfds_lara.reading import read_entry
from tfds_lara.simulate import simulate, write_v1

MOCAP = lara.MODALITIES["mocap"]


def write_v3(path, frames, classes, attributes):
    origin = np.random.default_rng(0).uniform(-4000, 4000, (len(frames), 1, 6))
    segments = np.insert(frames.reshape(-1, 21, 6).astype(float), 11, 0, axis=1) + origin
    names = [
        f"Subject01:{s.title().replace('Lower Back', 'LowerBack').replace(' ', '_')}"
        for s in lara.SEGMENTS
    ]
    header = [
        ["Segments"],
        [200],
        ["", "", *(cell for name in names for cell in (name, "", "", "", "", "")), ""],
        ["Frame", "Sub Frame", *lara.AXES * 22],
        ["", "", *["deg", "deg", "deg", "mm", "mm", "mm"] * 22],
    ]
    write_rows(path, [*header, *([n + 1, 0, *row.ravel()] for n, row in enumerate(segments))])
    one_hot = (classes[:, None] == np.arange(8)).astype(int)
    write_rows(
        path.with_name(f"{path.stem}_labels.csv"),
        [[*lara.CLASSES, "None", *lara.ATTRIBUTES], *np.hstack([one_hot, attributes])],
    )
    return path


def write_imu(folder, modality, name="L01_S07_R01"):
    folder.mkdir(parents=True, exist_ok=True)
    channels = lara.MODALITIES[modality].channels
    values = np.arange(3 * len(channels)).reshape(3, -1)
    stamps = ["2019-08-01 10:00:00.990000", "2019-08-01 10:00:01", "2019-08-01 10:00:01"]
    leading = (
        [["", "Time"], *([n, t] for n, t in enumerate(stamps))]
        if modality == "mbientlab"
        else [["Time", "Class"], [0, 4], [10, 4], [20, 7]]
    )
    write_rows(
        folder / f"{name}.csv",
        [[*a, *b] for a, b in zip(leading, [channels, *values], strict=True)],
    )
    write_rows(
        folder / f"{name}_labels.csv",
        [["Class", *range(19)], *([c, *[1.0] * 19] for c in (4.0, 4.0, 7.0))],
    )
    return folder / f"{name}.csv", values


def test_v1_and_v3_give_the_same_recording(tmp_path):
    made = simulate(1, 1, 900)
    made.classes[:20] = -1
    write_v1(made, tmp_path, decimals=18)
    v1 = read_recording(tmp_path / f"{made.name}_norm_data.csv")
    v3 = read_recording(
        write_v3(tmp_path / "L01_S01_R01.csv", made.frames, made.classes, made.attributes)
    )
    for recording in (v1, v3):
        np.testing.assert_allclose(recording.frames, made.frames, atol=1e-9)
        np.testing.assert_array_equal(recording.classes, made.classes)
        np.testing.assert_array_equal(recording.attributes, made.attributes)
        assert (recording.channels, recording.rate_hz, recording.subject) == (
            MOCAP.channels,
            200,
            "S01",
        )
    assert [v1.step_names[s] for s in v1.steps] == [made.step_names[s] for s in made.steps]


@pytest.mark.parametrize("modality", ["mbientlab", "motionminers"])
def test_inertial_units(tmp_path, modality):
    path, values = write_imu(tmp_path, modality)
    recording = read_recording(path)
    np.testing.assert_array_equal(recording.frames, values)
    assert (recording.modality, recording.rate_hz, recording.classes.tolist()) == (
        modality,
        100,
        [4, 4, -1],
    )


@pytest.mark.parametrize(("name", "scenario"), [("L02_S07_R01", "L02"), ("L03_S02_R01", "L01")])
def test_steps_in_both_forms_belong_to_their_scenario(tmp_path, name, scenario):
    path, _ = write_imu(tmp_path, "mbientlab", name)
    (tmp_path / f"{name}_windows.txt").write_text("(0, 1, 3, 4)\n(1, 3, 0, 4)\n")
    from_windows = read_recording(path)
    (tmp_path / f"{name}_windows.txt").unlink()
    write_rows(
        tmp_path / f"{name}_states.csv",
        [["sample", "statelabel", "x"], [0, 3.0, 1], [1, 0.0, 1], [2, 0.0, 1]],
    )
    for recording in (from_windows, read_recording(path)):
        assert [recording.step_names[s] for s in recording.steps] == [
            f"{scenario} step 0{n}" for n in (3, 0, 0)
        ]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("_windows.txt", "(0, 1, 3, print(1))", "row 1: expected"),
        (
            "_labels.csv",
            "class" + ",a" * 19 + ("\n0" + ",0" * 19) * 2,
            "2 rows but L01_S07_R01.csv has 3",
        ),
        ("_labels.csv", "class" + ",a" * 19 + ("\n8" + ",0" * 19) * 3, "row 2, column 'class'"),
        ("_labels.csv", "Standing,Cart" + ",a" * 25, "expected the columns Standing"),
    ],
)
def test_a_wrong_assumption_is_an_error(tmp_path, suffix, text, message):
    path, _ = write_imu(tmp_path, "mbientlab")
    path.with_name(path.stem + suffix).write_text(text)
    with pytest.raises(InputError, match=message):
        read_recording(path)


def test_headers_tell_files_of_one_name_apart(tmp_path):
    write_imu(tmp_path / "a", "mbientlab")
    write_imu(tmp_path / "b", "motionminers")
    write_imu(tmp_path / "__MACOSX", "mbientlab")
    for modality, folder in (("mbientlab", "a"), ("motionminers", "b")):
        catalog = scan(tmp_path, modality)
        assert [entry.signals[0].path.parent.name for entry in catalog.entries] == [folder]
        assert not catalog.problems
    with pytest.raises(InputError, match=r"choose with --config\.modality"):
        scan(tmp_path)


def test_the_real_clip_and_names(real_data, tmp_path):
    path = real_data / "lara" / "mocap_clip.csv"
    clip, frames = read_recording(path), np.loadtxt(path, delimiter=",", skiprows=1, dtype="f")
    np.testing.assert_array_equal(clip.frames, frames)
    assert (clip.channels, clip.classes) == (MOCAP.channels, None)
    v3 = write_v3(
        tmp_path / "L01_S01_R01.csv", frames, np.zeros(220, int), np.zeros((220, 19), int)
    )
    np.testing.assert_allclose(read_recording(v3).frames, frames, atol=1e-9)
    assert tuple((real_data / "lara" / "attrib.txt").read_text().split(",")) == lara.ATTRIBUTES
    assert all(
        map(
            lara.FILE_NAME.fullmatch,
            (real_data / "lara" / "v1_mocap_names.txt").read_text().split(),
        )
    )


def test_the_real_annotation(real_data, tmp_path):
    windows = shutil.copy(real_data / "lara" / "L01_S07_R01_A03_N01_windows.txt", tmp_path)
    path = tmp_path / "L01_S07_R01_A03_N01_norm_data.csv"
    path.write_text(",".join(MOCAP.channels) + "\n" + ("0," * 125 + "0\n") * 24_000)
    recording = read_recording(path)
    for start, end, label, flags in map(
        ast.literal_eval, (tmp_path / windows).read_text().splitlines()
    ):
        assert (recording.classes[start:end] == (label if label < 7 else -1)).all()
        assert (recording.attributes[start:end] == flags).all()


def test_the_annotation_tools_folders_give_the_steps(tmp_path):
    path, _ = write_imu(tmp_path / "labeled", "mbientlab", "L01_S07_R01_A01_N01")
    (tmp_path / "states").mkdir()
    (tmp_path / "states" / "L01_S07_R01_A05_N01_windows.txt").write_text(
        "(0, 1, 3, 4)\n(1, 3, 0, 4)\n"
    )
    [entry] = scan(tmp_path, "mbientlab").entries
    for recording in (read_entry(entry), read_recording(path)):
        assert (recording.steps.tolist(), recording.classes.tolist()) == ([3, 0, 0], [4, 4, -1])
