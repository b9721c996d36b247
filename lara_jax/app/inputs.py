"""Finds the recordings among the files and folders that `predict` is given."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from lara_jax.app.output_folder import EARLIER, OutputFolder
from tfds_lara import catalog, sensors
from tfds_lara.catalog import Entry
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats import SIGNALS, suffix
from tfds_lara.names import listing, value_key
from tfds_lara.tables import read_header


@dataclasses.dataclass
class Inputs:
    """What was found.

    Attributes:
      entries: by the names of their results, which are distinct.
      unread: files in the folders that are no recordings.
    """

    entries: dict[str, Entry]
    problems: list[str]
    unread: list[File]

    @property
    def notes(self) -> list[str]:
        names, kinds = [file.name for file in self.unread], ", ".join(SIGNALS)
        return [
            f"Not read, as they are not tables of sensor values ({kinds}): {listing(names, 30)}"
        ] * bool(names)


def find_inputs(paths: Sequence[Path], channels: Sequence[str]) -> Inputs:
    entries, problems, unread = dict[tuple[Path, ...], Entry](), list[str](), list[File]()
    journal = functools.cache(OutputFolder)

    def is_result(file: File) -> bool:
        folder = file.path.parent
        return journal(folder.parents[1] if folder.parent.name == EARLIER else folder).wrote(
            file.name
        )

    for path in paths:
        try:
            if path.is_dir() and not catalog.is_listed(path) and not _holds_sensors(path, channels):
                found = catalog.entries_in(path)
                own = [entry for entry in found.entries if not is_result(entry.signals[0])]
                prose = [entry for entry in own if _is_prose(entry)]
                problems += found.problems
                unread += [
                    f for f in (*found.unused, *(e.signals[0] for e in prose)) if not is_result(f)
                ]
                own = [entry for entry in own if entry not in prose]
            else:
                own = [catalog.entry_for(path)]
            entries |= {tuple(file.path.resolve() for file in e.signals): e for e in own}
        except InputError as error:
            problems.append(str(error))
    return Inputs(
        dict(zip(_names(list(entries.values())), entries.values(), strict=True)), problems, unread
    )


def _holds_sensors(path: Path, channels: Sequence[str]) -> bool:
    """Whether this folder's files name all the model's channels, or most files name some."""
    names = [
        catalog.recording_name(File(p))
        for p in sorted(path.iterdir())
        if suffix(File(p)) in SIGNALS
    ]
    stems = tuple(f"{value_key(stem)}_" for stem in sensors.stems(names, path.name))
    keys = list(map(value_key, channels))
    known = sum(any(key.startswith(stem) for key in keys) for stem in stems)
    whole = all(key.startswith(stems) for key in keys)
    return len(stems) < len(channels) and (whole or 2 * known > len(stems))


def _is_prose(entry: Entry) -> bool:
    """Whether it is a `.txt` file with no table in it, such as a README."""
    if entry.is_folder or suffix(entry.signals[0]) != ".txt":
        return False
    try:
        return len(read_header(entry.signals[0]).sample) < 3
    except InputError as error:
        return "no header" in str(error)


def _names(entries: Sequence[Entry]) -> list[str]:
    """Recordings of one name are told apart by their folders, or else by a number."""
    names = [entry.name for entry in entries]
    for depth in (1, 2, 3, 0):
        counts = collections.Counter(map(value_key, names))
        for at, entry in enumerate(entries):
            if counts[value_key(names[at])] > 1:
                folders = entry.signals[0].path.resolve().parents[entry.is_folder].parts[1:]
                names[at] = "_".join(
                    [*folders[-depth:], entry.name] if depth else [entry.name, str(at + 1)]
                )
    return names
