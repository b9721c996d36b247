"""A folder of predictions, in which nothing of the user's is ever overwritten."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from lara_jax.store import files as storage
from tfds_lara.errors import InputError
from tfds_lara.files import find, folder


class OutputFolder:
    """Remembers a digest of what it writes, and replaces a file only if that is still unchanged."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._record = path, path / ".predictions.json"
        self._digests: dict[str, list[str]] = (
            storage.read_json(self._record) if self._record.exists() else {}
        )

    def check(self, *names: str) -> None:
        """Refuses names that are taken, also in another letter case or gzipped."""
        existing = folder(self.path)
        for name in names:
            if (file := find(existing, name)) and _digest(
                file.path.read_bytes()
            ) not in self._digests.get(file.name, ()):
                raise InputError(
                    f"{file} is not an unchanged prediction, so it stays: choose another --out"
                )

    def write(self, files: Mapping[str, bytes]) -> None:
        self.check(*files)
        # The digest before stays valid, in case this run dies between the record and the file.
        for name, data in files.items():
            old = [_digest((self.path / name).read_bytes())] if (self.path / name).exists() else []
            self._digests[name] = [*old, _digest(data)]
        storage.write_json(self._record, self._digests)
        for name, data in files.items():
            storage.write_bytes(self.path / name, data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
