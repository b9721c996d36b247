"""`spot_checks.csv`: random moments for a person to name, and their answers."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lara_jax.app.output_folder import OutputFolder
from lara_jax.app.pages.study_tables import moment
from lara_jax.app.pages.tables import to_csv
from lara_jax.study.segment_table import Labelled
from lara_jax.study.spot_checks import draw_moments
from lara_jax.study.study import Answer
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.answers import is_answer
from tfds_lara.names import positions
from tfds_lara.tables import read_header, read_table

NAME, TIMES = "spot_checks.csv", "spot_check_times.csv"
COLUMNS = ("recording", "frame", "class")


class Checks(NamedTuple):
    answers: list[Answer]
    asked: int


def exchange(
    folder: OutputFolder, recordings: Sequence[Labelled], subject: str, wanted: int
) -> Checks:
    """Reads the answers, and adds moments until there are as many as wanted.

    Args:
      subject: tells these recordings from others, which the moments would not sample.
    """
    path, rows, more = folder.path / NAME, list[Answer](), dict[str, list[str]]()
    if path.exists() and folder.is_changed(NAME):
        if folder.last_subject(NAME) not in (None, subject):
            raise InputError(f"{path} samples other recordings than these: choose another --out")
        rows, more = _read(File(path), recordings)
    if wanted > len(rows):
        lengths = [sum((s.end or 0) - (s.start or 0) for s in one.segments) for one in recordings]
        frames = [one.segments[-1].end_frame for one in recordings]
        # The order of the files on the command line must not change the moments.
        order = np.argsort([one.name for one in recordings])
        drawn = draw_moments(
            np.take(lengths, order), np.take(frames, order), wanted, int(subject, 16)
        )
        # A row that was deleted comes back, as leaving it out could bias the rest.
        lacking = collections.Counter((recordings[order[n]].name, at) for n, at in drawn.tolist())
        lacking -= collections.Counter(row[:2] for row in rows)
        changed, added = bool(rows), itertools.islice(lacking.elements(), wanted - len(rows))
        rows += [Answer(*one, "") for one in added]
        cells = itertools.zip_longest(*zip(*rows, strict=True), *more.values(), fillvalue="")
        contents = {TIMES: _times(rows, recordings), NAME: to_csv([*COLUMNS, *more], list(cells))}
        for name, content in contents.items():
            if (folder.path / name).exists() and folder.is_changed(name):
                folder.set_aside(folder.path / name)
            folder.write({name: content}, subject, as_changed=changed and name == NAME)
    return Checks([row for row in rows if is_answer(row.activity)], len(rows))


def _read(file: File, recordings: Sequence[Labelled]) -> tuple[list[Answer], dict[str, list[str]]]:
    """The rows, and the person's own columns."""
    table = read_table(file, read_header(file, keys=("recording",)))
    name, frame, activity = map(table.header.require, COLUMNS)
    owners = positions(table.text(name), [one.name for one in recordings])
    table.refuse(owners < 0, name, "is not a recording of this study")
    frames, ends = table.whole_numbers(frame), [one.segments[-1].end_frame for one in recordings]
    table.refuse(
        (frames < 0) | (frames >= np.take(ends, owners)), frame, "is outside its recording"
    )
    names = (recordings[owner].name for owner in owners)
    rows = list(
        map(Answer, names, frames.tolist(), map(str.strip, table.text(activity)), strict=True)
    )
    headings = enumerate(table.header.names)
    return rows, {
        n: table.text(at) for at, n in headings if n and at not in (name, frame, activity)
    }


def _times(rows: Sequence[Answer], recordings: Sequence[Labelled]) -> bytes:
    by_name, times = {one.name: one for one in recordings}, []
    for name, frame, _ in rows:
        own = next(s for s in by_name[name].segments if frame < s.end_frame)
        seconds = float(np.interp(frame, own[:2], [own.start or 0, own.end or 0]))
        since = seconds - (by_name[name].segments[0].start or 0)
        times.append((name, frame, moment(by_name[name], seconds), round(since, 2)))
    return to_csv(("recording", "frame", "time", "seconds"), times)
