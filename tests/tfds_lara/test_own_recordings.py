import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfds_lara import InputError, errors, read_recording, tables
from tfds_lara.catalog import entry_for
from tfds_lara.names import escape, unescape
from tfds_lara.reading import read_entry

SIGNAL = "time,x,y\n" + "".join(f"2024-03-29T13:25:2{n / 2:.1f}Z,{n}.5,-{n}.25\n" for n in range(8))
LABELS = "start_frame,end_frame,class,low\n0,3,Überkopf,0\n3,5,None,1\n6,8,NA,1\n"
FRAMES = np.float32([[n + 0.5, -n - 0.25] for n in range(8)])


def read(folder, signal=SIGNAL, labels=LABELS, steps=None):
    for name, text in (("a.csv", signal), ("a_labels.csv", labels), ("a_steps.csv", steps)):
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recording(folder / "a.csv")


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n", 2) + "\n",
    "title": lambda text: "Shift report\nExported,2024-03-29\n\n" + text,
    "upper case": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "trailing": lambda text: text.replace("\n", ",\n"),
    "row numbers": lambda text: "".join(
        f"{n - 1 if n else ''},{row}\n" for n, row in enumerate(text.splitlines())
    ),
    "bom": lambda text: "\ufeff" + text,
}


def assert_clean(recording):
    np.testing.assert_array_equal(recording.frames, FRAMES)
    assert recording.frames.dtype == np.float32
    assert [name.lower() for name in recording.channels] == ["x", "y"]
    assert recording.class_names == ("NA", "None", "Überkopf")
    assert recording.classes.tolist() == [2, 2, 2, 1, 1, -1, 0, 0]
    assert recording.attributes[:, 0].tolist() == [0, 0, 0, 1, 1, 0, 1, 1]
    assert recording.rate_hz == 2


@pytest.mark.parametrize("change", SAVED_AS)
def test_files_as_people_save_them(tmp_path, change):
    assert_clean(read(tmp_path, SAVED_AS[change](SIGNAL), SAVED_AS[change](LABELS)))


@given(
    st.sets(st.sampled_from(["title", "upper case", "trailing", "empty rows"])),
    st.sampled_from(["semicolons", "tabs", "spaces"]),
)
def test_changes_combine(tmp_path_factory, changes, last):
    texts = [SIGNAL, LABELS]
    for change in (
        *sorted(changes, key=["upper case", "trailing", "empty rows", "title"].index),
        last,
        "crlf",
        "bom",
    ):
        texts = [SAVED_AS[change](text) for text in texts]
    assert_clean(read(tmp_path_factory.mktemp("saved"), *texts))


@given(
    st.lists(
        st.lists(
            st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=2, max_size=2
        ),
        min_size=1,
    )
)
def test_any_float32_reads_back(tmp_path_factory, rows):
    text = "a,b\n" + "".join(f"{a:.9e},{b:.9e}\n" for a, b in np.clip(rows, -1e38, 1e38))
    np.testing.assert_array_equal(
        read(tmp_path_factory.mktemp("any"), text, None).frames,
        np.float32(np.clip(rows, -1e38, 1e38)),
    )


@given(st.text("=+-@'a\t", max_size=4))
def test_escaping_is_undone(text):
    assert unescape(escape(text)) == text
    assert not escape(text).startswith(tuple("=+-@\t"))


def test_blocks_and_spilling_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 40)
    assert_clean(read(tmp_path))
    np.testing.assert_array_equal(
        read_entry(entry_for(tmp_path / "a.csv"), spill=True).frames[2:5], FRAMES[2:5]
    )
    with pytest.raises(InputError, match="row 8, column 'x'"):
        read(tmp_path, SIGNAL.replace("6.5", "?"))


def test_labels_indices_and_times_are_never_channels(tmp_path):
    signal = "Unnamed: 0,frame,Time (ms),x,label,class,subject_id\n0,0,0,1,3,a,7\n1,1,20,2,3,a,7\n"
    recording = read(tmp_path, signal, None)
    assert (recording.channels, recording.rate_hz, recording.classes) == (("x",), 50, None)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-29 14:25:{}+01:00",
        "29.03.2024 13:25:{} UTC",
        "3/29/2024 8:25:{} AM -0500",
        "29 Mar 2024 13:25:{}Z",
        "2024/03/29 22:25:{}+09",
    ],
)
def test_scanner_events_in_any_spelling_and_zone(tmp_path, spelling):
    steps = f"time,step\n{spelling.format(23)},Pack\n{spelling.format(21)},pick\n"
    recording = read(tmp_path, steps=steps)
    assert recording.step_names == ("Pack", "pick")
    assert recording.steps.tolist() == [-1, -1, 1, 1, 1, 1, 0, 0]


def test_labels_in_clock_time_and_by_frame(tmp_path):
    timed = "start,end,class\n2024-03-29T14:25:20.4+01:00,2024-03-29T14:25:22+01:00,a\n"
    assert read(tmp_path, labels=timed).classes.tolist() == [-1, 0, 0, 0, -1, -1, -1, -1]
    assert (
        read(tmp_path, labels="class\n" + "b\nA\na\nB\n" * 2).classes.tolist() == [1, 0, 0, 1] * 2
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"signal": SIGNAL.replace("3.5,", "oops,")}, r"a.csv, row 5, column 'x': 'oops'"),
        ({"signal": SIGNAL.replace("3.5,", "inf,")}, r"row 5, column 'x'"),
        ({"signal": SIGNAL[:-7]}, r"a.csv, row 9: .*cut off"),
        ({"signal": SIGNAL.replace("-1.25", "1,2")}, r"row 3: 4 cells"),
        ({"signal": SIGNAL.replace("21.0Z", "19.0Z")}, r"row 4: time runs backwards"),
        ({"signal": re.sub(r":2\d\.\dZ", "", SIGNAL)}, "give rate_hz"),
        ({"signal": SIGNAL.replace("2024-03-29T", "01/02/2024 ")}, "day first or month first"),
        ({"signal": SIGNAL.replace("x,y", "x,X")}, "two columns named"),
        ({"signal": ""}, "no header"),
        ({"signal": "x;y\n1,5;1.234\n"}, "thousands"),
        ({"signal": "frame,y\n1,\n2,\n"}, "no value at all for the channel y"),
        ({"signal": ",".join(f"c{n}" for n in range(5000)) + "\n" + "1," * 5000}, "limit is 4096"),
        ({"signal": "x" * 2**21}, "limit of 1 MiB"),
        ({"labels": LABELS.encode("cp1252")}, "row 2: not UTF-8"),
        (
            {"labels": LABELS.replace("3,5", "2,5")},
            r"a_labels.csv, row 3: .*overlaps that of row 2",
        ),
        ({"labels": LABELS.replace("6,8", "6,10")}, r"row 4: .*ends after the recording"),
        ({"labels": LABELS.replace("6,8", "7,6")}, r"row 4: .*ends before"),
        ({"labels": LABELS.replace("NA,1", "NA,2")}, r"row 4, column 'low'"),
        ({"labels": "class\n" + "a\n" * 7}, r"a_labels.csv has 7 rows but a.csv has 8"),
        (
            {"steps": "time,step\n2024-03-29 13:25:21,a\n"},
            "without a time zone, but a.csv gives dates with",
        ),
        ({"steps": "time,step\n2024-03-28 13:25:21Z,a\n"}, "no step falls within"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **files)


def test_gzip_whole_cut_off_and_explosive(tmp_path, monkeypatch):
    path, packed = tmp_path / "a.csv.gz", gzip.compress(SIGNAL.encode())
    path.write_bytes(packed)
    np.testing.assert_array_equal(read_recording(path).frames, FRAMES)
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="cut off"):
        read_recording(path)
    monkeypatch.setattr(errors, "FREE_EXPANSION_BYTES", 1000)
    path.write_bytes(gzip.compress(b"x\n" + b"0\n" * 10**6))
    with pytest.raises(InputError, match="expands more than"):
        read_recording(path)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.write(b"x\n" + b"0\n" * 100)
        file.truncate(errors.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 GiB"):
        read_recording(tmp_path / "a.csv")
