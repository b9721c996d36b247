"""Each format's reader beside `pandas.read_csv`, which only parses the same rows."""

import dataclasses
import functools
import io
import warnings
from pathlib import Path

import c3d
import numpy as np
import pandas as pd
import polars as pl

import tfds_lara
from benchmarks.timing import Row, compare, peak_gib, timed

_ROWS, _RATE_HZ = 500_000, 100
_XYZ = "x,y,z"
_MARKERS = [f"m{number}" for number in range(10)]
_JOINT = "JOINT {}\n{{\nOFFSET 0 1 0\nCHANNELS 3 Zrotation Xrotation Yrotation\n"

# The lines above the rows, the columns before the values, the number of values and the separator.
_FORMATS = {
    "plain.csv": (f"time,{_XYZ},a,b,c", ["seconds"], 6, ","),
    "unix_milliseconds.csv": (f"timestamp,{_XYZ}", ["unix"], 3, ","),
    "dates.csv": (f"time,{_XYZ}", ["dates"], 3, ","),
    "decimal_commas.csv": ("time;x;y;z", ["seconds"], 3, ";"),
    "actigraph.csv": (
        "--- Data File Created By ActiGraph date format M/d/yyyy at 100 Hz ---\n"
        f"Start Time 10:00:00\nStart Date 5/14/2024\n---\n{_XYZ}",
        [],
        3,
        ",",
    ),
    "geneactiv.csv": ("Device Type,GENEActiv\nMeasurement Frequency,100 Hz\n", ["colons"], 6, ","),
    "xsens.csv": (
        f"OutputRate:,100Hz\n\nPacketCounter,SampleTimeFine,{_XYZ},a,b,c",
        ["frame", "microseconds"],
        6,
        ",",
    ),
    "deeplabcut.csv": (
        "scorer,n,n,n\nbodyparts,wrist,wrist,wrist\ncoords,x,y,likelihood",
        ["frame"],
        3,
        ",",
    ),
    "motive.csv": (
        "Format Version,1.23,Export Frame Rate,100\n\n"
        f",Name{''.join(f',{name}' * 3 for name in _MARKERS)}\n,{',Position' * 30}\n"
        f"Frame,Time (Seconds){',X,Y,Z' * 10}",
        ["frame", "seconds"],
        30,
        ",",
    ),
    "vicon.csv": (
        f"Trajectories\n100\n,,{',,,'.join(_MARKERS)},,\nFrame,Sub Frame{',X,Y,Z' * 10}\n"
        f",{',mm' * 30}",
        ["frame", "zero"],
        30,
        ",",
    ),
    "markers.trc": (
        "PathFileType\t4\nDataRate\tUnits\n100\tmm\nFrame#\tTime\t"
        + "".join(f"{name}\t\t\t" for name in _MARKERS)
        + "\n\t"
        + "".join(f"\t{axis}{number}" for number in range(10) for axis in "XYZ"),
        ["frame", "seconds"],
        30,
        "\t",
    ),
    "joints.bvh": (
        f"HIERARCHY\n{''.join(map(_JOINT.format, _MARKERS))}"
        + "}\n" * 10
        + "MOTION\nFrames: 1\nFrame Time: 0.01",
        [],
        30,
        " ",
    ),
}


def read(scratch: Path) -> list[Row]:
    folder, rows = scratch / "formats", []
    folder.mkdir()
    (folder / "recordings.csv").write_text(f"recording,rate_hz\ndeeplabcut,{_RATE_HZ}\n")
    for name, (head, before, count, separator) in _FORMATS.items():
        path, length = folder / name, _ROWS if count < 10 else _ROWS // 5
        _write(path, head, before, count, separator, length)
        peer = functools.partial(
            pd.read_csv,
            path,
            sep=separator,
            decimal="," if separator == ";" else ".",
            header=None,
            skiprows=head.count("\n") + 1,
        )
        ours = functools.partial(tfds_lara.read_recording, path)
        assert (len(ours().frames), ours().rate_hz) == (len(peer()), _RATE_HZ), name
        rows.append(compare(f"read {name}", "M rows/s", length / 1e6, ours, {"pandas": peer}, 5))

    # pandas gets the rows of the last file, as text.
    length = 30_000
    _write_c3d(folder / "markers.c3d", length)
    ours = functools.partial(tfds_lara.read_recording, folder / "markers.c3d")
    peers = {"pandas, as text": functools.partial(peer, nrows=length)}
    rows.append(compare("read markers.c3d", "M rows/s", length / 1e6, ours, peers))
    return [dataclasses.replace(row, first_call=None) for row in rows]


def write_shift(scratch: Path) -> list[Row]:
    (scratch / "shift").mkdir()
    for sensor in range(4):
        path = scratch / "shift" / f"unit{sensor}.csv"
        _write(path, f"time,{_XYZ},a,b,c", ["unix"], 6, ",", 8 * 3600 * _RATE_HZ, sensor)
    return []


def align(scratch: Path) -> list[Row]:
    """Needs the files of `write_shift`, which runs apart to stay out of the peak."""
    seconds = timed(lambda: tfds_lara.read_recording(scratch / "shift").rate_hz)
    task = "read and align eight hours of four sensors, 6 channels at 100 Hz"
    return [Row(task, "s", seconds, peak_gib=peak_gib())]


def _write(
    path: Path, head: str, before: list[str], count: int, separator: str, rows: int, seed: int = 0
) -> None:
    frame = pl.int_range(rows)
    unix = 1_715_680_800_000 + 1003 * seed + frame * (1000 // _RATE_HZ)
    columns = {
        "frame": frame + 1,
        "zero": frame * 0,
        "seconds": frame / _RATE_HZ,
        "microseconds": frame * (10**6 // _RATE_HZ) % 2**32,
        "unix": unix,
        "dates": unix.cast(pl.Datetime("ms")).dt.strftime("%FT%T%.3f"),
        "colons": unix.cast(pl.Datetime("ms")).dt.strftime("%F %T:%3f"),
    }
    values = pl.DataFrame(np.random.default_rng(seed).standard_normal((rows, count), np.float32))
    table = values.select(*(columns[name].alias(name) for name in before), pl.all())
    with path.open("wb") as file:
        file.write(f"{head}\n".encode())
        file.flush()
        table.write_csv(
            file,
            include_header=False,
            separator=separator,
            float_precision=4,
            decimal_comma=separator == ";",
        )
        file.write(b"\n")  # Many programs end with an empty row.


def _write_c3d(path: Path, frames: int) -> None:
    points = np.zeros((frames, len(_MARKERS), 5), np.float32)
    points[..., :3] = np.random.default_rng(0).normal(size=(frames, len(_MARKERS), 3))
    writer, content = c3d.Writer(point_rate=_RATE_HZ), io.BytesIO()
    writer.set_point_labels(_MARKERS)
    writer.add_frames([(own, np.empty((0, 0))) for own in points])
    with warnings.catch_warnings(action="ignore"):  # That there is no analog data.
        writer.write(content)
    path.write_bytes(content.getvalue())
