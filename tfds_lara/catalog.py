"""Finds the recordings in a folder or a zip, and the files that belong to each."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from tfds_lara import formats, lara
from tfds_lara.errors import InputError
from tfds_lara.files import File, Folder, find, folder, folders
from tfds_lara.formats import answers
from tfds_lara.formats.answers import Answer
from tfds_lara.formats.text import find_layout
from tfds_lara.names import listing, positions, value_key, vocabulary
from tfds_lara.recording import match_columns
from tfds_lara.settings import Settings, misspelt
from tfds_lara.tables import read_header, read_table

SPLITS = ("train", "validation", "test")
INDEX = "recordings.csv"
OWN_RECORDINGS = "recordings"
SIMULATED_MARK = "SIMULATED.txt"

_SPLIT_NAMES = {"": "", "training": "train", "val": "validation", "valid": "validation"}
_SPLIT_NAMES |= {"testing": "test"} | {split: split for split in SPLITS}
_SUFFIX = re.compile(
    rf"(_norm_data)?({'|'.join(map(re.escape, formats.SIGNALS))})(\.gz)?$", re.IGNORECASE
)
_ROLES = ("labels", "revised", "steps", "cycles", "states", "windows", "states_windows")
_COMPANION = re.compile(rf"(.*?)(_norm_data)?_({'|'.join(_ROLES)})", re.IGNORECASE)

Tree = Mapping[PurePosixPath, Folder]


@dataclasses.dataclass(frozen=True)
class Entry:
    """A recording that has not been read yet. `split` is empty if nothing assigns one.

    Attributes:
      signals: one file, or those of a folder of sensors.
      states: the files that LARa's annotation tool saved for it in a folder `states`.
      answers: its rows of the folder's `answers*.csv`.
      cells: its row of `recordings.csv`, by the columns' names.
    """

    name: str
    signals: tuple[File, ...]
    directory: Folder = dataclasses.field(repr=False)
    is_folder: bool = False
    subject: str = ""
    split: str = ""
    settings: Settings = dataclasses.field(default_factory=Settings)
    states: tuple[File, ...] = ()
    answers: tuple[Answer, ...] = ()
    cells: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return str(self.signals[0]).rpartition("/")[0] if self.is_folder else str(self.signals[0])

    @property
    def person(self) -> str:
        return self.subject or self.name

    def beside(self, role: str) -> File | None:
        """Its file of `labels`, of `steps` or of another role."""
        if name := getattr(self.settings, f"{role}_file", None):
            if not (file := find(self.directory, name)):
                raise InputError(f"{INDEX} names {name} as {role}_file, and there is no such file")
            return file
        names = [
            f"{self.name}{part}_{role}{end}"
            for part in ("", "_norm_data")
            for end in formats.ANNOTATIONS
        ]
        names += [f"{self.name}.eaf"] * (role == "labels")
        found = list(filter(None, (find(self.directory, name) for name in names)))
        if len(found) > 1:
            raise InputError(f"both {found[0]} and {found[1].name} exist: keep one")
        return found[0] if found else None

    @property
    def path(self) -> Path:
        """Of its file, or of its folder of sensors."""
        return self.signals[0].path.parent if self.is_folder else self.signals[0].path

    def files(self) -> list[File]:
        """Every file that reading may open."""
        return [*self.signals, *filter(None, map(self.beside, _ROLES)), *self.states]


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The recordings of one kind: `OWN_RECORDINGS` or a LARa modality.

    Attributes:
      unused: files that belong to none of them.
    """

    kind: str
    entries: tuple[Entry, ...]
    problems: tuple[str, ...] = ()
    simulated: bool = False
    unused: tuple[File, ...] = ()


def scan(source: Path, preferred: str = "mocap") -> Catalog:
    """Lists a recording folder, or LARa's files. `preferred` chooses among several modalities."""
    tree = folders(source)
    simulated = any(find(directory, SIMULATED_MARK) for directory in tree.values())
    if indexed := [place for place, directory in tree.items() if find(directory, INDEX)]:
        if len(indexed) > 1 and indexed[0].parts:
            raise InputError(f"{source} holds several recording folders: name one of them")
        entries, problems = _read_index(tree, indexed[0])
        unused = _unused(tree[indexed[0]], entries)
        return Catalog(OWN_RECORDINGS, tuple(entries), tuple(problems), simulated, tuple(unused))

    found: dict[str, dict[tuple[str, str], Entry]] = {}
    problems = []
    for place, directory in tree.items():
        for file in directory.values():
            if not (parts := lara.FILE_NAME.fullmatch(recording_name(file).upper())):
                continue
            try:
                kind = _modality(file)
            except InputError as error:
                problems.append(str(error))
                continue
            entry = _unlisted(file, tree, place)
            entry = dataclasses.replace(entry, split=lara.MODALITIES[kind].split(entry.subject))
            first = found.setdefault(kind, {}).setdefault((entry.subject, parts["take"]), entry)
            if first is not entry:
                problems.append(f"{first} and {file} are the same recording: keep one")
    if not found and not problems:
        raise InputError(f"{source} has no {INDEX} and no LARa files such as L01_S01_R01.csv")
    if len(found) > 1 and preferred not in found:
        raise InputError(
            f"{source} holds {listing(list(found))}: choose with --config.modality, or for check "
            "with --modality"
        )
    kind = preferred if preferred in found else next(iter(found), preferred)
    entries = [entry for _, entry in sorted(found.get(kind, {}).items())]
    return Catalog(kind, tuple(entries), tuple(problems), simulated)


def entry_for(path: Path) -> Entry:
    """The entry of a file or a folder of sensors, with what a `recordings.csv` beside it says."""
    if not path.exists():
        raise InputError(f"{path} is not a file")
    path = path.resolve() if path.name in ("", "..") else path
    here, states = PurePosixPath("here"), path.absolute().parent.parent / "states"
    tree = {here: folder(path.parent)}
    if path.is_dir():
        tree[here / path.name] = folder(path)
    elif lara.FILE_NAME.match(path.name) and states.is_dir():
        tree[PurePosixPath("states")] = folder(states)
    name = path.name if path.is_dir() else recording_name(File(path))
    for entry in _read_index(tree, here, only=name)[0] if find(tree[here], INDEX) else ():
        if entry.is_folder == path.is_dir() and (entry.is_folder or entry.signals == (File(path),)):
            return entry
    if not path.is_dir():
        return _unlisted(File(path), tree, here)
    if not (sensors := _sensor_files(tree[here / path.name])):
        raise InputError(f"{path} has no files of sensors")
    return Entry(name, sensors, tree[here], is_folder=True)


def is_listed(directory: Path) -> bool:
    """Whether a `recordings.csv` beside this folder has it as one recording."""
    if not (index := find(folder(directory.resolve().parent), INDEX)):
        return False
    table = read_table(index, read_header(index, keys=("recording",)))
    names = table.text(table.header.require("recording"))
    return value_key(directory.resolve().name) in (value_key(name.rstrip("/")) for name in names)


def entries_in(source: Path) -> Catalog:
    """Every recording in a folder and below, listed or not."""
    tree, entries, problems, unused = folders(source), list[Entry](), list[str](), list[File]()
    taken = set[File]()
    for place, directory in tree.items():
        listed, bad = _read_index(tree, place) if find(directory, INDEX) else ([], [])
        taken.update(file for entry in listed for file in entry.files())
        rest = [file for file in _unused(directory, listed) if file not in taken]
        signals = {
            value_key(recording_name(file)): file for file in rest if _SUFFIX.search(file.name)
        }
        for key, file in signals.items():
            owner = _COMPANION.fullmatch(key)
            if not (owner and (owner[1] in signals or lara.FILE_NAME.fullmatch(owner[1]))):
                listed.append(_unlisted(file, tree, place))
        taken.update(file for entry in listed for file in entry.files())
        entries, problems, unused = entries + listed, problems + bad, unused + rest
    if not entries and not problems:
        raise InputError(f"{source} has no files of recordings ({', '.join(formats.SIGNALS)})")
    return Catalog(
        OWN_RECORDINGS,
        tuple(entries),
        tuple(problems),
        unused=tuple(f for f in unused if f not in taken),
    )


def recording_name(file: File) -> str:
    return _SUFFIX.sub("", file.name)


def _unused(directory: Folder, entries: Sequence[Entry]) -> list[File]:
    used = {file for entry in entries for file in entry.files()}
    used.update(answer_files(directory, [entry.name for entry in entries]) if entries else ())
    return [
        f
        for f in directory.values()
        if f not in used and f.name.lower() not in (INDEX, SIMULATED_MARK.lower())
    ]


def answer_files(directory: Folder, recordings: Sequence[str]) -> list[File]:
    """Those that are not a recording's own."""
    files = [file for file in directory.values() if answers.FILE_NAME.fullmatch(file.name)]
    owners = [re.sub(_COMPANION.pattern + "$", r"\1", recording_name(file)) for file in files]
    return [file for file, at in zip(files, positions(owners, recordings), strict=True) if at < 0]


def _sensor_files(directory: Folder) -> tuple[File, ...]:
    return tuple(f for f in directory.values() if _SUFFIX.search(f.name) and f.name[0] != ".")


def _unlisted(file: File, tree: Tree, place: PurePosixPath) -> Entry:
    name = recording_name(file)
    if not (parts := lara.FILE_NAME.fullmatch(name.upper())):
        return Entry(name, (file,), tree[place])
    # The tool saves steps under the name of the file that it opened, and with any annotator's id.
    saved = [own for at, own in tree.items() if value_key(at.name) == "states" and at != place]
    take = value_key("{scenario}_{subject}_{take}_".format(**parts.groupdict()))
    states = [f for own in saved for key, f in own.items() if key.startswith(take)]
    states = [f for f in states if value_key(f.name).startswith(value_key(name))] or states
    return Entry(name, (file,), tree[place], subject=parts["subject"], states=tuple(states))


def _modality(file: File) -> str:
    layout = find_layout(read_header(file), Settings(), file)
    if not layout.modality:
        found = set(layout.channels)
        closest = max(lara.MODALITIES.values(), key=lambda kind: len(found & set(kind.channels)))
        match_columns(layout.channels, closest.channels, str(file), "LARa channel")
        extra = sorted(found - {*closest.channels, *lara.REFERENCE_CHANNELS})
        raise InputError(f"{file} has columns that LARa does not: {listing(extra)}")
    return layout.modality


def _read_index(
    tree: Tree, place: PurePosixPath, only: str | None = None
) -> tuple[list[Entry], list[str]]:
    """The listed entries, and the problems. For `only` one recording, a problem is raised."""
    directory = tree[place]
    file = find(directory, INDEX)
    assert file
    header = read_header(file, keys=("recording",))
    header.check_distinct()
    if slips := [f"'{given}' for '{meant}'" for given, meant in misspelt(header.names).items()]:
        raise InputError(f"{file} has {listing(slips)}: correct it, or give it a name apart")
    table = read_table(file, header)
    if not len(table):
        raise InputError(f"{file} lists no recordings")
    cells = [table.text(column) for column in range(len(header.names))]
    subjects, splits = (
        [""] * len(table) if column is None else cells[column]
        for column in (header.find("subject", "person"), header.find("split"))
    )
    spellings = {value_key(subject): subject for subject in vocabulary(subjects)}
    below = {
        value_key(at.name): own for at, own in tree.items() if at.parent == place and at != place
    }
    entries, name_column = dict[str, Entry](), header.require("recording")

    def entry_of(row: int, cell: str, name: str) -> Entry:
        names = [cell] if cell != name else []
        names += [f"{name}{part}{end}" for end in formats.SIGNALS for part in ("", "_norm_data")]
        signal, sensors = find(directory, *names), _sensor_files(below.get(value_key(name), {}))
        if not (signal or sensors):
            raise table.error(
                row, name_column, f"has no file {name}.csv, or folder {name}, beside it"
            )
        if value_key(name) in entries:
            raise table.error(row, name_column, "is listed twice")
        if (split := _SPLIT_NAMES.get(value_key(splits[row]))) is None or (
            not split and any(splits)
        ):
            raise table.error(row, header.require("split"), f"is not {listing(SPLITS)}")
        settings = Settings()
        for column, heading in enumerate(header.names):
            try:
                settings = settings.with_cell(heading, cells[column][row])
            except ValueError as error:
                raise table.error(row, column, str(error)) from None
        subject, name = (
            spellings.get(value_key(subjects[row]), ""),
            recording_name(signal) if signal else name,
        )
        entry = Entry(
            name,
            (signal,) if signal else sensors,
            directory,
            not signal,
            subject,
            split,
            settings,
            answers=answered[row],
            cells={heading: own[row] for heading, own in zip(header.names, cells, strict=True)},
        )
        entry.files()
        return entry

    listed = [_SUFFIX.sub("", cell.rstrip("/")) for cell in cells[name_column]]
    answered, problems = answers.read_answers(answer_files(directory, listed), listed)
    if only and problems:
        raise InputError(problems[0])
    for row, (cell, name) in enumerate(zip(cells[name_column], listed, strict=True)):
        try:
            if only is None or value_key(name) == value_key(only):
                entries[value_key(name)] = entry_of(row, cell.rstrip("/"), name)
        except InputError as error:
            if only:
                raise
            problems.append(str(error))
    return [entries[key] for key in sorted(entries)], problems
