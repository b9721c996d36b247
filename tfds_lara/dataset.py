"""Prepared records as a data set of recordings, each read when it is asked for."""

import contextlib
import dataclasses
import io
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from tfds_lara import records
from tfds_lara.builder import Lara
from tfds_lara.catalog import SPLITS, scan
from tfds_lara.errors import InputError
from tfds_lara.files import find, folders
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, disagreements


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Summaries of all recordings, and the way to their frames.

    Attributes:
      kind: a LARa modality, or `recordings`.
      source: the absolute path of the files, or None for LARa's download.
      dealt: whether the splits are ours, not the source's.
      simulated: whether `simulate` wrote the files.
    """

    kind: str
    source: str | None
    summaries: tuple[Summary, ...]
    dealt: bool
    simulated: bool
    read: Callable[[Summary], Recording]

    def split(self, name: str) -> list[Summary]:
        return [summary for summary in self.summaries if summary.split == name]

    def with_splits(self, by_person: Mapping[str, str]) -> Self:
        """The same records in other splits. People who are not named are tested."""
        moved = (
            dataclasses.replace(s, split=by_person.get(s.person, "test")) for s in self.summaries
        )
        return dataclasses.replace(self, summaries=tuple(moved), dealt=True)


SIMULATED_MARK = "SIMULATED.txt"


def prepare(
    source: str | os.PathLike[str] | None, modality: str = "mocap", split_seed: int = 0
) -> Dataset:
    """Opens the records of `source`, building them first if its files are new or have changed."""
    if source is None:
        builder = Lara(config=modality)
    else:
        source = str(Path(source).expanduser().resolve())
        catalog = scan(Path(source), modality)
        builder = Lara(source=source, split_seed=split_seed, catalog=catalog)
    version_dir = Path(builder.data_dir)
    state_dir = version_dir.parents[2]
    lock_dir = version_dir.parent if source is None else state_dir.parent
    lock_dir.mkdir(parents=True, exist_ok=True)
    # Hosts that share a disk wait here while the first one builds.
    with FileLock(lock_dir / "prepare.lock"), contextlib.redirect_stdout(io.StringIO()):
        if not builder.is_prepared():
            outdated = [] if source is None else list(filter(Path.is_dir, lock_dir.iterdir()))
            for directory in outdated:
                shutil.rmtree(directory)
            builder.download_and_prepare()
        elif not builder.info.splits:
            builder.info.read_from_directory(builder.data_dir)

    summaries = tuple(Summary(**fields) for fields in builder.info.metadata["recordings"])
    if problems := disagreements(summaries):
        raise InputError("\n".join(problems))
    places: dict[str, tuple[Any, int]] = {}
    for split, data in builder.as_data_source().items():
        names = (summary.name for summary in summaries if summary.split == split)
        places |= {name: (data, index) for index, name in enumerate(names)}
    simulated = source is not None and is_simulated(Path(source))
    dealt = bool(builder.info.metadata["dealt"])

    def read(summary: Summary) -> Recording:
        data, index = places[summary.name]
        return records.from_example(data[index])

    return Dataset(builder.builder_config.name, source, summaries, dealt, simulated, read)


def is_simulated(source: Path) -> bool:
    """Whether a folder or a zip holds the mark that `simulate` leaves."""
    return any(find(directory, SIMULATED_MARK) for directory in folders(source))


def splits_by_person(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    people = sorted({summary.person for summary in summaries})
    pairs = {(summary.person, summary.split) for summary in summaries}
    return {person: [split for split in SPLITS if (person, split) in pairs] for person in people}


def missing_splits(summaries: Sequence[Summary]) -> list[str]:
    """What keeps these recordings from being trained on."""
    missing = [split for split in SPLITS[:2] if all(s.split != split for s in summaries)]
    advice = "training needs three people, or a split column in recordings.csv"
    return [f"the data has no {' or '.join(missing)} recordings: {advice}"] if missing else []


def describe_splits(summaries: Sequence[Summary]) -> list[str]:
    """Who is in each split, with a warning if a score would not be for new people."""
    splits = splits_by_person(summaries)
    lines = [
        f"{split}: {', '.join(person for person in splits if split in splits[person]) or 'nobody'}"
        for split in SPLITS
    ]
    if shared := [person for person in splits if len(splits[person]) > 1]:
        lines.append(
            f"in more than one split, so the score is not for new people: {', '.join(shared)}"
        )
    elif not all(summary.subject for summary in summaries):
        lines.append("recordings name no subject, so the score may not be for new people")
    return lines
