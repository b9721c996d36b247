"""A stick figure for any recording that holds a body's points: its joints, bones and up."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_lara import lara
from tfds_lara.channels import quantities
from tfds_lara.columns import words
from tfds_lara.recording import Recording
from tfds_lara.skeleton import Joint, Skeleton

_LEAST_POINTS, _MOST_POINTS, _SAMPLED = 4, 400, 60
_TRUNK = ("neck", "chest", "lowerback", "spine", "pelvis", "root")
# A joint hangs on the first of the later ones that the body has.
_CHAINS = (
    ("ear", "eye", "nose", "head", *_TRUNK),
    ("headend", "head"),
    ("hand", "wristend", "wrist", "elbow", "humerus", "shoulder", "collar", *_TRUNK),
    ("toe", "heel", "foot", "ankle", "tibia", "knee", "femur", "hip", *_TRUNK[::-1]),
)
_SIDES = {"l": "l", "left": "l", "r": "r", "right": "r"}


class Figure(NamedTuple):
    """Attributes:
    sides: `l`, `r` or nothing for each joint.
    axes: for right, up and towards the viewer, a unit vector in the recording's coordinates.
    size: how far apart its joints usually lie, at most.
    """

    skeleton: Skeleton
    bones: list[tuple[int, int]]
    sides: list[str]
    axes: list[list[float]]
    size: float


def find_figure(recording: Recording) -> Figure | None:
    if not (skeleton := recording.skeleton or _skeleton_of(recording)):
        return None
    frames = recording.frames[:][:: len(recording.frames) // _SAMPLED + 1]
    points = np.ma.masked_invalid(skeleton.positions(frames, recording.channels))
    if all(joint.parent < 0 for joint in skeleton.joints):
        near = _on_the_body(points)
        skeleton, points = (
            Skeleton(tuple(itertools.compress(skeleton.joints, near))),
            points[:, near],
        )
    extents = np.ma.median(np.ma.ptp(points, axis=1), axis=0).filled(0)
    if not extents.any() or len(skeleton.joints) > _MOST_POINTS:
        return None
    parts = [_part(joint.name) for joint in skeleton.joints]
    bones = [(at, joint.parent) for at, joint in enumerate(skeleton.joints) if joint.parent >= 0]
    bones = _completed(bones or _by_anatomy(parts), points)
    flat = not extents[2]
    up = np.eye(3)[1] * -1 if flat else _up(points, parts, int(extents.argmax()))
    right = np.eye(3)[int(up[0] != 0)]
    axes = [right.tolist(), up.tolist(), np.cross(right, up).tolist()]
    return Figure(skeleton, bones, [side for side, _ in parts], axes, float(extents.max()))


def _skeleton_of(recording: Recording) -> Skeleton | None:
    """Channels that differ in x, y and perhaps z are a point, unless they name another quantity."""
    if recording.modality == "mocap":
        joints = [Joint(s, channels=tuple(f"{s}_T{a}" for a in "XYZ")) for s in lara.SEGMENTS]
        still = lara.SEGMENTS.index(lara.REFERENCE_SEGMENT)
        joints[still] = dataclasses.replace(joints[still], channels=())
        return Skeleton(tuple(joints))
    kinds, points = quantities(recording.channels), dict[str, list[str]]()
    for column in sorted(c for kind, own in kinds.items() if kind[:3] in ("", "pos") for c in own):
        if name := re.fullmatch(r"(.+?)[\s_.:-]*[xyzXYZ]", recording.channels[column]):
            points.setdefault(name[1], []).append(name[0])
    joints = [Joint(name, channels=tuple(own)) for name, own in points.items() if len(own) > 1]
    return Skeleton(tuple(joints)) if len(joints) >= _LEAST_POINTS else None


def _on_the_body(points: np.ma.MaskedArray) -> np.ndarray:
    """Markers on the floor or on a prop are at times far from the others."""
    offsets = points - np.ma.median(points, axis=1, keepdims=True)
    furthest = np.ma.sqrt(np.square(offsets).sum(axis=-1)).max(axis=0).filled(0)
    return furthest <= 2 * np.quantile(furthest, 0.9)


def _part(name: str) -> tuple[str, str]:
    """A joint's side, and the rest of its name. Marker sets write the side as in `LKNE`."""
    own = [word for word in words(name) if word not in ("pos", "position")]
    side = next((_SIDES[word] for word in own if word in _SIDES), "")
    side = side or _SIDES.get(name[:1].lower() * name.isupper(), "")
    return side, "".join(word for word in own if word not in _SIDES)


def _by_anatomy(parts: Sequence[tuple[str, str]]) -> list[tuple[int, int]]:
    index, bones = {part: at for at, part in enumerate(parts)}, []
    for (side, name), at in index.items():
        later = next((chain[chain.index(name) + 1 :] for chain in _CHAINS if name in chain), ())
        parents = [index[key] for one in later for key in ((side, one), ("", one)) if key in index]
        if name == "hip" and side and not {("", one) for one in _TRUNK[2:]} & index.keys():
            parents = [index[key] for key in [(side, "shoulder")] if key in index]
        bones += [(at, parent) for parent in parents[:1]]
        if side == "l" and name in ("hip", "shoulder") and ("r", name) in index:
            bones.append((at, index["r", name]))
    return bones


def _completed(bones: list[tuple[int, int]], points: np.ma.MaskedArray) -> list[tuple[int, int]]:
    """Joins what is still apart, where points keep a short and steady distance."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # Slow to import.

    apart = np.ma.sqrt(np.square(points[:, :, None] - points[:, None]).sum(axis=-1))
    costs = (1 + apart.mean(axis=0) + 4 * apart.std(axis=0)).filled(0)
    for bone in bones:
        costs[bone] = costs[bone[::-1]] = 0.5
    tree = np.transpose(minimum_spanning_tree(costs).nonzero()).tolist()
    return sorted({(min(bone), max(bone)) for bone in (*bones, *tree)})


def _up(points: np.ma.MaskedArray, parts: Sequence[tuple[str, str]], axis: int) -> np.ndarray:
    """Along the body's longest side, towards its head."""
    heads = [at for at, (_, name) in enumerate(parts) if name in ("head", "nose", "neck")]
    below = heads and points[:, heads, axis].mean() < points[..., axis].mean()
    return np.eye(3)[axis] * (-1 if below else 1)
