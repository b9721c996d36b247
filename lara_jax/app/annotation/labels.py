"""Labels as the page edits them, and how an edit is applied."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from tfds_lara.errors import InputError
from tfds_lara.formats.annotations import BY_MODEL

BY_PERSON = "person"
_LONGEST_NAME = 100


class Refused(InputError):
    """An edit that can never be applied."""


class Conflict(Refused):
    """An edit of labels that someone else has changed since."""


@dataclasses.dataclass(frozen=True, slots=True)
class Label:
    """Attributes:
    end: exclusive.
    attributes: those that hold; None if they are the class's own, whatever those are.
    by: `model`, or who gave it.
    """

    start: int
    end: int
    name: str
    attributes: frozenset[str] | None = None
    by: str = BY_PERSON

    @property
    def checked(self) -> bool:
        return self.by != BY_MODEL


@dataclasses.dataclass(frozen=True)
class Edit:
    """It names all that it replaces, so it is safe on labels that have changed elsewhere."""

    remove: Sequence[Label]
    add: Sequence[Label]

    def applied(self, labels: Sequence[Label], frames: int) -> list[Label]:
        """One that is sent twice, as after a lost reply, changes nothing more."""
        present, gone = set(labels), set(self.remove) - set(self.add)
        if present >= set(self.add) and not present & gone:
            return list(labels)
        for label in self.add:
            if not 0 <= label.start < label.end <= frames:
                raise Refused(f"a label must lie within the frames 0 to {frames}")
        result = sorted((present - gone) | set(self.add), key=lambda label: label.start)
        overlap = any(one.end > after.start for one, after in itertools.pairwise(result))
        if overlap or not present >= set(self.remove):
            raise Conflict("these labels were changed in another tab or in their file")
        return result


def checked_name(name: str) -> str:
    if not (name := " ".join(name.split())) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise Refused(f"a name needs 1 to {_LONGEST_NAME} printable characters")
    return name


def blanks(labels: Sequence[Label], frames: int) -> Iterator[tuple[int, int]]:
    ends, starts = [0, *(one.end for one in labels)], [*(one.start for one in labels), frames]
    return ((end, start) for end, start in zip(ends, starts, strict=True) if end < start)


def checked_share(labels: Sequence[Label], start: int, end: int) -> float:
    """How much of these frames has a person's label."""
    first = bisect.bisect(labels, start, key=lambda label: label.end)
    within = labels[first : bisect.bisect_left(labels, end, key=lambda label: label.start)]
    shared = (min(end, one.end) - max(start, one.start) for one in within if one.checked)
    return sum(shared) / (end - start)
