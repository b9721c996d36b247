"""The joints of a motion capture, for drawing it."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float


@dataclasses.dataclass(frozen=True)
class Joint:
    """Attributes:
    parent: the index of an earlier joint, or -1.
    offset: from the parent, where no channel gives the position.
    channels: the names of the channels that move it, each ending in a word such as `Xposition`
      or `Zrotation` (degrees), or in the axis of a position.
    """

    name: str
    parent: int = -1
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)
    channels: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Skeleton:
    joints: tuple[Joint, ...]

    @classmethod
    def of_markers(cls, channels: Sequence[str]) -> Self:
        """A joint without a parent for each `NAME_X`, `NAME_Y` and `NAME_Z`."""
        names = [name[:-2] for name in channels if name.endswith("_X")]
        return cls(tuple(Joint(n, channels=tuple(f"{n}_{a}" for a in "XYZ")) for n in names))

    def positions(
        self, frames: Float[np.ndarray, "time channels"], channels: Sequence[str]
    ) -> Float[np.ndarray, "time joints 3"]:
        """Where each joint is in the room; NaN where its channels are missing."""
        from scipy.spatial.transform import Rotation

        columns = dict(zip(channels, frames.T, strict=True))
        places: list[np.ndarray] = []
        turns: list[np.ndarray] = []
        for joint in self.joints:
            place, turn = np.tile(joint.offset, (len(frames), 1)), np.eye(3)[None]
            for channel in joint.channels:
                kind, values = channel.rpartition("_")[2].lower(), columns.get(channel, np.nan)
                if kind.endswith("rotation"):
                    angles = np.nan_to_num(np.broadcast_to(values, len(frames)))[:, None]
                    turn = turn @ Rotation.from_euler(kind[0], angles, degrees=True).as_matrix()
                else:
                    place[:, "xyz".index(kind.removesuffix("position")[-1])] = values
            if joint.parent >= 0:
                place = places[joint.parent] + (turns[joint.parent] @ place[..., None])[..., 0]
                turn = turns[joint.parent] @ turn
            places.append(place)
            turns.append(turn)
        return np.stack(places, axis=1)
