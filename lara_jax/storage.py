"""Writes that a kill cannot leave half done, and arrays stored without pickles."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from tfds_lara.errors import InputError

_NOTES = "notes.json"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    with _reading(path):
        return json.loads(path.read_bytes())


def write_arrays(path: Path, arrays: Mapping[str, Any], notes: Any) -> None:
    """Writes an `.npz` file that also holds `notes` as JSON."""
    with replacing(path) as stream:
        np.savez(stream, allow_pickle=False, **{_NOTES: np.array(json.dumps(notes))}, **arrays)


def read_notes(path: Path) -> Any:
    with _reading(path), np.load(path) as stored:
        return json.loads(stored[_NOTES].item())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with _reading(path), np.load(path) as stored:
        return {name: stored[name] for name in stored if name != _NOTES}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({str(error)[:80]})") from None
