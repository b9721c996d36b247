"""A data set: summaries of recordings, each of which is read when it is asked for."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import numpy as np

from tfds_lara.catalog import OWN_RECORDINGS
from tfds_lara.errors import InputError
from tfds_lara.recording import MODEL, Recording
from tfds_lara.summary import Summary, disagreements, summarise


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Over prepared records, or over recordings in memory.

    Attributes:
      load: gives a recording by its name.
      kind: a LARa modality, or `recordings`.
      source: the absolute path of the files; None for LARa's download, and in memory.
      dealt: whether the splits are ours, not the source's.
      simulated: whether `simulate` wrote the files.
    """

    summaries: tuple[Summary, ...]
    load: Callable[[str], Recording]
    kind: str = OWN_RECORDINGS
    source: str | None = None
    dealt: bool = False
    simulated: bool = False

    def __post_init__(self) -> None:
        if problems := disagreements(self.summaries):
            raise InputError("\n".join(problems))

    @classmethod
    def of(cls, recordings: Recording | Iterable[Recording], split: str) -> Self:
        """These recordings, all in one split. Those that share a name are numbered."""
        given = [recordings] if isinstance(recordings, Recording) else list(recordings)
        if not given or not all(isinstance(one, Recording) for one in given):
            raise InputError(
                "give a list of recordings, such as tfds_lara.Recording.from_arrays makes"
            )
        counts, named = collections.Counter(one.name for one in given), {}
        for number, one in enumerate(given, start=1):
            name = one.name if counts[one.name] == 1 else f"{one.name} {number}"
            named[name] = dataclasses.replace(one.with_classes(), name=name)
        return cls(tuple(summarise(one, split) for one in named.values()), named.__getitem__)

    def split(self, name: str) -> list[Summary]:
        return [summary for summary in self.summaries if summary.split == name]

    def read(self, summary: Summary) -> Recording:
        """A model's labels may teach, but outside the training split they count as none."""
        recording = dataclasses.replace(
            self.load(summary.name), between_labels=summary.between_labels
        )
        if not summary.origins or recording.classes is None:
            return recording
        starts, kinds = np.transpose(summary.origins)
        origins = np.repeat(kinds, np.diff(starts, append=summary.frames)).astype(np.uint8)
        classes = np.where((origins == MODEL) & (summary.split != "train"), -1, recording.classes)
        return dataclasses.replace(recording, classes=classes, origins=origins)

    def moved(self, splits: Mapping[str, str]) -> Self:
        """With the recordings of these names in other splits."""
        moved = (dataclasses.replace(s, split=splits.get(s.name, s.split)) for s in self.summaries)
        return dataclasses.replace(self, summaries=tuple(moved))

    def with_splits(self, by_person: Mapping[str, str]) -> Self:
        """With all people in these splits. Those who are not named are tested."""
        splits = {s.name: by_person.get(s.person, "test") for s in self.summaries}
        return dataclasses.replace(self.moved(splits), dealt=True)
