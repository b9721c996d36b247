"""Writes that a kill cannot leave half done, and arrays stored without pickles."""

import contextlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from etils import epath

from tfds_lara.errors import InputError

type AnyPath = Path | epath.Path

_NOTES = "notes.json"


def is_remote(path: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(path)


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    if is_remote(path):  # A bucket shows an object only once it is whole.
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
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


def write_bytes(path: AnyPath, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


def write_json(path: AnyPath, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: AnyPath) -> Any:
    with _reading(path) as stream:
        return json.load(stream)


def write_arrays(
    path: AnyPath, arrays: Mapping[str, Any], notes: Any, packed: bool = False
) -> None:
    """Writes an `.npz` file that also holds `notes` as JSON."""
    save: Any = np.savez_compressed if packed else np.savez
    with replacing(path) as stream:
        save(stream, allow_pickle=False, **{_NOTES: np.array(json.dumps(notes))}, **arrays)


def read_notes(path: AnyPath) -> Any:
    with _reading(path) as stream, np.load(stream) as stored:
        return json.loads(stored[_NOTES].item())


def read_arrays(path: AnyPath) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays and the notes, of one version of a file that a run may be replacing."""
    with _reading(path) as stream, np.load(stream) as stored:
        arrays = dict(stored)
        return arrays, json.loads(arrays.pop(_NOTES).item())


@contextlib.contextmanager
def _reading(path: AnyPath) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            yield stream
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged ({str(error)[:80]})") from None
