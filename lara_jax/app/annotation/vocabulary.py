"""The classes and attributes of a folder: those of its labels, its model, its notes and LARa."""

import dataclasses
import itertools
from collections import Counter
from typing import Self

from lara_jax.app.annotation.folder import Folder
from lara_jax.app.annotation.sheet import Vector
from lara_jax.spec import ModelSpec
from tfds_lara import lara, lara_rules
from tfds_lara.catalog import OWN_RECORDINGS
from tfds_lara.names import value_key, vocabulary
from tfds_lara.recording import OTHER


@dataclasses.dataclass(frozen=True)
class Activity:
    """`attributes` are its commonest, if it has any."""

    name: str
    attributes: frozenset[str] | None


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The last class is `other`. Of each group in `exclusive`, only one attribute may hold."""

    classes: list[Activity]
    attributes: list[str]
    exclusive: list[tuple[str, ...]]

    @classmethod
    def of(cls, folder: Folder, spec: ModelSpec | None) -> Self:
        sheets = [one.sheet for one in folder.opened.copy().values()]
        vectors, notes = Counter[Vector](), folder.notes
        for sheet in sheets:
            vectors.update(sheet.vectors)
        vectors.update(model_vectors(spec, notes.renamed))
        answered = (one.activity for entry in folder.entries.values() for one in entry.answers)
        found = vocabulary([*(name for name, _ in vectors), *answered])
        stated = (sheet.attribute_names for sheet in sheets)
        attributes = next(filter(None, stated), spec.attribute_names if spec else ())
        if not attributes and folder.catalog.kind != OWN_RECORDINGS:
            attributes = lara.ATTRIBUTES
        known = lara_rules.USUAL if tuple(attributes) == lara.ATTRIBUTES else {}
        usual = {value_key(name): frozenset(own) for name, own in known.items()}
        for (name, held), _ in reversed(vectors.most_common()):
            if held is not None and not (known and lara_rules.broken_rule(name, held)):
                usual[value_key(name)] = held - {lara.ERROR_ATTRIBUTE}
        names = dict[str, str]()
        for name in (*notes.classes, *(n for n in known if n not in notes.renamed), *found):
            names.setdefault(value_key(name), name)
        names[OTHER], usual[OTHER] = names.pop(OTHER, OTHER), frozenset()
        usual = usual if attributes else {}
        classes = [Activity(name, usual.get(key)) for key, name in names.items()]
        return cls(classes, list(attributes), list(lara_rules.EXCLUSIVE) if known else [])

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.classes]


def model_vectors(spec: ModelSpec | None, renamed: dict[str, str]) -> list[Vector]:
    if not spec:
        return []
    names = [renamed.get(name, name) for name in spec.class_names]
    if not spec.attribute_names:
        return [(name, None) for name in names]
    return [
        (names[label], frozenset(itertools.compress(spec.attribute_names, flags)))
        for label, *flags in spec.codes
    ]
