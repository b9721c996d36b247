"""The recordings that are annotated. Their files are the truth, and are looked at for each use."""

import collections
import contextlib
import dataclasses
import fcntl
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from lara_jax.app.annotation.labels import Refused
from lara_jax.app.annotation.listing import as_now, is_listed, list_recordings, write_index
from lara_jax.app.annotation.notes import Notes
from lara_jax.app.annotation.overview import Overview, overview
from lara_jax.app.annotation.sheet import Sheet
from lara_jax.app.annotation.signals import Signals, signals_key
from tfds_lara.catalog import Entry
from tfds_lara.errors import InputError
from tfds_lara.figure import Figure, find_figure
from tfds_lara.names import listing
from tfds_lara.reading import annotated
from tfds_lara.shards import digest

_MAPPED = 8


@dataclasses.dataclass(frozen=True)
class Opened:
    """`version` changes with any of its files."""

    entry: Entry
    version: str
    sheet: Sheet
    overview: Overview
    figure: Figure | None


class Folder:
    """Attributes:
    opened, problems: of each recording that has been read, by its name.
    """

    def __init__(self, path: Path, modality: str) -> None:
        self.path, self.modality, self.notes = path, modality, Notes.read(path)
        self.opened, self.problems = dict[str, Opened](), dict[str, str]()
        self._signals = dict[str, Signals]()
        self._reading = collections.defaultdict[str, threading.RLock](threading.RLock)
        self.rescan()

    def rescan(self) -> None:
        self.catalog = list_recordings(self.path, self.modality)
        self.entries = {entry.name: entry for entry in self.catalog.entries}
        self.opened = {
            name: one for name, one in self.opened.copy().items() if name in self.entries
        }

    def open(self, name: str) -> Opened:
        with self._reading[name]:
            try:
                entry, known = as_now(self._entry(name)), self.opened.get(name)
                if not known or known.version != _version(entry):
                    known = self._read(entry)
            except (InputError, OSError) as error:
                self.problems[name] = str(error)
                self.opened.pop(name, None)
                raise
            self.problems.pop(name, None)
            self.opened[name] = known = dataclasses.replace(known, entry=entry)
            return known

    def open_all(self) -> list[Opened]:
        """Those that can be read."""
        opened = []
        for name in self.entries:
            with contextlib.suppress(InputError, OSError):
                opened.append(self.open(name))
        return opened

    def open_every_one(self) -> list[Opened]:
        if self.catalog.problems:
            raise InputError("\n".join(self.catalog.problems))
        opened = self.open_all()
        if unread := [name for name in self.entries if name not in self.opened]:
            raise InputError(f"first mend or move what cannot be read: {listing(unread)}")
        return opened

    def signals(self, name: str) -> Signals:
        if not (signals := self._signals.get(key := signals_key(entry := self._entry(name)))):
            with self._reading[name]:
                signals = Signals.of(entry)
            self._signals = dict([*self._signals.items(), (key, signals)][-_MAPPED:])
        return signals

    def index(self) -> None:
        """Makes it a data set that can be trained on."""
        if not is_listed(self.path):
            write_index(self.path, [one.entry for one in self.open_every_one()])

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps out other threads and servers. What was written is on disk when it ends."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def noting(self) -> Iterator[Notes]:
        """The notes, to be changed."""
        with self.writing():
            notes = Notes.read(self.path)
            yield notes
            notes.write(self.path)
            self.notes = notes

    def save(self, opened: Opened, sheet: Sheet) -> Opened:
        """Call it while `writing`."""
        with self._reading[name := opened.entry.name]:
            sheet.save()
            version = _version(as_now(opened.entry))
            self.opened[name] = dataclasses.replace(opened, version=version, sheet=sheet)
            return self.opened[name]

    def _entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise Refused(f"there is no recording '{name}'")
        return self.entries[name]

    def _read(self, entry: Entry) -> Opened:
        version, signals = _version(entry), self.signals(entry.name)
        recording = annotated(signals.recording, dataclasses.replace(entry, answers=()), True, [])
        sheet, figure = Sheet.of(recording, entry), find_figure(recording)
        return Opened(entry, version, sheet, overview(recording, signals, figure), figure)


def _version(entry: Entry) -> str:
    return digest(repr((entry.settings, [file.stamp for file in entry.files()])))
