"""Writes the time study of labelled recordings, as the user asked for it."""

import dataclasses
import difflib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lara_jax.app import spot_check_file
from lara_jax.app.output_folder import OutputFolder
from lara_jax.app.pages.study import Layout, study_files
from lara_jax.decoders.table import DESIGNS
from lara_jax.recognizer import Recognizer
from lara_jax.study.anonymity import anonymised
from lara_jax.study.cycles import is_work
from lara_jax.study.segment_table import Labelled
from lara_jax.study.study import UNGROUPED, Study
from tfds_lara.catalog import Entry
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.names import column_key, listing, positions, value_key, vocabulary
from tfds_lara.recording import OTHER
from tfds_lara.shards import digest
from tfds_lara.tables import read_header, read_table

_MOST_NOTES = 20
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Wishes:
    """The flags of `predict` that shape the study."""

    spot_checks: int = 0
    groups: Path | None = None
    compare: str | None = None
    cycle: str | None = None
    anonymous: bool = False

    def layout(self, recognizer: Recognizer, entries: Iterable[Entry]) -> Layout:
        """Refuses what cannot be met, before any work is done."""
        columns = vocabulary(
            ["person", "recording", "date", *(c for e in entries for c in e.cells)]
        )
        if self.compare and column_key(self.compare) not in (*map(column_key, columns), "subject"):
            raise InputError(f"--compare is '{self.compare}', and none of {listing(columns, 20)}")
        markers = list(filter(is_work, [*recognizer.class_names, *recognizer.step_names]))
        [at] = positions([self.cycle or ""], markers)
        if self.cycle and at < 0:
            raise InputError(f"--cycle is '{self.cycle}', and none of {listing(markers, 50)}")
        groups = _read_groups(self.groups, recognizer.class_names) if self.groups else None
        return Layout(groups, self.compare, markers[at] if self.cycle else None)

    def facts(self, recording: Labelled, entry: Entry) -> dict[str, str]:
        """Its value in the column to compare."""
        start, person = recording.segments[0].start or 0, recording.person
        known = {"date": recording.clock.readable(start)[0] if recording.clock else ""}
        known |= {column_key(name): cell for name, cell in entry.cells.items()}
        known |= {"recording": recording.name, "person": person, "subject": person}
        return {c: known.get(column_key(c)) or "(none)" for c in filter(None, [self.compare])}


def write_study(
    folder: OutputFolder,
    recognizer: Recognizer,
    decoder: str | None,
    recordings: Mapping[str, Labelled],
    notes: Sequence[str],
    wishes: Wishes,
    layout: Layout,
) -> list[str]:
    """Returns what went wrong. `recordings` are by a digest of their name and frames."""
    labelled, spec, problems = list(recordings.values()), recognizer.model.spec, []
    subject = digest(repr(sorted(recordings)))
    try:
        answers, asked = spot_check_file.exchange(folder, labelled, subject, wishes.spot_checks)
    except InputError as error:
        answers, asked, problems = [], 0, [str(error)]
        notes = ["The spot checks could not be used: the log says why.", *notes]
    if unanswered := asked - len(answers):
        _log.info(
            "%d moments in %s await their class", unanswered, folder.path / spot_check_file.NAME
        )
    if answers and unanswered:
        caveat = "The intervals hold only if the activity had no bearing on which were skipped."
        notes = [f"{unanswered} of {asked} spot checks have no answer. {caveat}", *notes]

    labelled = _in_one_spelling(labelled)
    if wishes.anonymous:
        # In an order that the names do not give away.
        labelled, aliases = anonymised([labelled[at] for at in np.argsort(list(recordings))])
        answers = [one._replace(recording=aliases[one.recording]) for one in answers]
    notes = [*notes, *(f"{one.name}: {note}" for one in labelled for note in one.notes)]
    stepped = all(one.stepped for one in labelled)
    decoder = decoder or recognizer.decoders.defaults[stepped]
    record = recognizer.decoders.records.get(
        decoder if stepped else DESIGNS[decoder].twin or decoder
    )
    study = Study(labelled, spec.class_names, record, answers)
    notes = [*_assumptions(recognizer, study), *notes]
    if layout.groups:
        places = zip(
            study.activities[:-2], positions(study.activities, [*layout.groups]), strict=False
        )
        if loose := [name for name, at in places if at < 0]:
            notes.insert(0, f"In no group, and so {UNGROUPED}: {listing(loose, 50)}.")
    if len(notes) > _MOST_NOTES:
        notes = [*notes[:_MOST_NOTES], f"The log has {len(notes) - _MOST_NOTES} more notes."]
    folder.write(study_files(study, spec, notes, layout), subject, supersedes=["*_table.csv"])
    return problems


def _assumptions(recognizer: Recognizer, study: Study) -> Iterator[str]:
    known = list(recognizer.class_names)
    for name in study.activities[len(known) : -2]:
        close = "".join(f" Was {one} meant?" for one in difflib.get_close_matches(name, known, 1))
        _log.warning(note := f"The spot checks name {name}, which the model does not know.{close}")
        yield note
    if unknown := vocabulary(r.name for r in study.recordings for s in r.segments if s.unknown):
        causes = "a break, new work, noise, or a change of units or of how a sensor is worn"
        yield f"Parts of {listing(unknown)} are unknown, which may be {causes}."
    if OTHER not in map(value_key, known) and not study.checks:
        yield "The model has no class for other work, so all work counts as one of its activities."
    if not recognizer.profile:
        yield "The recordings were not compared with the training data, so none of it is unknown."
    if not recognizer.rate_hz:
        yield "The model was trained without a rate, and takes frames as they come."


def _read_groups(path: Path, class_names: Sequence[str]) -> dict[str, str]:
    """Names that are not the model's may be those of spot checks, unless they look like a slip."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: --groups wants one with the columns class,group")
    table = read_table(File(path), read_header(File(path), keys=("group",)))
    named = table.header.find("activity")
    column = table.header.require("class") if named is None else named
    names, groups = table.text(column), table.text(table.header.require("group"))
    for row, (name, at) in enumerate(zip(names, positions(names, class_names), strict=True)):
        if at < 0 and (close := difflib.get_close_matches(name, class_names, 1, 0.8)):
            raise table.error(row, column, f"is no class of the model: is it {close[0]}?")
        if value_key(groups[positions([name], names)[0]]) != value_key(groups[row]):
            raise table.error(row, column, "is in two groups")
    if (positions(names, class_names) < 0).all():
        raise InputError(f"{path} names none of the model's classes: {listing(class_names, 50)}")
    return {name: group for name, group in zip(names, groups, strict=True) if group}


def _in_one_spelling(recordings: Sequence[Labelled]) -> list[Labelled]:
    values = vocabulary(value for one in recordings for value in one.facts.values())
    spelt = {value_key(value): value for value in values}
    return [
        r._replace(facts={k: spelt[value_key(v)] for k, v in r.facts.items()}) for r in recordings
    ]
