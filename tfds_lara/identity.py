"""Knows a recording by its values, also under another name, in another column order, or in part."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from tfds_lara.names import column_key

_ROWS, _KEPT, _SHARED = 16, 32, 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(frames: np.ndarray, channels: Sequence[str]) -> list[int]:
    """The smallest hashes of the passages that move, and that occur only once."""
    factors = np.array([zlib.crc32(column_key(name).encode()) | 1 for name in channels], np.uint32)
    rows = np.einsum("tc,c->t", frames.view(np.uint32), factors).astype(np.uint64)
    count = max(len(rows) - _ROWS + 1, 0)
    hashes, changes = np.zeros(count, np.uint64), np.cumsum(np.diff(rows, prepend=0) != 0)
    for row in range(_ROWS):
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ rows[row : row + count]) * _MIXER
    moving = changes[_ROWS - 1 :] - changes[:count] > _ROWS // 2
    distinct, counts = np.unique(hashes[moving] >> np.uint64(12), return_counts=True)
    if len(once := distinct[counts == 1]) < _SHARED:  # Then only an exact copy is known.
        whole = zlib.crc32(rows.data) << 8
        return list(range(whole, whole + _SHARED))
    return once[:_KEPT].tolist()


class Index:
    """Finds, among many recordings, those that share frames with one."""

    def __init__(self, fingerprints: Iterable[Sequence[int]]) -> None:
        self._owners: dict[int, list[int]] = {}
        for number, hashes in enumerate(fingerprints):
            for value in hashes:
                self._owners.setdefault(value, []).append(number)

    def matches(self, hashes: Sequence[int]) -> list[int]:
        """Their numbers, the closest first."""
        owners = [number for value in hashes for number in self._owners.get(value, ())]
        numbers, counts = np.unique(owners, return_counts=True)
        return [
            int(numbers[at]) for at in np.argsort(-counts, kind="stable") if counts[at] >= _SHARED
        ]
