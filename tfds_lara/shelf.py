"""The records of users' sources on disk: `lara_sources/PLACE/STATE/lara/CONFIG/VERSION`."""

import contextlib
import fcntl
import json
import os
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_SOURCE = "source.txt"


class Stored(NamedTuple):
    path: Path
    summaries: list[dict[str, Any]]


class Hold:
    """Keeps a state from being deleted for as long as this object lives."""

    def __init__(self, state: Path, lock: int = fcntl.LOCK_SH) -> None:
        descriptor = os.open(state, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, lock)


def hold(state: Path) -> Hold | None:
    with contextlib.suppress(OSError):  # Some network disks lock no directory.
        return Hold(state)
    return None


def stored_shards(state: Path) -> dict[str, Stored]:
    """By their keys: those of the source's earlier states, and of sources that may have moved."""
    found = {}
    for place in [state.parent, *_orphans(state.parent.parent)]:
        for metadata, fields in _metadata(place):
            summaries = iter(fields["recordings"])
            for shard in fields.get("shards", ()):
                own = [next(summaries) for _ in range(shard["count"])]
                if (path := metadata.with_name(shard["file"])).exists():
                    found[shard["key"]] = Stored(path, own)
    return found


def share(stored: Path, path: Path) -> None:
    try:
        path.hardlink_to(stored)
    except OSError:  # Some file systems have no links.
        shutil.copyfile(stored, path)


def tidy(state: Path, source: Path) -> None:
    """Deletes the source's earlier states, and its records from where it stood before a move."""
    (state.parent / _SOURCE).write_text(str(source), "utf-8", "surrogateescape")
    own = _signals(state.parent, state.name)
    moved = [place for place in _orphans(state.parent.parent) if _signals(place) <= own]
    for place in [state.parent, *moved]:
        for other in filter(Path.is_dir, place.iterdir()):
            with contextlib.suppress(OSError):  # A run still reads it; a later build deletes it.
                if other != state and Hold(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
        if not any(map(Path.is_dir, place.iterdir())):
            shutil.rmtree(place, ignore_errors=True)


def _orphans(shelf: Path) -> list[Path]:
    """The places whose source is gone."""
    marks = shelf.glob(f"*/{_SOURCE}")
    return [m.parent for m in marks if not Path(m.read_text("utf-8", "surrogateescape")).exists()]


def _metadata(place: Path, state: str = "*") -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in place.glob(f"{state}/lara/*/[0-9]*/metadata.json"):
        with contextlib.suppress(OSError, ValueError):
            yield path, json.loads(path.read_bytes())


def _signals(place: Path, state: str = "*") -> set[tuple[int, ...]]:
    found = (fields["recordings"] for _, fields in _metadata(place, state))
    return {tuple(one.get("fingerprint", [-1])) for recordings in found for one in recordings}
