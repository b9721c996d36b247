"""Numbers people and recordings in place of their names."""

import re
from collections.abc import Iterable, Sequence

from lara_jax.study.segment_table import Labelled
from tfds_lara.names import column_key

_OF_PEOPLE = re.compile(
    r"^(first|last|full|sur)?name$|person|subject|worker|operator|employee|user|participant|staff"
    r"|badge|picker|packer"
)


def anonymised(recordings: Sequence[Labelled]) -> tuple[list[Labelled], dict[str, str]]:
    """The recordings, and the number that stands for each one's name."""
    facts = [(column_key(k), value) for one in recordings for k, value in one.facts.items()]
    named = (value for column, value in facts if _OF_PEOPLE.search(column))
    people = _numbered("person", [*(one.person for one in recordings), *named])
    files = _numbered("recording", (one.name for one in recordings))
    # Another column may repeat a name, and a sensor's name in a note may hold one.
    worded = {
        name: alias for name, alias in (files | people).items() if re.search(r"[^\W\d_]", name)
    }
    spellings = (r"[\W_]*".join(re.findall(r"[^\W_]+", name)) for name in worded)
    pattern = re.compile(rf"(?i)(?<![^\W_])({'|'.join([*spellings, '(?!)'])})(?![^\W_])")

    def alias(column: str, value: str) -> str:
        own = files if column == "recording" else people if _OF_PEOPLE.search(column) else worded
        return own.get(value, value)

    def renamed(one: Labelled) -> Labelled:
        return one._replace(
            name=files[one.name],
            person=people.get(one.person, ""),
            facts={column: alias(column_key(column), value) for column, value in one.facts.items()},
            notes=[pattern.sub("(name)", note) for note in one.notes],
        )

    return list(map(renamed, recordings)), files


def _numbered(kind: str, names: Iterable[str]) -> dict[str, str]:
    distinct = dict.fromkeys(filter(None, names))
    return {name: f"{kind} {number}" for number, name in enumerate(distinct, 1)}
