"""Numbers people and recordings in place of their names."""

import re
from collections.abc import Iterable, Sequence

from lara_jax.study.segment_table import Labelled
from tfds_lara.names import column_key

_OF_PEOPLE = re.compile("person|subject|worker|name|operator|employee|user|participant|picker")


def anonymised(recordings: Sequence[Labelled]) -> tuple[list[Labelled], dict[str, str]]:
    """The recordings, and the number that stands for each one's name."""
    facts = [(column_key(k), value) for one in recordings for k, value in one.facts.items()]
    named = (value for column, value in facts if _OF_PEOPLE.search(column))
    people = _numbered("person", [*(one.person for one in recordings), *named])
    files = _numbered("recording", (one.name for one in recordings))
    either = files | people
    # A sensor's name, and so a note, may hold that of its wearer or its file.
    names = "|".join(map(re.escape, sorted(either, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])({names})(?![^\W_])", re.IGNORECASE)

    def renamed(one: Labelled) -> Labelled:
        return one._replace(
            name=files[one.name],
            person=people.get(one.person, ""),
            facts={
                k: (files if column_key(k) == "recording" else either).get(v, v)
                for k, v in one.facts.items()
            },
            notes=[pattern.sub("(name)", note) for note in one.notes],
        )

    return list(map(renamed, recordings)), files


def _numbered(kind: str, names: Iterable[str]) -> dict[str, str]:
    distinct = dict.fromkeys(filter(None, names))
    return {name: f"{kind} {number}" for number, name in enumerate(distinct, 1)}
