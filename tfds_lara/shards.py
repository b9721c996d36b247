"""Groups recordings into shards, so that a changed file changes one shard and no other."""

import dataclasses
import hashlib
import zlib
from collections.abc import Iterator, Sequence

from tfds_lara.catalog import Entry

# Raised whenever the same files would be read differently, so that they are read again.
READER = 4
_USUAL_BYTES, _USUAL_COUNT = 2**25, 64


@dataclasses.dataclass(frozen=True)
class Shard:
    """`key` changes with any of the files or settings of its entries."""

    split: str
    entries: tuple[Entry, ...]
    key: str


def group(entries: Sequence[Entry], split: str) -> Iterator[Shard]:
    """A shard ends after an entry by that one's name and size alone, so others do not move it."""
    start = 0
    for stop, entry in enumerate(entries, start=1):
        size = 2 ** sum(file.size for file in entry.signals).bit_length()
        chance = max(size / _USUAL_BYTES, 1 / _USUAL_COUNT)
        if stop == len(entries) or zlib.crc32(entry.name.encode()) < chance * 2**32:
            own, start = tuple(entries[start:stop]), stop
            facts = [(e.name, e.subject, e.settings, [f.stamp for f in e.files()]) for e in own]
            has_all_labels = split == "train" or not entry.split
            yield Shard(split, own, digest(repr((READER, has_all_labels, facts))))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
