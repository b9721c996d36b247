"""Files in a folder or a zip, behind one interface. Nothing is ever extracted."""

import contextlib
import dataclasses
import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, cast

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.names import value_key


@dataclasses.dataclass(frozen=True)
class File:
    """A file on disk, or the `member` of the zip at `path`."""

    path: Path
    member: zipfile.ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member.filename).name if self.member else self.path.name

    @property
    def stamp(self) -> str:
        """Changes whenever the content does: unlike mtime, ctime cannot be set back."""
        if self.member:
            return f"{self.member.filename}:{self.member.file_size}:{self.member.CRC}"
        stat = self.path.stat()
        return f"{self.name}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"

    @property
    def size(self) -> int:
        return self.member.file_size if self.member else self.path.stat().st_size

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Opens the content, unzipped. A failure to read it becomes an `InputError`."""
        try:
            with contextlib.ExitStack() as stack:
                if self.member:
                    if self.member.flag_bits & 1:
                        raise InputError(f"{self} is encrypted: unpack the zip first")
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    stream = stack.enter_context(archive.open(self.member))
                else:
                    stream = stack.enter_context(self.path.open("rb"))
                if self.name.lower().endswith(".gz"):
                    stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
                yield stream
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"{self}: {error.strerror}") from None
        except NotImplementedError as error:
            raise InputError(f"{self}: {error}; unpack the zip first") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(f"{self} is damaged or cut off ({error})") from None

    def check_size(self, limit: int, read_so_far: int = 0) -> None:
        """Refuses a file that is too large. A gzip file's size shows only as it is read."""
        packed = self.member.compress_size if self.member else self.path.stat().st_size
        size = max(self.member.file_size if self.member else packed, read_so_far)
        if size > limit:
            raise InputError(f"{self} is larger than the limit of {limit / 2**30:g} GiB")
        if size > max(errors.FREE_EXPANSION_BYTES, packed * errors.MAX_EXPANSION):
            raise InputError(f"{self} expands more than the limit of {errors.MAX_EXPANSION} times")


Folder = Mapping[str, File]
"""The files of one directory, by the `value_key` of their names."""


def folder(directory: Path) -> Folder:
    """The files of a directory on disk."""
    return {
        value_key(path.name): File(path) for path in sorted(directory.iterdir()) if path.is_file()
    }


def folders(source: Path) -> dict[PurePosixPath, Folder]:
    """Every directory of a tree or a zip, outermost first, less hidden files and macOS forks."""
    if source.is_dir():
        files = {
            PurePosixPath(*Path(root, name).relative_to(source).parts): File(Path(root, name))
            for root, _, names in os.walk(source, followlinks=True)
            for name in names
        }
    elif not source.exists():
        raise InputError(f"{source} does not exist")
    else:
        try:
            with zipfile.ZipFile(source) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
        except zipfile.BadZipFile:
            raise InputError(f"{source} is neither a folder nor a whole zip file") from None
        files = {PurePosixPath(member.filename): File(source, member) for member in members}

    found: dict[PurePosixPath, dict[str, File]] = {}
    for path in sorted(files, key=lambda path: (len(path.parts), path)):
        if not any(part.startswith(".") or part == "__MACOSX" for part in path.parts):
            found.setdefault(path.parent, {})[value_key(path.name)] = files[path]
    return dict(found)


def find(directory: Folder, *names: str) -> File | None:
    """The first of these files that exists, plain or gzipped."""
    for name in names:
        plain, packed = (directory.get(value_key(name + suffix)) for suffix in ("", ".gz"))
        if plain and packed:
            raise InputError(f"both {plain} and {packed.name} exist: keep one")
        if plain or packed:
            return plain or packed
    return None
