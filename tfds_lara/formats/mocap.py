"""Reads BVH and C3D files."""

import dataclasses
import io
import itertools
import re
import warnings
from typing import Any

import numpy as np
from jaxtyping import Float

from tfds_lara import errors, values
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.layout import Layout
from tfds_lara.formats.text import read_rows
from tfds_lara.header import Header, decode
from tfds_lara.recording import Recording
from tfds_lara.settings import Settings
from tfds_lara.skeleton import Joint, Skeleton
from tfds_lara.tables import read_lines

_LONGEST_HIERARCHY = 20 * errors.MAX_COLUMNS


def read_bvh(file: File, settings: Settings, spill: bool, told: list[str]) -> Recording:
    joints, open_joints, facts = list[Joint](), list[int](), dict[str, float]()
    with file.open() as stream:
        lines = itertools.islice(read_lines(stream), _LONGEST_HIERARCHY)
        for number, line in enumerate(lines, start=1):
            word, *rest = decode(line, str(file), number - 1).replace("{", " ").split() or [""]
            try:
                _read_bvh_line(word.upper(), rest, joints, open_joints, facts)
            except ValueError, IndexError:
                raise InputError(
                    f"{file}, row {number}: this is not a line of a BVH file"
                ) from None
            if "FRAME" in facts:
                break
    channels = tuple(channel for joint in joints for channel in joint.channels)
    if not channels or not facts.get("FRAME", 0) > 0:
        raise InputError(f"{file} needs a HIERARCHY with CHANNELS, and a Frame Time")
    header = Header(str(file), channels, " ", False, (), number)
    header.check_distinct()
    # The period is rounded: 0.008333 stands for 120 Hz.
    rate_hz = float(f"{1 / facts['FRAME']:.4g}")
    layout = Layout(header, "BVH", channels, tuple(range(len(channels))), rate_hz=rate_hz)
    # Joints that a solver locks, and a pose that is held to calibrate, are no faults.
    settings = dataclasses.replace(settings, suspect_values=settings.suspect_values is not False)
    recording = read_rows(file, layout, settings, spill, told)
    if len(recording.frames) < facts.get("FRAMES:", 0):
        raise InputError(
            f"{file} has {len(recording.frames)} of {facts['FRAMES:']:.0f} frames; is it cut off?"
        )
    return dataclasses.replace(recording, skeleton=Skeleton(tuple(joints)))


def _read_bvh_line(
    word: str, rest: list[str], joints: list[Joint], open_joints: list[int], facts: dict[str, float]
) -> None:
    if word in ("ROOT", "JOINT", "END"):
        parent = open_joints[-1] if open_joints else -1
        open_joints.append(len(joints))
        joints.append(
            Joint(f"{joints[parent].name} end" if word == "END" else " ".join(rest), parent)
        )
    elif word == "OFFSET":
        x, y, z = map(float, rest)
        joints[-1] = dataclasses.replace(joints[-1], offset=(x, y, z))
    elif word == "CHANNELS":
        if not all(re.fullmatch("(?i)[xyz](position|rotation)", kind) for kind in rest[1:]):
            raise ValueError
        channels = tuple(f"{joints[-1].name}_{kind}" for kind in rest[1:])
        joints[-1] = dataclasses.replace(joints[-1], channels=channels)
    elif word == "}":
        open_joints.pop()
    elif word in ("FRAMES:", "FRAME"):
        facts[word] = float(rest[-1].rpartition(":")[2])
    elif word not in ("", "HIERARCHY", "MOTION"):
        raise ValueError


def read_c3d(file: File, settings: Settings, spill: bool, told: list[str]) -> Recording:
    """Reads the markers. Angles, forces and the like that a model added are not positions."""
    import c3d

    file.check_size(errors.MAX_RECORD_BYTES)
    with file.open() as stream, warnings.catch_warnings(action="ignore"):
        content = stream.read(errors.MAX_RECORD_BYTES)
        try:
            reader = c3d.Reader(io.BytesIO(content))
            points = (_points if reader.proc_type == "DEC" else _points_at_once)(reader, content)
            kinds = (
                reader.get(f"POINT:{kind}")
                for kind in ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS")
            )
            derived = {
                name.strip() for kind in kinds if kind and kind.bytes for name in kind.string_array
            }
            labels = [label.strip() for label in reader.point_labels[: points.shape[1]]]
        except Exception as error:  # Which one depends on where the damage is.
            raise InputError(
                f"{file} is damaged, or not a C3D file with markers ({error})"
            ) from None
    if len(points) < reader.frame_count:
        raise InputError(f"{file} has {len(points)} of {reader.frame_count} frames; is it cut off?")
    markers: dict[str, int] = {}
    for index, label in enumerate(labels):
        # Vicon names a marker that nobody identified with a star.
        if label not in derived and not label.startswith("*"):
            markers.setdefault(
                label.rpartition(":")[2] if label.rpartition(":")[2] not in markers else label,
                index,
            )
    seen = points[:, np.array(list(markers.values()), int)]
    frames = np.where(seen[..., 3:] < 0, np.nan, seen[..., :3]).reshape(len(seen), -1).astype("f")
    channels = tuple(f"{marker}_{axis}" for marker in markers for axis in "XYZ")
    rate_hz, survey = settings.rate_hz or float(reader.point_rate), values.Survey(channels)
    told.append(f"C3D of {len(markers)} markers; {rate_hz:.4g} Hz")
    skeleton = Skeleton.of_markers(channels)
    recording = Recording(file.name, survey.add(frames), channels, "", rate_hz, skeleton=skeleton)
    return values.cleaned(
        recording, survey, np.arange(len(frames)) + 1, bool(settings.suspect_values)
    )


def _points(reader: Any, content: bytes) -> Float[np.ndarray, "frames markers 4"]:
    """Each marker's position, and a number that is negative where it was not seen."""
    return np.array([own[:, :4].copy() for _, own, _ in reader.read_frames(copy=False)])


def _points_at_once(reader: Any, content: bytes) -> Float[np.ndarray, "frames markers 4"]:
    """Equals `_points` for IEEE numbers, without the library's loop over frames."""
    scale, own = float(reader.point_scale), 4 * int(reader.point_used)
    word = np.dtype((">" if reader.proc_type == "MIPS" else "<") + ("f4" if scale < 0 else "i2"))
    width = own + int(reader.analog_used) * int(reader.analog_per_frame)
    data = memoryview(content)[(int(reader.header.data_block) - 1) * 512 :]
    count = min(len(data) // (width * word.itemsize), reader.frame_count)
    words = np.frombuffer(data, word, count * width).reshape(count, width)[:, :own]
    points = words.reshape(count, -1, 4) * np.float32(1 if scale < 0 else scale)
    return np.where(np.isfinite(points), points, np.nan)
