"""Clocks, layouts, values and labels of kinds that no fixture shows."""

import io
import json
import shutil

import c3d
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lara_jax.cli import main
from tests.support import refused, write_rows
from tfds_lara import read_recording
from tfds_lara.formats import mocap
from tfds_lara.grid import regrid

NOISE = np.random.default_rng(0).normal(size=(600, 3)).round(3)
INDEX = np.arange(600)


def read(folder, rows, labels=None, suffix="_labels.csv", **settings):
    write_rows(folder / "a.csv", rows)
    write_rows(folder / "recordings.csv", [("recording", *settings), ("a", *settings.values())])
    if labels:
        (folder / f"a{suffix}").write_text(labels)
    return read_recording(folder / "a.csv")


def timed(stamps, name="time", values=NOISE):
    return [
        (name, "x", "y", "z"),
        *((stamp, *row) for stamp, row in zip(stamps, values, strict=False)),
    ]


def borders(recording):
    return (np.flatnonzero(np.diff(recording.classes)) + 1).tolist()


@given(
    st.sampled_from([5, 25, 51.2, 400]),
    st.sampled_from([1, 1e3, 1e6, 1e9]),
    st.sampled_from([0, 1.7e9]),
)
def test_any_unit_gives_the_true_rate(tmp_path_factory, rate_hz, unit, start):
    stamps = [f"{stamp:.6f}" for stamp in (start + INDEX / rate_hz) * unit]
    assert read(tmp_path_factory.mktemp("unit"), timed(stamps)).rate_hz == pytest.approx(
        rate_hz, rel=1e-3
    )


@given(st.integers(2, 25), st.integers(0, 99))
def test_bursts_with_jitter_give_even_frames(tmp_path_factory, burst, seed):
    arrivals = np.arange(600) * burst / 50 + np.random.default_rng(seed).uniform(
        0, 0.3 * burst / 50, 600
    )
    recording = read(tmp_path_factory.mktemp("bursts"), timed(arrivals[INDEX // burst].round(3)))
    assert recording.rate_hz == pytest.approx(50, rel=0.02)
    np.testing.assert_allclose(regrid(recording, "xyz", None).stretches[0][:], NOISE, atol=1e-6)


@pytest.mark.parametrize("column", ["SampleTimeFine", "PacketCounter"])
def test_mostly_lost_packets_keep_the_stated_rate_and_the_length(tmp_path, column):
    ticks = np.cumsum(np.random.default_rng(0).choice([1, 2, 2, 3], 600))
    stamps = (
        (2**32 - 10**6 + ticks * 16667) % 2**32 if "Time" in column else (65000 + ticks) % 2**16
    )
    recording = read(tmp_path, [("OutputRate:", "60Hz"), (), *timed(stamps, column)])
    assert (recording.rate_hz, recording.channels) == (60, ("x", "y", "z"))
    assert len(regrid(recording, "xyz", None).stretches[0]) == np.ptp(ticks) + 1


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (timed(INDEX / 50), {"spilt": "test", "age": 30}, "has 'spilt' for 'split': correct"),
        (timed(INDEX / 50, values=[(1, 2, "0.5 g")] * 9), {}, "'0.5 g' is not a finite number"),
        (timed(INDEX), {}, "1 Hz or 1000 Hz: give rate_hz or time_unit"),
        (timed(INDEX * 20, "time (s)"), {}, "0.05 Hz, which cannot be right; give time_unit"),
        (timed(INDEX / 50), {"rate_hz": 30}, "gives 50 Hz but rate_hz says 30"),
        (timed(INDEX % 300 / 50), {}, "row 302: time runs backwards.*time_column=none"),
        (
            timed(INDEX / 50),
            {"rate_hz": "fast"},
            "row 2, column 'rate_hz': 'fast' is not a sample rate",
        ),
    ],
)
def test_what_cannot_be_known_names_its_setting(tmp_path, rows, settings, message):
    with refused(message):
        read(tmp_path, rows, **settings)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (timed(INDEX), {"rate_hz": 50}),
        (timed(INDEX * 20, "time (s)"), {"time_unit": "ms"}),
        (timed(INDEX % 300 / 50), {"time_column": "none", "rate_hz": 50}),
        (timed(f"01/02/2024 10:00:{n / 50:05.2f}" for n in INDEX), {"day_first": "yes"}),
        ([("Left wrist", "Monday", "shift", "two"), *timed(INDEX / 50)], {}),
        ([("t", "x", "y", "z"), ("ms", "mg", "mg", "mg"), *timed(INDEX * 20)[1:]], {}),
        ([("# Sampling frequency: 0.05 kHz",), ("x", "y", "z"), *NOISE], {}),
        (timed(INDEX * 20 + 77, "boot"), {}),
        (timed(INDEX / 3000, "Time (min)"), {}),
        ([("t", "x", "y", "z"), ("min", "g", "g", "g"), *timed(INDEX / 3000)[1:]], {}),
        ([(";Headers", "time", "x", "y", "z"), *timed(INDEX / 50)[1:], (";shutdown",)], {}),
        (
            [
                ("x", "y", "z", "field.header.seq", "accuracy"),
                *((*NOISE[n], n + 7, 3) for n in INDEX),
            ],
            {"rate_hz": 50},
        ),
        (
            [
                ("rtcDate", "rtcTime", "x", "y", "z"),
                *(("03/29/2024", f"10:00:{n / 50:05.2f}", *NOISE[n]) for n in INDEX),
            ],
            {},
        ),
        (timed(INDEX[::-1] / 50, values=NOISE[::-1]), {}),
    ],
)
def test_what_settles_a_file(tmp_path, rows, settings):
    recording = read(tmp_path, rows, **settings)
    assert (recording.rate_hz, recording.channels) == (50, ("x", "y", "z"))
    np.testing.assert_allclose(recording.frames, NOISE, atol=1e-6)


def test_bookkeeping_is_no_channel_and_measurements_with_such_words_are(tmp_path):
    others = [
        "millis",
        "timestamp_unix",
        "target",
        "activity_code",
        "Battery (%)",
        "seq_no",
        "UTC_Valid",
    ]
    own = ["stride_time", "left_index_x", "steps"]
    rows = [(*others, *own), *((20 * n, 1.7e9 + n / 50, 1, 2, 99, n, 1, *NOISE[n]) for n in INDEX)]
    assert read(tmp_path, rows).channels == tuple(own)
    assert read(tmp_path, rows, keep="target", ignore="steps").channels == ("target", *own[:2])


@pytest.mark.parametrize("sensors", [("acc", "gyro"), ("1", "2")])
@pytest.mark.parametrize("burst", [1, 10])
def test_sensors_that_take_turns_are_told_apart(tmp_path, sensors, burst):
    rows = [
        (n / 50, sensor, *sign * NOISE[n])
        for first in INDEX[::burst]
        for sensor, sign in zip(sensors, (1, -1), strict=True)
        for n in range(first, first + burst)
    ]
    recording = read(tmp_path, [("time", "Sensor ID", "x", "y", "z"), *rows])
    assert recording.channels == tuple(f"{sensor}_{axis}" for sensor in sensors for axis in "xyz")
    np.testing.assert_allclose(recording.frames, np.hstack([NOISE, -NOISE]), atol=1e-5)


@given(st.integers(1, 3), st.integers(0, 2), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_spaces_and_empty_rows_change_nothing(tmp_path_factory, gap, margin, end):
    lines = (
        " " * margin + (" " * gap).join(map(str, row)) + " " * margin + end
        for row in timed(INDEX / 50)
    )
    (path := tmp_path_factory.mktemp("spaces") / "a.txt").write_text("".join(lines))
    np.testing.assert_allclose(read_recording(path).frames, NOISE, atol=1e-6)


@pytest.mark.filterwarnings("ignore:No analog data")
@pytest.mark.parametrize("scale", [-1.0, 0.01], ids=["floats", "integers"])
@pytest.mark.parametrize("analog", [0, 3])
def test_c3d_points_at_once_equal_the_librarys(scale, analog):
    points = np.zeros((50, 4, 5), np.float32)
    points[..., :3], points[7, 2, 3] = NOISE[:200].reshape(50, 4, 3), -1
    writer, content = c3d.Writer(50.0, 100.0 * bool(analog), scale), io.BytesIO()
    writer.set_point_labels(list("abcd"))
    writer.set_analog_labels(list("xyz")[: max(analog, 1)])
    writer.add_frames([(own, np.ones((analog, 2 * bool(analog)))) for own in points])
    writer.write(content)
    plain, fast = (
        points_of(c3d.Reader(content), content.getvalue())
        for points_of in (mocap._points, mocap._points_at_once)
    )
    assert np.argwhere(fast[..., 3] < 0).tolist() == [[7, 2]]
    np.testing.assert_allclose(fast[..., :3], plain[..., :3], atol=1e-6)


def test_a_channel_at_one_hertz_is_interpolated(tmp_path):
    rows = [("x", "pulse"), *((NOISE[n, 0], "" if n % 50 else n) for n in INDEX)]
    recording = read(tmp_path, rows, rate_hz=50)
    np.testing.assert_allclose(recording.frames[:, 1], INDEX.clip(0, 550))


def test_real_stillness_and_real_impacts_are_signal(tmp_path):
    rng, values = np.random.default_rng(0), NOISE.copy()
    values[100:500] = np.cumsum(rng.random((400, 3)) < 0.015, axis=0) % 2 / 64
    values[550:556, 0] = 200, -90, 40, -20, 8, -3
    assert np.isfinite(read(tmp_path, timed(INDEX / 50, values=values)).frames).all()


def test_one_stuck_sensor_of_two_is_named_unless_it_is_to_be_kept(tmp_path):
    values = np.hstack([NOISE, NOISE[::-1]])
    values[200:400, 3:] = values[200, 3:]
    rows = [[f"{place}_acc_{axis}" for place in ("left", "right") for axis in "xyz"], *values]
    recording = read(tmp_path, rows, rate_hz=50)
    assert np.isnan(recording.frames).sum(axis=0).tolist() == [0, 0, 0, 200, 200, 200]
    assert "rows 202 to 401 (right_acc_x" in recording.notes[0]
    assert np.isfinite(read(tmp_path, rows, rate_hz=50, suspect_values="keep").frames).all()


def local(seconds):
    return f"2024-10-27 02:{seconds // 60 % 60:02.0f}:{seconds % 60:05.2f}"


@pytest.mark.parametrize(
    ("stamps", "labels", "settings"),
    [
        (INDEX / 50, "start_ms,end_ms,class\n2000,8000,a\n", {}),
        (INDEX / 50, "onset,duration,class\n2,6,a\n", {}),
        (INDEX / 50 + 1, "Begin Time - msec,End Time - msec,tier\n2000,8000,a\n", {}),
        (INDEX / 50, "Onset (s);Offset (s);Activity\n1,5;7,5;a\n", {"labels_offset": 0.5}),
        (1.7e12 + INDEX * 20, "start,end,class\n2,8,a\n", {}),
        (1.7e12 + INDEX * 20, "start,end,class\n1700000002000,1700000008000,a\n", {}),
        (
            1.7e12 + INDEX * 20,
            "start,end,class\n2023-11-14 23:13:22,2023-11-14 23:13:28,a\n",
            {"utc_offset": "+01:00"},
        ),
        (INDEX / 50 + 1.7e9 * (INDEX > 300), "start,end,class\n2,1700000008,a\n", {}),
        (
            [local(3594 + n / 50) for n in INDEX],
            f"start,end,class\n{local(3596)},{local(2)},a\n",
            {},
        ),
    ],
)
def test_labels_follow_the_signals_clock(tmp_path, stamps, labels, settings):
    assert borders(read(tmp_path, timed(stamps), labels, **settings)) == [100, 400]


def tier(name, *annotations):
    return f'<TIER TIER_ID="{name}">{"".join(f"<ANNOTATION>{a}</ANNOTATION>" for a in annotations)}</TIER>'


VALUE = "<ANNOTATION_VALUE>{}</ANNOTATION_VALUE>"
ELAN = (
    '<ANNOTATION_DOCUMENT><TIME_ORDER><TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="2000"/>'
    '<TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="8000"/></TIME_ORDER>'
    + tier(
        "one",
        f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">{VALUE.format("no")}</ALIGNABLE_ANNOTATION>',
    )
    + tier(
        "two",
        f'<REF_ANNOTATION ANNOTATION_ID="2" ANNOTATION_REF="1">{VALUE.format("yes")}</REF_ANNOTATION>',
    )
    + "</ANNOTATION_DOCUMENT>"
)
STUDIO = [
    {"completed_by": by, "result": [{"value": {"start": 2, "end": 8, "timeserieslabels": [name]}}]}
    for by, name in (("one", "no"), ("two", "yes"))
]


@pytest.mark.parametrize(
    ("labels", "suffix", "setting"),
    [
        (ELAN, "_labels.eaf", "class_column"),
        ("start,end,one,two\n2,8,no,yes\n", "_labels.csv", "class_column"),
        (
            "Subject,Behavior,Behavior type,Start (s),Stop (s)\none,no,STATE,2,8\ntwo,yes,STATE,2,8\n",
            "_labels.csv",
            "labels_subject",
        ),
        (json.dumps([{"annotations": STUDIO}]), "_labels.json", "labels_subject"),
    ],
)
def test_a_choice_is_listed_and_can_be_made(tmp_path, labels, suffix, setting):
    with refused(rf"\(one, two\): name one as {setting} in recordings.csv"):
        read(tmp_path, timed(INDEX / 50), labels, suffix)
    recording = read(tmp_path, timed(INDEX / 50), labels, suffix, **{setting: "Two"})
    assert (recording.class_names, borders(recording)) == (("yes",), [100, 400])


def test_a_scanners_log_marks_steps_and_cycles(tmp_path):
    log = "time,box,item\n2,A,1\n3,A,2\n8,B,3\n"
    settings = {
        "steps_file": "a_log.csv",
        "step_column": "item",
        "cycles_file": "a_log.csv",
        "cycle_column": "box",
    }
    recording = read(tmp_path, timed(INDEX / 50), log, "_log.csv", **settings)
    assert recording.cycle_starts.tolist() == [100, 400]
    assert recording.steps[[99, 100, 150, 400]].tolist() == [-1, 0, 1, 2]


def test_steps_in_frames_that_the_recording_lacks_are_refused(tmp_path):
    with refused("the frames of another recording"):
        read(tmp_path, timed(INDEX / 50), "start_frame,end_frame,step\n100,9000,a\n", "_steps.csv")


def test_cycles_come_from_a_tier(tmp_path):
    recording = read(tmp_path, timed(INDEX / 50), ELAN, "_cycles.eaf", cycle_column="two")
    assert recording.cycle_starts.tolist() == [100]


def test_a_sensor_may_be_hundreds_of_times_slower_than_another(tmp_path):
    (tmp_path / "a").mkdir()
    write_rows(tmp_path / "a" / "imu.csv", timed(1.7e9 + INDEX / 200))
    write_rows(tmp_path / "a" / "air.csv", [("time_s", "p"), *((1.7e9 + n, n) for n in range(4))])
    recording = read_recording(tmp_path / "a")
    found = recording.frames[:, recording.channels.index("air_p")]
    np.testing.assert_allclose(found[:600], INDEX / 200, atol=0.011)  # A hundredth of a tick snaps.


def test_a_file_without_a_header_may_start_with_an_empty_column(tmp_path):
    recording = read(tmp_path, [("", *row) for row in NOISE], rate_hz=50)
    np.testing.assert_allclose(recording.frames, NOISE, atol=1e-6)


def write_sensors(folder, date, late=0):
    """Sine waves of the true time, at 50 Hz with a gap, and at 200 Hz from two seconds later."""
    folder.mkdir()
    for name, times, wrong in (
        ("Acc", np.r_[0:500, 600:900] / 50, 0),
        ("Gyr", np.r_[400:3600] / 200, late),
    ):
        rows = zip(1.7e12 + 1000 * (times + wrong), np.sin(times), np.cos(times), strict=True)
        write_rows(
            folder / f"Anna_{date}T10.00.00.000_C5A1B2C3D4E5_{name}_1.4.5.csv",
            [("epoch (ms)", "x", "y"), *rows],
        )


def test_sensors_share_one_grid_and_names_that_hold_no_date(tmp_path):
    write_sensors(tmp_path / "monday", "2024-05-13")
    write_sensors(tmp_path / "tuesday", "2024-05-14", late=-3600)
    with refused("give offset as Acc=SECONDS"):
        read_recording(tmp_path / "tuesday")
    write_rows(
        tmp_path / "recordings.csv",
        [("recording", "rate_hz", "offset"), ("monday", 50, ""), ("tuesday", 50, "gyr=3600")],
    )
    for day in ("monday", "tuesday"):
        recording = read_recording(tmp_path / day)
        assert recording.channels == ("Acc_x", "Acc_y", "Gyr_x", "Gyr_y")
        expected = np.sin(np.arange(900) / 50)[:, None].repeat(2, axis=1)
        expected[500:600, 0] = expected[:100, 1] = np.nan
        np.testing.assert_allclose(recording.frames[:, ::2], expected, atol=0.01)


def test_a_bvh_skeleton_turns_with_its_joints(tmp_path):
    (tmp_path / "a.bvh").write_text(
        "HIERARCHY\nROOT Hips {\nOFFSET 0 0 0\nCHANNELS 3 Xposition Zrotation Xrotation\n"
        "End Site {\nOFFSET 0 2 0\n}\n}\nMOTION\nFrames: 2\nFrame Time: 0.008333\n5  90 0\n0\t90 90 \n"
    )
    recording = read_recording(tmp_path / "a.bvh")
    ends = recording.skeleton.positions(recording.frames, recording.channels)[:, 1]
    np.testing.assert_allclose(ends, [[3, 0, 0], [0, 0, 2]], atol=1e-6)
    assert recording.rate_hz == 120


def test_real_motion_capture(real_data, tmp_path):
    walk, stairs = (
        read_recording(real_data / "mocap" / name) for name in ("walk.bvh", "stairs.c3d")
    )
    assert (walk.frames.shape, walk.rate_hz, len(stairs.frames), stairs.rate_hz) == (
        (1064, 72),
        120,
        323,
        120,
    )
    markers = dict(
        zip(
            (j.name for j in stairs.skeleton.joints),
            stairs.skeleton.positions(stairs.frames, stairs.channels).swapaxes(0, 1),
            strict=True,
        )
    )
    shin = np.linalg.norm(markers["LKNE"] - markers["LANK"], axis=1)
    assert 300 < shin.min() < shin.max() < 500
    (tmp_path / "cut.c3d").write_bytes((real_data / "mocap" / "stairs.c3d").read_bytes()[:200_000])
    with refused("cut off"):
        read_recording(tmp_path / "cut.c3d")


def test_openpack_as_its_devices_wrote_it(real_data, tmp_path, capsys):
    data = shutil.copytree(
        real_data / "openpack_raw", tmp_path / "raw", copy_function=shutil.copyfile
    )
    data.chmod(0o755)
    write_rows(data / "recordings.csv", [("recording",), ("shift",)])
    assert main(["check", f"--data={data}"]) == 1
    assert "(operation, action): name one as class_column" in capsys.readouterr().out
    write_rows(data / "recordings.csv", [("recording", "class_column"), ("shift", "action")])
    assert main(["check", f"--data={data}", f"--pictures={tmp_path}"]) == 0
    assert (tmp_path / "shift.png").read_bytes().startswith(b"\x89PNG")
    raw = read_recording(data / "shift")
    for name in ("boxes01-02", "boxes03-04", "boxes05-06"):
        tidy = read_recording(real_data / "openpack" / f"{name}.csv.gz")
        rows = np.searchsorted(raw.clock.seconds, tidy.clock.seconds - 1e-3)
        rows, columns = rows[rows < len(raw.frames)], list(map(raw.channels.index, tidy.channels))
        np.testing.assert_array_equal(raw.frames[rows][:, columns], tidy.frames[: len(rows)])


@pytest.mark.parametrize("name", ["hapt", "salads", "uw_iom", "hugadb"])
def test_real_data_has_one_corrupt_value_and_no_stuck_sensor(real_data, name):
    notes = [
        note for path in (real_data / name).glob("*.csv.gz") for note in read_recording(path).notes
    ]
    assert [note[:25] for note in notes] == ["corrupt spikes in rows 23"] * (name == "hugadb")
