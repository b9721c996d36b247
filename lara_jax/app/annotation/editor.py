"""Changes a folder's labels and classes."""

import dataclasses
from collections.abc import Iterable

from lara_jax.app.annotation.folder import Folder, Opened
from lara_jax.app.annotation.labels import Edit, Label, Refused, checked_name
from lara_jax.app.annotation.rounds import Rounds
from lara_jax.app.annotation.sheet import Vector, rewrite_column
from lara_jax.app.annotation.vocabulary import Vocabulary, model_vectors
from tfds_lara import errors, lara_rules
from tfds_lara.catalog import answer_files
from tfds_lara.files import File
from tfds_lara.formats import answers
from tfds_lara.names import positions, value_key


class Editor:
    def __init__(self, folder: Folder, rounds: Rounds) -> None:
        self._folder, self._rounds, self._seen = folder, rounds, set[Vector]()

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self._folder, self._rounds.spec)

    def apply(self, name: str, edit: Edit) -> tuple[Opened, Opened]:
        """The recording before and after. When it returns, the edit is on disk."""
        with self._folder.writing():
            before = self._folder.open(name)
            sheet, known = before.sheet, self.vocabulary()
            self._seen.update(sheet.vectors)
            attributes = sheet.attribute_names or known.attributes
            self._check(edit.add, attributes, ruled=bool(known.exclusive))
            labels = edit.applied(sheet.labels, sheet.frames)
            sheet = dataclasses.replace(sheet, labels=labels, attribute_names=attributes)
            after = self._folder.save(before, sheet)
        if known.names != self._folder.notes.classes:
            self.add_class(None)
        return before, after

    def add_class(self, name: str | None) -> None:
        """It also fixes the order of the classes so far, so that their keys stay."""
        with self._folder.noting() as notes:
            self._folder.notes = notes
            notes.classes = self.vocabulary().names
            if name is not None and positions([name := checked_name(name)], notes.classes)[0] < 0:
                if len(notes.classes) >= errors.MAX_CLASSES:
                    raise Refused(f"the limit is {errors.MAX_CLASSES} classes")
                notes.classes.append(name)
                notes.renamed.pop(name, None)  # From now on it stands for itself again.

    def rename_class(self, old: str, new: str) -> None:
        """In all labels, answers and spot checks. If it is cut short, it can be repeated."""
        folder, new = self._folder, checked_name(new)

        def renamed(name: str) -> str:
            return new if value_key(name) == value_key(old) else name

        with folder.noting() as notes:
            opened, names = folder.open_every_one(), self.vocabulary().names
            if old not in names[:-1]:
                raise Refused(f"there is no class '{old}' that can be renamed")
            for one in opened:
                labels = [dataclasses.replace(x, name=renamed(x.name)) for x in one.sheet.labels]
                if labels != one.sheet.labels:
                    folder.save(one, dataclasses.replace(one.sheet, labels=labels))
            answered = answer_files(opened[0].entry.directory, list(folder.entries))
            for file in (*answered, *map(File, self._rounds.home.glob("study*/spot_checks.csv"))):
                rewrite_column(file, answers.CLASS_COLUMNS, lambda _, cell: renamed(cell))
            notes.classes = list(dict.fromkeys(map(renamed, names)))
            notes.renamed = {was: renamed(now) for was, now in notes.renamed.items()} | {old: new}
            notes.renamed.pop(new, None)
            notes.rejected = [(renamed(one[0]), *one[1:]) for one in notes.rejected]
        folder.rescan()

    def _check(self, labels: Iterable[Label], attributes: Iterable[str], ruled: bool) -> None:
        """What the files or the model had already may be moved, and put back."""
        allowed = self._seen | {*model_vectors(self._rounds.spec, self._folder.notes.renamed)}
        for name, held, by in {(one.name, one.attributes, one.by) for one in labels}:
            checked_name(by)
            if (name, held) in allowed:
                continue
            if checked_name(name) != name or not (held or set()) <= set(attributes):
                raise Refused(f"'{name}' has stray spaces, or attributes that the folder has not")
            if ruled and held is not None and (rule := lara_rules.broken_rule(name, held)):
                raise Refused(rule)
