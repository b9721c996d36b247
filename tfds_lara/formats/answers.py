"""`answers*.csv` in a recording folder: moments that were asked about, and what was happening."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.annotations import CLASS_WORDS
from tfds_lara.names import listing, positions, value_key, vocabulary
from tfds_lara.recording import CORRECTED, PERSON, Recording
from tfds_lara.tables import read_header, read_table

FILE_NAME = re.compile(r"answers.*\.csv", re.IGNORECASE)
CLASS_COLUMNS = ("class", "answer", *sorted(CLASS_WORDS))


@dataclasses.dataclass(frozen=True)
class Answer:
    """`activity` is empty if the person could not tell, or has not yet."""

    frame: int
    activity: str
    place: str = dataclasses.field(repr=False)


class _Row(NamedTuple):
    owner: int
    answer: Answer


def is_answer(text: str) -> bool:
    return any(map(str.isalnum, text)) and text.lower() != "n/a"


def read_answers(
    files: Iterable[File], recordings: Sequence[str]
) -> tuple[list[tuple[Answer, ...]], list[str]]:
    """Those of each of these recordings, in the commonest spelling of each class; and problems."""
    rows, problems = list[_Row](), list[str]()
    for file in files:
        try:
            rows += _rows(file, recordings)
        except InputError as error:
            problems.append(str(error))
    counts = Counter(row.answer.activity for row in rows).most_common()
    spellings = {value_key(name): name for name, _ in reversed(counts)}
    found: list[dict[int, Answer]] = [{} for _ in recordings]
    for owner, given in rows:
        new = dataclasses.replace(given, activity=spellings[value_key(given.activity)])
        if not (old := found[owner].setdefault(new.frame, new)).activity:
            found[owner][new.frame] = new
        elif new.activity not in ("", old.activity):
            problems.append(f"{new.place}: '{new.activity}' contradicts {old.place}")
    return [tuple(own[frame] for frame in sorted(own)) for own in found], problems


def _rows(file: File, recordings: Sequence[str]) -> Iterable[_Row]:
    header = read_header(file, keys=("recording",))
    header.check_distinct()
    table, name, frame = read_table(file, header), *map(header.require, ("recording", "frame"))
    owners, frames = positions(table.text(name), recordings), table.whole_numbers(frame)
    table.refuse(owners < 0, name, "is not in recordings.csv")
    column, cells = header.find(*CLASS_COLUMNS), [""] * len(table)
    if column is not None:
        cells = [cell.strip() if is_answer(cell) else "" for cell in table.text(column)]
    elif more := [n for at, n in enumerate(header.names) if at > frame and any(table.text(at))]:
        raise InputError(f"{file} has no column 'class', but has: {listing(more)}")
    for owner, row, cell, line in zip(owners, frames.tolist(), cells, table.lines, strict=True):
        yield _Row(owner, Answer(row, cell, f"{file}, row {line}"))


def add_answers(recording: Recording, answers: Sequence[Answer]) -> Recording:
    """They replace any other label of their frames. Their attributes follow from their class."""
    length = len(recording.frames)
    for answer in answers:
        if not 0 <= answer.frame < length:
            raise InputError(f"{answer.place}: {recording.name} has the frames 0 to {length - 1}")
    if not (given := {answer.frame: answer.activity for answer in answers if answer.activity}):
        return recording
    frames, known = list(given), recording.class_names
    names = (*known, *(n for n in vocabulary(given.values()) if positions([n], known)[0] < 0))
    classes, origins = np.array(recording.with_classes().classes), recording.origins
    classes[frames] = positions(given.values(), names)
    attributes = recording.attributes
    if attributes is not None or origins is not None:
        origins = np.full(length, PERSON, np.uint8) if origins is None else origins.copy()
        origins[frames] = PERSON if attributes is None else CORRECTED
    if attributes is not None:
        attributes = attributes.copy()
        attributes[frames] = 0
    labels = {"classes": classes, "class_names": names, "attributes": attributes}
    return dataclasses.replace(recording, origins=origins, **labels)
