"""Finds the recordings in a folder or a zip, and the files that belong to each."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tfds_lara import lara
from tfds_lara.errors import InputError
from tfds_lara.files import File, Folder, find, folder, folders
from tfds_lara.names import listing, value_key, vocabulary
from tfds_lara.recording import match_columns
from tfds_lara.signals import find_layout
from tfds_lara.tables import read_header, read_table

SPLITS = ("train", "validation", "test")
INDEX = "recordings.csv"
OWN_RECORDINGS = "recordings"

_SPLIT_NAMES = {"": "", "training": "train", "val": "validation", "valid": "validation"}
_SPLIT_NAMES |= {"testing": "test"} | {split: split for split in SPLITS}
_SIGNAL_SUFFIX = re.compile(r"(_norm_data)?\.(csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
_SIGNAL_FILE = re.compile(r"(?!.*_(labels|steps|states|table)\.csv).*\.csv(\.gz)?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A recording that has not been read yet. `split` is empty if nothing assigns one."""

    name: str
    signal: File
    directory: Folder
    subject: str = ""
    split: str = ""
    rate_hz: float | None = None

    def beside(self, suffix: str) -> File | None:
        return find(self.directory, self.name + suffix, f"{self.name}_norm_data{suffix}")

    def files(self) -> list[File]:
        """Every file that reading may open."""
        suffixes = (
            "_labels.csv",
            "_steps.csv",
            "_states.csv",
            "_windows.txt",
            "_states_windows.txt",
        )
        return [self.signal, *filter(None, map(self.beside, suffixes))]


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The recordings of one kind: `OWN_RECORDINGS` or a LARa modality."""

    kind: str
    entries: tuple[Entry, ...]
    problems: tuple[str, ...] = ()


def scan(source: Path, preferred: str = "mocap") -> Catalog:
    """Lists a recording folder, or LARa's files. `preferred` chooses among several modalities."""
    directories = folders(source)
    if indexed := [directory for directory in directories if find(directory, INDEX)]:
        if len(indexed) > 1 and find(indexed[0], INDEX) != File(source / INDEX):
            raise InputError(f"{source} holds several recording folders: name one of them")
        return _read_index(indexed[0])

    found: dict[str, dict[tuple[str, str], Entry]] = {}
    problems = []
    for directory in directories:
        for file in signal_files(directory):
            if not (parts := lara.FILE_NAME.fullmatch(_recording_name(file).upper())):
                continue
            try:
                kind = _modality(file)
            except InputError as error:
                problems.append(str(error))
                continue
            subject = parts["subject"]
            split = lara.MODALITIES[kind].split(subject)
            entry = Entry(_recording_name(file), file, directory, subject, split)
            first = found.setdefault(kind, {}).setdefault((subject, parts["take"]), entry)
            if first is not entry:
                problems.append(f"{first.signal} and {file} are the same recording: keep one")
    if not found and not problems:
        raise InputError(f"{source} has no {INDEX} and no LARa files such as L01_S01_R01.csv")
    if len(found) > 1 and preferred not in found:
        raise InputError(f"{source} holds {listing(list(found))}: choose with --config.modality")
    kind = preferred if preferred in found else next(iter(found), preferred)
    entries = tuple(entry for _, entry in sorted(found.get(kind, {}).items()))
    return Catalog(kind, entries, tuple(problems))


def entry_for(path: Path) -> Entry:
    """The entry of one file, with what a `recordings.csv` beside it says."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    return _entries([File(path)], folder(path.parent))[0]


def entries_in(source: Path) -> list[Entry]:
    """Every file that is named like a recording in a folder and below, listed or not."""
    entries = [
        e for directory in folders(source) for e in _entries(signal_files(directory), directory)
    ]
    if not entries:
        raise InputError(f"{source} has no CSV files of recordings")
    return entries


def _entries(files: Sequence[File], directory: Folder) -> list[Entry]:
    index = _read_index(directory).entries if find(directory, INDEX) else ()
    listed, entries = {entry.signal: entry for entry in index}, []
    for file in files:
        parts = lara.FILE_NAME.fullmatch(_recording_name(file).upper())
        alone = Entry(_recording_name(file), file, directory, parts["subject"] if parts else "")
        entries.append(listed.get(file, alone))
    return entries


def signal_files(directory: Folder) -> list[File]:
    """The files of a directory that are named like recordings."""
    named = (file for key, file in directory.items() if _SIGNAL_FILE.fullmatch(key))
    return [file for file in named if file.name.lower() != INDEX and file.name[0] != "."]


def deal(people: Iterable[str], seed: int) -> dict[str, str]:
    """Deals people into splits: a fifth each to test and validation, the rest to training.

    Fewer than three people are enough only to test a model.
    """
    order = np.random.default_rng(seed).permutation(sorted(set(people))).tolist()
    if len(order) < len(SPLITS):
        return dict.fromkeys(order, "test")
    held_out = max(1, round(len(order) / 5))
    splits = ["test"] * held_out + ["validation"] * held_out + ["train"] * len(order)
    return dict(zip(order, splits, strict=False))


def _recording_name(file: File) -> str:
    return _SIGNAL_SUFFIX.sub("", file.name)


def _modality(file: File) -> str:
    layout = find_layout(read_header(file))
    if not layout.modality:
        found = set(layout.channels)
        closest = max(lara.MODALITIES.values(), key=lambda kind: len(found & set(kind.channels)))
        match_columns(layout.channels, closest.channels, str(file), "LARa channel")
        extra = sorted(found - {*closest.channels, *lara.REFERENCE_CHANNELS})
        raise InputError(f"{file} has columns that LARa does not: {listing(extra)}")
    return layout.modality


def _read_index(directory: Folder) -> Catalog:
    file = find(directory, INDEX)
    assert file
    header = read_header(file, keys=("recording",))
    header.check_distinct()
    table = read_table(file, header)

    def optional(*keys: str) -> Sequence[str]:
        column = header.find(*keys)
        return [""] * len(table) if column is None else table.text(column)

    name_column, rate_column = (
        header.require("recording"),
        header.find("ratehz", "rate(hz)", "rate"),
    )
    rates = np.full(len(table), np.nan)
    if rate_column is not None:
        rates = table.numbers([rate_column])[:, 0]
        table.refuse(rates <= 0, rate_column, "is not a sample rate")
    subjects, splits = optional("subject", "person"), optional("split")
    spellings = {value_key(subject): subject for subject in vocabulary(subjects)}

    entries: dict[str, Entry] = {}
    problems = []
    for row, cell in enumerate(table.text(name_column)):
        name, split = _SIGNAL_SUFFIX.sub("", cell), _SPLIT_NAMES.get(value_key(splits[row]))
        signal = find(directory, f"{name}.csv", f"{name}_norm_data.csv", f"{name}.tsv")
        if signal is None:
            problems.append(table.error(row, name_column, f"has no file {name}.csv beside it"))
        elif value_key(name) in entries:
            problems.append(table.error(row, name_column, "is listed twice"))
        elif split is None or (not split and any(splits)):
            problems.append(table.error(row, header.require("split"), f"is not {listing(SPLITS)}"))
        else:
            subject = spellings.get(value_key(subjects[row]), "")
            rate_hz = None if np.isnan(rates[row]) else float(rates[row])
            entry = Entry(_recording_name(signal), signal, directory, subject, split, rate_hz)
            entries[value_key(name)] = entry
    if not len(table):
        raise InputError(f"{file} lists no recordings")
    ordered = tuple(entries[key] for key in sorted(entries))
    return Catalog(OWN_RECORDINGS, ordered, tuple(map(str, problems)))
