"""The TFDS builder `lara`: one example, and one ArrayRecord shard, for each recording."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets.public_api as tfds
from tensorflow_datasets.core import dataset_builder
from tqdm import tqdm

from tfds_lara import lara, records
from tfds_lara.catalog import OWN_RECORDINGS, SPLITS, Catalog, Entry, deal, scan
from tfds_lara.errors import InputError
from tfds_lara.reading import read_labelled
from tfds_lara.recording import Recording
from tfds_lara.summary import summarise

_Examples = Iterator[tuple[str, dict[str, Any]]]


class Lara(dataset_builder.ShardBasedBuilder):
    """LARa's recordings, or a user's own, split by person.

    Args:
      source: a LARa zip, a LARa folder or a recording folder. Without it, LARa v1 is downloaded.
        Its records live in a directory named after the state of its files, so a changed source is
        prepared again.
      split_seed: deals people into splits, if the source does not.
      catalog: the source's catalog, if it has been scanned already.
    """

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar = {"1.0.0": "One example a recording."}
    BUILDER_CONFIGS: ClassVar = [
        tfds.core.BuilderConfig(name=name) for name in (*lara.MODALITIES, OWN_RECORDINGS)
    ]

    def __init__(
        self,
        *,
        source: str | os.PathLike[str] | None = None,
        split_seed: int = 0,
        catalog: Catalog | None = None,
        config: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self._split_seed, self._catalog = split_seed, catalog
        if source is not None:
            path = Path(source).expanduser().resolve()
            self._catalog = catalog or scan(path, config or "mocap")
            if config not in (None, self._catalog.kind):
                raise InputError(f"{source} holds {self._catalog.kind}, not {config}")
            _refuse_problems(self._catalog)
            config = self._catalog.kind
            root = data_dir or os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
            place = _digest(f"{path} {config} {split_seed}")
            data_dir = Path(root, "lara_sources", place, _state(self._catalog)).expanduser()
        kwargs["file_format"] = "array_record"
        super().__init__(config=config, data_dir=data_dir, **kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description="Recordings of workers, with activities, attributes and process steps.",
            features=records.features(),
            homepage="https://zenodo.org/records/3862782",
            citation="Niemann et al., LARa: Creating a Dataset for Human Activity Recognition in "
            "Logistics Using Semantic Attributes. Sensors, 2020.",
            metadata=tfds.core.MetadataDict(),
        )

    def _shard_iterators_per_split(
        self, dl_manager: tfds.download.DownloadManager
    ) -> dict[str, list[Callable[[], _Examples]]]:
        entries = (self._catalog or self._download(dl_manager)).entries
        dealt = {}
        if not entries[0].split:
            dealt = deal((entry.subject or entry.name for entry in entries), self._split_seed)
        self.info.metadata.update(dealt=dealt, recordings=[])
        splits = {
            entry.name: entry.split or dealt[entry.subject or entry.name] for entry in entries
        }
        # TFDS writes the shards in this order.
        ordered = sorted(entries, key=lambda entry: SPLITS.index(splits[entry.name]))
        recordings = _read_ahead(ordered)

        def shard() -> _Examples:
            recording = next(recordings)
            summary = summarise(recording, splits[recording.name])
            self.info.metadata["recordings"].append(dataclasses.asdict(summary))
            yield recording.name, records.to_example(recording)

        counts = collections.Counter(splits[entry.name] for entry in ordered)
        return {split: [shard] * count for split, count in counts.items()}

    def _download(self, dl_manager: tfds.download.DownloadManager) -> Catalog:
        kind = self.builder_config.name
        archive = lara.MODALITIES[kind].archive if kind in lara.MODALITIES else None
        if archive is None:
            raise InputError(f"lara/{kind} has no download: give --data, or the builder's source")
        try:
            path = Path(dl_manager.download(archive.url))
        except (OSError, tfds.download.DownloadError) as error:
            advice = "fetch it yourself and give its path as --data"
            raise InputError(f"cannot download {archive.url} ({error}); {advice}") from None
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, archive.algorithm).hexdigest() != archive.checksum:
                advice = "delete it to download again, or give it as --data to use it as it is"
                raise InputError(f"{path} does not have the expected checksum: {advice}")
        catalog = scan(path, kind)
        _refuse_problems(catalog)
        return catalog


def _read_ahead(entries: Sequence[Entry]) -> Iterator[Recording]:
    """Parses each recording while the one before is written."""
    progress = tqdm(desc="preparing", total=len(entries), unit=" recordings", disable=None)
    with concurrent.futures.ThreadPoolExecutor(1) as reader, progress:
        ahead = reader.submit(read_labelled, entries[0])
        for entry in entries[1:]:
            recording, ahead = ahead.result(), reader.submit(read_labelled, entry)
            progress.update()
            yield recording
        recording = ahead.result()
        progress.update()
    yield recording


def _refuse_problems(catalog: Catalog) -> None:
    if catalog.problems:
        raise InputError("\n".join(catalog.problems))


def _state(catalog: Catalog) -> str:
    return _digest(
        repr(
            [
                (entry.subject, entry.split, entry.rate_hz, [file.stamp for file in entry.files()])
                for entry in catalog.entries
            ]
        )
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
