"""How a model came about, and which recordings shaped it."""

import contextlib
import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.identity import Index
from tfds_lara.names import listing, value_key
from tfds_lara.splits import for_training
from tfds_lara.summary import Summary


class Seen(NamedTuple):
    """A recording that the network or the decoders were fitted on."""

    person: str
    split: str
    digest: str
    fingerprint: Sequence[int]


def seen_in(dataset: Dataset) -> list[Seen]:
    used = (s for s in dataset.summaries if s.split != "test")
    return [Seen(s.subject, s.split, s.digest, s.fingerprint) for s in used]


@dataclasses.dataclass(frozen=True)
class Run:
    """Plain values, stored as JSON.

    Attributes:
      config: empty for an imported network.
      source: the data's path, if it came from files that were not downloaded.
      seen: the recordings that it trained and validated on.
      refitted_on: those that later decoders were fitted on.
      inherited: those that shaped the models that it was continued from.
      init: the workdir and the identity of the model that it was continued from, if it was stored.
      checksum: what format 1 knew of its data, in place of `seen`.
      splits: the splits that each person is in.
      dealt: whether the splits are ours, not the data's.
    """

    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    source: str | None = None
    modality: str = "mocap"
    seen: Sequence[Seen] = ()
    refitted_on: Sequence[Seen] = ()
    inherited: Sequence[Seen] = ()
    init: Sequence[str] = ()
    checksum: int = 0
    splits: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    downloaded: bool = False
    dealt: bool = False
    simulated: bool = False

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        keys = ("seen", "refitted_on", "inherited")
        lists = {key: [Seen(*row) for row in fields.get(key, ())] for key in keys}
        return cls(**{**fields, **lists})

    @property
    def split_seed(self) -> int:
        return int(self.config.get("split_seed", 0))

    def is_of(self, dataset: Dataset, class_names: Sequence[str]) -> bool:
        """Whether this is the data that it began with. Steps and test recordings may change."""
        if self.seen:
            return [one[1:3] for one in self.seen] == [one[1:3] for one in seen_in(dataset)]
        used = [*dataset.split("train"), *dataset.split("validation")]
        checksum = zlib.crc32(
            repr([(s.name, s.split, s.rate_hz, s.checksum) for s in used]).encode()
        )
        named = {value_key(name) for s in used for name in s.class_frames} <= set(
            map(value_key, class_names)
        )
        # Values or stamps that are mended today were not then, so the checksum cannot tell.
        placed = all(s.split in self.splits.get(s.person, ()) for s in used)
        return named and (checksum == self.checksum or (placed and any(s.notes for s in used)))

    def placed(self, dataset: Dataset, class_names: Sequence[str], fitting: bool) -> Dataset:
        """With each recording that shaped the model in the split in which it did.

        Args:
          fitting: whether decoders are to be fitted on it, and so need a validation split.
        """
        people, whole = {value_key(p): own for p, own in self.splits.items()}, dataset.summaries
        matches = (
            self._matches(whole) if self.seen else [value_key(s.person) in people for s in whole]
        )
        new = {s.name: s for s, seen in zip(whole, matches, strict=True) if not seen}
        familiar = len(new) < len(whole)
        if fitting or familiar:
            with contextlib.suppress(InputError):  # What training would refuse can still be scored.
                dataset = for_training(dataset, self.split_seed)
        if dataset.dealt and people and (familiar or not fitting):
            # Dealing again could put someone whom the network has seen among the test people.
            kept = [s for s in dataset.summaries if (s.part_of or s.name) not in new]
            dataset = dataclasses.replace(dataset, summaries=(*kept, *new.values()))
            dataset = dataset.moved(
                {
                    s.name: people.get(value_key(s.person), ["test"])[-1]
                    for s in dataset.summaries
                    if not s.part_of
                }
            )
            if not dataset.split("test"):
                dataset = dataset.moved(dict.fromkeys(new, "test"))

        found = zip(dataset.summaries, self._matches(dataset.summaries), strict=True)
        splits = {
            s.name: seen.split
            for s, seen in found
            if seen and (seen.split == "train" or s.split == "test")
        }
        if not self.seen and not self.is_of(dataset, class_names):  # Format 1 knew only names.
            before = {person: own[0] for person, own in people.items() if "test" not in own}
            splits |= {
                s.name: before[key]
                for s in dataset.split("test")
                if (key := value_key(s.person)) in before
            }
        return dataset.moved(splits)

    def after(self, earlier: Run) -> Self:
        """As the run that continues the `earlier` one's model."""
        own = {tuple(one.fingerprint) for one in self.seen}
        before = {tuple(one.fingerprint): one for one in (*earlier.inherited, *earlier.seen)}
        inherited = [one for key, one in before.items() if key not in own]
        simulated = self.simulated or earlier.simulated
        return dataclasses.replace(self, inherited=inherited, simulated=simulated)

    def refitted(self, dataset: Dataset) -> Self:
        known = {one.digest for one in self._all_seen}
        new = [
            one._replace(split="validation") for one in seen_in(dataset) if one.digest not in known
        ]
        return dataclasses.replace(self, refitted_on=[*self.refitted_on, *new])

    def trained_with(self, summaries: Sequence[Summary]) -> bool:
        """Whether any of these was in the train or the validation split of the training."""
        return any(dataclasses.replace(self, refitted_on=())._matches(summaries))

    def shaped_by(self, summaries: Sequence[Summary]) -> list[Summary]:
        """Those that shaped the model or, as far as format 1 knows, all."""
        found = zip(summaries, self._matches(summaries), strict=True)
        return [summary for summary, seen in found if seen or not self.seen]

    def caveats(self, scored: Sequence[Summary]) -> list[str]:
        """Why a score on these recordings would not be one for unseen data or people."""
        matches = self._matches(scored)
        people = {value_key(one.person) for one in self._all_seen if one.person}
        reasons = {
            "the model was fitted on these, so their score flatters it": [
                s.name for s, seen in zip(scored, matches, strict=True) if seen
            ],
            "the model knows these people, so the score is not for new people": sorted(
                {s.person for s in scored if value_key(s.subject) in people}
            ),
        }
        return [f"{reason}: {listing(names)}" for reason, names in reasons.items() if names]

    @property
    def _all_seen(self) -> list[Seen]:
        return [*self.seen, *self.refitted_on, *self.inherited]

    def _matches(self, summaries: Sequence[Summary]) -> list[Seen | None]:
        seen = self._all_seen
        index = Index(one.fingerprint for one in seen)
        found = ([seen[at] for at in index.matches(s.fingerprint)] for s in summaries)
        return [min(own, key=lambda one: one.split, default=None) for own in found]
