"""The TFDS builder `lara`: one example for each recording."""

import concurrent.futures
import contextlib
import dataclasses
import hashlib
import importlib.util
import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import filelock
import tensorflow_datasets.public_api as tfds
from tensorflow_datasets.core import dataset_builder, example_serializer, writer
from tqdm import tqdm

from tfds_lara import lara, records, shards, shelf
from tfds_lara.catalog import OWN_RECORDINGS, SPLITS, Catalog, Entry, scan
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.reading import read_for_dataset
from tfds_lara.recording import Recording
from tfds_lara.splits import deal_entries
from tfds_lara.summary import summarise

_ARRAY_RECORD, _TFRECORD = tfds.core.FileFormat.ARRAY_RECORD, tfds.core.FileFormat.TFRECORD


class Lara(dataset_builder.FileReaderBuilder):
    """LARa's recordings, or a user's own, split by person.

    Args:
      source: a LARa zip, a LARa folder or a recording folder. Without it, LARa v1 is downloaded.
        Its records live in a directory named after the state of its files, so a changed source is
        prepared again, from the shards that it shares with the last state.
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
        file_format: Any = None,
        **kwargs: Any,
    ) -> None:
        root = Path(
            data_dir or os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
        ).expanduser()
        self._arguments = {
            "source": source,
            "split_seed": split_seed,
            "config": config,
            "data_dir": data_dir,
        }
        self._split_seed, self._catalog, self._source = split_seed, catalog, None
        self.state_dir: Path | None = None
        if (file_format := tfds.core.FileFormat(file_format or _ARRAY_RECORD)) != _ARRAY_RECORD:
            _need_tensorflow(f"file_format='{file_format.value}'")
            root = root / f"lara_{file_format.value}"
        if source is not None:
            self._source = Path(source).expanduser().resolve()
            self._catalog = catalog or scan(self._source, config or "mocap")
            if config not in (None, self._catalog.kind):
                raise InputError(f"{source} holds {self._catalog.kind}, not {config}")
            config, (_, self._shards) = self._catalog.kind, self._plan(self._catalog)
            place = root / "lara_sources" / shards.digest(f"{self._source} {config} {split_seed}")
            state = shards.digest(repr([(shard.split, shard.key) for shard in self._shards]))
            root = self.state_dir = place / state
        super().__init__(config=config, data_dir=root, file_format=file_format, **kwargs)

    def download_and_prepare(
        self, *, download_config: Any = None, file_format: Any = None, **kwargs: Any
    ) -> None:
        """Processes that share a disk wait while the first one builds."""
        if file_format and tfds.core.FileFormat(file_format) != self.info.file_format:
            raise InputError(
                "give file_format to the builder, as in builder_kwargs={'file_format': ...}"
            )
        place = self.state_dir.parent if self.state_dir else Path(self.data_dir).parent
        place.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(place / "prepare.lock"):
            if not self.is_prepared():
                config = download_config or tfds.download.DownloadConfig(try_download_gcs=False)
                super().download_and_prepare(download_config=config, **kwargs)
                if self.state_dir and self._source:
                    shelf.tidy(self.state_dir, self._source)
            elif not self.info.splits:
                self.info.read_from_directory(self.data_dir)
            self.hold = shelf.hold(self.state_dir) if self.state_dir else None

    def as_dataset(self, *args: Any, **kwargs: Any) -> Any:
        """What `tfds.load` calls. `tf.data` reads TFRecords, so it gets a copy in that format."""
        _need_tensorflow("tfds.load")
        if self.info.file_format != _ARRAY_RECORD:
            return super().as_dataset(*args, **kwargs)
        twin = Lara(**self._arguments, file_format=_TFRECORD)  # type: ignore[arg-type]
        twin.download_and_prepare()
        return twin.as_dataset(*args, **kwargs)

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

    def _plan(self, catalog: Catalog) -> tuple[dict[str, str], list[shards.Shard]]:
        """The splits that people were dealt into, if the source has none, and the shards."""
        if catalog.problems:
            raise InputError("\n".join(catalog.problems))
        entries = catalog.entries
        dealt = deal_entries(entries, self._split_seed)
        by_split = {s: [e for e in entries if (e.split or dealt[e.person]) == s] for s in SPLITS}
        return dealt, [
            shard for split, own in by_split.items() for shard in shards.group(own, split)
        ]

    def _download_and_prepare(
        self, dl_manager: tfds.download.DownloadManager, download_config: Any = None
    ) -> None:
        dealt, planned = self._plan(self._catalog or self._download(dl_manager))
        stored = shelf.stored_shards(self.state_dir) if self.state_dir else {}
        recordings = _read_ahead(
            [e for shard in planned if shard.key not in stored for e in shard.entries]
        )
        serializer = example_serializer.ExampleSerializer(self.info.features.get_serialized_info())
        summaries, files, infos = list[dict[str, Any]](), [], []

        def examples(shard: shards.Shard) -> Iterator[tuple[str, bytes]]:
            for _ in shard.entries:
                recording = next(recordings)
                summary = summarise(recording, shard.split)
                summaries.append(dataclasses.asdict(summary))
                if summary.origins and not dealt:
                    recording = Dataset((summary,), lambda _, own=recording: own).read(summary)  # type: ignore[misc]
                example = self.info.features.encode_example(records.to_example(recording))
                yield recording.name, serializer.serialize_example(example)

        with contextlib.closing(recordings):
            for split in dict.fromkeys(shard.split for shard in planned):
                own, template = (
                    [s for s in planned if s.split == split],
                    self._get_filename_template(split),
                )
                paths = list(map(Path, template.sharded_filepaths(len(own))))
                for shard, path in zip(own, paths, strict=True):
                    if shard.key in stored:
                        shelf.share(stored[shard.key].path, path)
                        summaries += [
                            fields | {"split": split} for fields in stored[shard.key].summaries
                        ]
                    else:
                        writer.ExampleWriter(self.info.file_format).write(path, examples(shard))
                    files.append({"key": shard.key, "file": path.name, "count": len(shard.entries)})
                lengths, size = [len(s.entries) for s in own], sum(p.stat().st_size for p in paths)
                infos.append(tfds.core.SplitInfo(split, lengths, size, template))
        self.info.metadata.update(dealt=dealt, recordings=summaries, shards=files)
        self.info.set_splits(tfds.core.SplitDict(infos))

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
        return scan(path, kind)


def _need_tensorflow(what: str) -> None:
    if not importlib.util.find_spec("tensorflow"):
        advice = "install it, or call tfds.data_source, which reads ArrayRecords without it"
        raise InputError(f"{what} needs TensorFlow: {advice}")


def _read(entry: Entry) -> Recording:
    return read_for_dataset(dataclasses.replace(entry, answers=()))


def _read_ahead(entries: Sequence[Entry]) -> Generator[Recording]:
    """Parses each recording while the one before is written."""
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        ahead = [reader.submit(_read, entry) for entry in entries[:1]]
        for following in tqdm(range(1, len(entries) + 1), "preparing", disable=None):
            recording = ahead.pop().result()
            ahead += [reader.submit(_read, e) for e in entries[following : following + 1]]
            yield recording
