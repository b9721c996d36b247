"""A folder as a data set over its cached signals, so that new labels have no signal read again."""

import dataclasses
from collections.abc import Sequence

from lara_jax.app.annotation.signals import Signals, signals_key
from tfds_lara.catalog import Entry
from tfds_lara.dataset import Dataset
from tfds_lara.reading import annotated
from tfds_lara.recording import Recording
from tfds_lara.splits import deal_entries
from tfds_lara.summary import Summary, relabelled, summarise

_SUMMARIES = dict[str, Summary]()


def mapped_dataset(entries: Sequence[Entry], split_seed: int) -> Dataset:
    """With the splits that `prepare` gives."""
    by_name = {entry.name: entry for entry in entries}
    dealt = deal_entries(entries, split_seed)

    def load(name: str) -> Recording:
        return annotated(
            Signals.of(by_name[name]).recording, by_name[name], True, []
        ).with_classes()

    def summary_of(entry: Entry) -> Summary:
        recording, split = load(entry.name), entry.split or dealt[entry.person]
        if (key := signals_key(entry)) not in _SUMMARIES:
            _SUMMARIES[key] = summarise(recording, split)
        summary, names = relabelled(_SUMMARIES[key], recording), recording.attribute_names
        return dataclasses.replace(
            summary, split=split, subject=entry.subject, attribute_names=names
        )

    return Dataset(tuple(map(summary_of, by_name.values())), load, dealt=bool(dealt))
