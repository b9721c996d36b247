"""Opens a source's records as a data set."""

import contextlib
import dataclasses
import io
import json
import os
import threading
from pathlib import Path
from typing import Any

from tfds_lara import records
from tfds_lara.builder import Lara
from tfds_lara.catalog import scan
from tfds_lara.dataset import Dataset
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, summarise


def prepare(
    source: str | os.PathLike[str] | None, modality: str = "mocap", split_seed: int = 0
) -> Dataset:
    """Opens the records of `source`, building them first if its files are new or have changed."""
    path = None if source is None else Path(source).expanduser().resolve()
    catalog = scan(path, modality) if path else None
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
    return Dataset(
        summaries, load, kind, str(path) if path else None, bool(metadata["dealt"]), simulated
    )
