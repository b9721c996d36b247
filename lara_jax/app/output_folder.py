"""A folder of predictions, in which nothing is lost and nothing is stale."""

import contextlib
import hashlib
import itertools
import json
import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import filelock

from lara_jax.store import files
from tfds_lara.errors import InputError
from tfds_lara.files import folder
from tfds_lara.names import value_key

EARLIER = "earlier"

_JOURNAL, _FORMAT_1_RECORD = ".predictions.jsonl", ".predictions.json"
_log = logging.getLogger(__name__)


class OutputFolder:
    """Keeps a journal of what it writes, and of which input each file is about.

    A file that someone else wrote or changed is never overwritten. One of ours that is about other
    input is not replaced but moved, into `earlier/1`, `earlier/2` and so on.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._known, self._last = path, dict[tuple[str, str], str](), dict[str, str]()
        if (path / _FORMAT_1_RECORD).exists():
            for name, digests in files.read_json(path / _FORMAT_1_RECORD).items():
                self._known |= {(name, digest): "" for digest in digests}
        for line in (
            (path / _JOURNAL).read_text().splitlines() if (path / _JOURNAL).exists() else ()
        ):
            with contextlib.suppress(ValueError):  # A kill can cut a line off.
                name, digest, subject = json.loads(line)
                self._known[name, digest] = self._last[name] = subject
        self._existing = (
            {key: file.path for key, file in folder(path).items()} if path.is_dir() else {}
        )
        self._names = {name for name, _ in self._known}
        self._aside: Path | None = None

    @classmethod
    @contextlib.contextmanager
    def locked(cls, path: Path) -> Iterator["OutputFolder"]:
        """A second command waits its turn."""
        path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / ".lock"):
            yield cls(path)

    def wrote(self, name: str) -> bool:
        """Whether it ever wrote a file of this name."""
        return name in self._names

    def is_changed(self, name: str) -> bool:
        """Whether this file is not as we wrote it."""
        return self._subject(self.path / name) is None

    def last_subject(self, name: str) -> str | None:
        return self._last.get(name)

    def check(self, *names: str) -> None:
        """Refuses names that are taken, also in another letter case or gzipped."""
        for key in (value_key(name + packed) for name in names for packed in ("", ".gz")):
            if (path := self._existing.get(key)) and self._subject(path) is None:
                raise InputError(
                    f"{path} is not an unchanged prediction, so it stays: choose another --out"
                )

    def write(
        self,
        contents: Mapping[str, bytes],
        subject: str,
        supersedes: Collection[str] = (),
        as_changed: bool = False,
    ) -> None:
        """Writes files about `subject`.

        Args:
          supersedes: patterns of others that would be stale.
          as_changed: whether they hold a person's work, and so must never be replaced.
        """
        self.check(*contents)
        stale = [
            path
            for pattern in supersedes
            for path in self.path.glob(pattern)
            if self.wrote(path.name)
        ]
        replaced = filter(None, (self._existing.get(value_key(name)) for name in contents))
        for path in dict.fromkeys([*stale, *replaced]):
            if self._subject(path) != subject or path.name not in contents:
                self.set_aside(path)
        with (self.path / _JOURNAL).open("a") as journal:
            for name, data in contents.items():
                digest = "" if as_changed else _digest(data)
                self._known[name, digest] = subject
                journal.write("\n" + json.dumps([name, digest, subject]))
        for name, data in contents.items():
            files.write_bytes(self.path / name, data)
            self._existing[value_key(name)] = self.path / name

    def _subject(self, path: Path) -> str | None:
        """None if the file is not as we wrote it."""
        return self._known.get((path.name, _digest(path.read_bytes())))

    def set_aside(self, path: Path) -> None:
        if not self._aside:
            places = (self.path / EARLIER / str(number) for number in itertools.count(1))
            self._aside = next(place for place in places if not place.exists())
            self._aside.mkdir(parents=True)
            _log.info("moved earlier results, which this command would replace, to %s", self._aside)
        path.rename(self._aside / path.name)
        self._existing.pop(value_key(path.name), None)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
