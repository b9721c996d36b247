"""Opens a source's records as a data set."""

import contextlib
import dataclasses
import io
import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfds_lara import records
from tfds_lara.builder import Lara
from tfds_lara.catalog import Catalog, Entry, scan
from tfds_lara.dataset import Dataset
from tfds_lara.formats.answers import add_answers
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, relabelled, summarise


def prepare(
    source: str | os.PathLike[str] | None, modality: str = "mocap", split_seed: int = 0
) -> Dataset:
    """Opens the records of `source`, building them first if its files are new or have changed."""
    path = None if source is None else Path(source).expanduser().resolve()
    return open_catalog(path, scan(path, modality) if path else None, modality, split_seed)


def open_catalog(
    path: Path | None, catalog: Catalog | None, modality: str, split_seed: int
) -> Dataset:
    """`prepare` for a source that has been scanned."""
    builder = Lara(
        source=path, split_seed=split_seed, catalog=catalog, config=None if path else modality
    )
    with contextlib.redirect_stdout(io.StringIO()):
        builder.download_and_prepare()

    metadata, places, one_reader = (
        builder.info.metadata,
        dict[str, tuple[Any, int]](),
        threading.Lock(),
    )
    for split, data in builder.as_data_source().items():
        names = (fields["name"] for fields in metadata["recordings"] if fields["split"] == split)
        places |= {name: (data, index) for index, name in enumerate(names)}

    held, builder.hold = builder.hold, None  # It lasts as long as the data set does.

    def load(name: str, _held: object = held) -> Recording:
        data, index = places[name]
        with one_reader:  # A data source opens its shards on first use, with no lock of its own.
            return records.from_example(data[index])

    if any("segments" not in fields for fields in metadata["recordings"]):  # As 0.1.0 left them.
        fresh = (
            summarise(load(fields["name"]), fields["split"]) for fields in metadata["recordings"]
        )
        metadata["recordings"] = list(map(dataclasses.asdict, fresh))
        with contextlib.suppress(OSError):
            (partial := Path(builder.data_dir, f".{os.getpid()}.json")).write_text(
                json.dumps(metadata)
            )
            partial.replace(partial.with_name("metadata.json"))
    summaries = tuple(Summary(**fields) for fields in metadata["recordings"])
    kind, simulated = builder.builder_config.name, bool(catalog and catalog.simulated)
    dataset = Dataset(
        summaries, load, kind, str(path) if path else None, bool(metadata["dealt"]), simulated
    )
    return _with_answers(dataset, catalog.entries) if catalog else dataset


def _with_answers(dataset: Dataset, entries: Sequence[Entry]) -> Dataset:
    """They are not in the records, since each round would have all files read again."""
    given = {e.name: e.answers for e in entries if any(one.activity for one in e.answers)}
    whole = {s.name: dataclasses.replace(s, split="train") for s in dataset.summaries}

    def load(name: str) -> Recording:
        if name not in given:
            return dataset.load(name)
        return add_answers(dataset.read(whole[name]), given[name])

    summaries = (relabelled(s, load(s.name)) if s.name in given else s for s in dataset.summaries)
    return dataclasses.replace(dataset, summaries=tuple(summaries), load=load)
