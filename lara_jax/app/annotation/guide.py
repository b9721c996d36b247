"""Leads a person to what is worth a look, and makes the study."""

import dataclasses
import functools
import threading
from collections.abc import Sequence
from pathlib import Path

from lara_jax.app import spot_check_file
from lara_jax.app.annotation import jobs
from lara_jax.app.annotation.folder import Folder
from lara_jax.app.annotation.labels import Conflict, checked_name, checked_share
from lara_jax.app.annotation.processes import Worker
from lara_jax.app.annotation.proposals import Proposals
from lara_jax.app.annotation.rounds import Rounds
from lara_jax.app.annotation.sheet import rewrite_column
from lara_jax.app.annotation.signals import signals_key
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.shards import digest
from tfds_lara.tables import read_header, read_table

_STRETCHES, _MATCHES, _SEARCHED, _SPOT_CHECKS = 100, 20, 300, 25
_LONGEST_SECONDS = 1.5


@dataclasses.dataclass(frozen=True)
class Stop:
    """Frames to look at.

    Attributes:
      name, score: the class that it may be, and how surely or how alike it is.
      row: of a spot check, in its file.
    """

    recording: str
    start: int
    end: int
    name: str = ""
    score: float = 0
    row: int = 0


class Guide:
    def __init__(self, folder: Folder, rounds: Rounds, worker: Worker) -> None:
        self._folder, self._rounds, self._worker = folder, rounds, worker
        self._proposed, self._studying = functools.lru_cache(16)(self._propose), threading.Lock()

    def proposals(self, name: str) -> Proposals:
        entry = self._folder.open(name).entry
        steps = entry.beside("steps")
        return self._proposed(self._model(), name, (signals_key(entry), steps and steps.stamp))

    def questions(self, count: int, pending: Sequence[Stop]) -> list[Stop]:
        asked = [*self._folder.notes.passed, *((one.recording, one.start) for one in pending)]
        asked += [(e.name, one.frame) for e in self._folder.entries.values() for one in e.answers]
        chosen = self._worker(jobs.ask, self._source(), count, asked)
        return [Stop(name, frame, frame + 1) for name, frame in chosen]

    def least_certain(self) -> list[Stop]:
        """Parts of proposals that no person has labelled, short enough to be of one class."""
        stops, problems, _ = list[Stop](), list[InputError](), self._model()
        for one in self._folder.open_all():
            try:
                found = self.proposals(one.entry.name)
            except InputError as error:
                problems.append(error)
                continue
            longest = max(round(_LONGEST_SECONDS * (one.overview.rate or 1)), 2)
            for label in found.labels:
                start, end, chance = found.least_certain(label, longest)
                if checked_share(one.sheet.labels, start, end) < 0.5:
                    stops.append(Stop(one.entry.name, start, end, label.name, chance))
        if problems and not stops:
            raise problems[0]
        return sorted(stops, key=lambda one: (one.score - 1) * (one.end - one.start))[:_STRETCHES]

    def like(self, example: Stop) -> list[Stop]:
        """But for those that a person has labelled, or rejected for this class."""
        place = example.recording, example.start, example.end
        rejected = [one[1:] for one in self._folder.notes.rejected if one[0] == example.name]
        stops = list[Stop]()
        for name, start, end, score in self._worker(
            jobs.find_like, self._source(), *place, _SEARCHED
        ):
            seen = any(own == name and a <= (start + end) / 2 < b for own, a, b in rejected)
            if not seen and checked_share(self._folder.open(name).sheet.labels, start, end) < 0.5:
                stops.append(Stop(name, start, end, example.name, score))
            if len(stops) == _MATCHES:
                break
        return stops

    @property
    def study_folder(self) -> Path:
        """Spot checks sample one set of recordings, so another set has another folder."""
        facts = [(e.name, [f.size for f in e.signals]) for e in self._folder.entries.values()]
        return self._rounds.home / f"study_{digest(repr(facts))[:6]}"

    def study(self, checks: int = 0) -> list[str]:
        """Returns the problems of single recordings. One that cannot be read stops it."""
        model, opened = self._model(), self._folder.open_every_one()
        sheets = {one.entry.name: one.sheet for one in opened}
        paths = [one.entry.path for one in opened]
        with self._studying:
            problems = self._worker(jobs.study, model, paths, self.study_folder, checks, sheets)
        if not (self.study_folder / "report.html").exists():
            raise InputError(problems[0])
        return problems

    def spot_checks(self) -> list[Stop]:
        """Those that have no answer yet. If there are none, more are drawn."""
        stops = self._spot_checks()
        if all(one.name for one in stops):
            self.study(len(stops) + _SPOT_CHECKS)
        return [one for one in self._spot_checks() if not one.name]

    def answer_spot_check(self, before: Stop, name: str) -> None:
        """An empty name takes the answer back."""
        name = name and checked_name(name)
        with self._studying, self._folder.writing():
            if not {before, dataclasses.replace(before, name=name)} & set(self._spot_checks()):
                raise Conflict("this spot check was changed in another tab or in its file")
            file = File(self.study_folder / spot_check_file.NAME)
            rewrite_column(file, ["class"], lambda row, cell: name if row == before.row else cell)

    def _spot_checks(self) -> list[Stop]:
        if not (file := File(self.study_folder / spot_check_file.NAME)).path.exists():
            return []
        table = read_table(file, read_header(file, keys=("recording",)))
        name, frame, answer = map(table.header.require, spot_check_file.COLUMNS)
        frames = table.whole_numbers(frame).tolist()
        rows = enumerate(zip(table.text(name), frames, table.text(answer), strict=True))
        return [Stop(own, at, at + 1, answer, row=row) for row, (own, at, answer) in rows]

    def _model(self) -> jobs.Stored:
        if not (self._rounds.model and (spec := self._rounds.spec)):
            raise InputError("this needs a model: answer some questions, then train")
        renamed = (
            pair for pair in self._folder.notes.renamed.items() if pair[0] in spec.class_names
        )
        return jobs.Stored(self._rounds.model, tuple(renamed))

    def _propose(self, model: jobs.Stored, name: str, _version: object) -> Proposals:
        return self._worker(jobs.propose, model, self._folder.open(name).entry)

    def _source(self) -> jobs.Source:
        entries = [one.entry for one in self._folder.open_every_one()]
        signals = digest("".join(map(signals_key, entries)))
        return jobs.Source(entries, signals, self._model() if self._rounds.model else None)
