"""Frames that stay on disk, and ways to work on frames a block at a time."""

import tempfile
import threading
from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Float

_ROWS_AT_ONCE = 2**16


class SpilledFrames:
    """Frames in a temporary file, sliced like an array, so that their length costs no memory."""

    def __init__(self, blocks: Iterable[Float[np.ndarray, "_ channels"]]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as this object)
        self._position = threading.Lock()
        self._length = self._width = 0
        for block in blocks:
            self._file.write(np.ascontiguousarray(block, np.float32).data)
            self._length, self._width = self._length + len(block), block.shape[1]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Float[np.ndarray, "rows channels"]:
        start, stop, _ = rows.indices(self._length)
        with self._position:
            self._file.seek(start * self._width * 4)
            data = self._file.read(max(stop - start, 0) * self._width * 4)
        return np.frombuffer(data, np.float32).reshape(-1, self._width)

    def __del__(self) -> None:
        self._file.close()


type Frames = Float[np.ndarray, "time channels"] | SpilledFrames


def blocks_of(length: int) -> list[slice]:
    starts = range(0, length, _ROWS_AT_ONCE)
    return [slice(start, min(start + _ROWS_AT_ONCE, length)) for start in starts]


def assembled(length: int, block: Callable[[slice], np.ndarray], spill: bool) -> Frames:
    """Frames from a function that gives those of some rows."""
    if spill:
        return SpilledFrames(map(block, blocks_of(length)))
    frames = None
    for rows in blocks_of(length):
        values = block(rows)
        frames = np.empty((length, values.shape[1]), np.float32) if frames is None else frames
        frames[rows] = values
    assert frames is not None
    return frames


def gathered(frames: Frames, pick: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What `pick` makes of each block of rows, joined."""
    return np.concatenate([pick(frames[rows]) for rows in blocks_of(len(frames))])
