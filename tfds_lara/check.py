"""Reads a whole source and tells what it holds and everything that is wrong with it."""

import collections
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from tfds_lara.between_labels import with_other
from tfds_lara.catalog import INDEX, OWN_RECORDINGS, SPLITS, Catalog, scan
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import aligned, listing, value_key, vocabulary
from tfds_lara.reading import read_entry, read_for_dataset
from tfds_lara.recording import Recording
from tfds_lara.splits import deal_entries, describe_splits, for_training
from tfds_lara.summary import (
    Summary,
    attribute_names,
    disagreements,
    labelled_classes,
    likely_slips,
    summarise,
)

_SEED = 0


def check(
    source: Path,
    modality: str = "mocap",
    look: Callable[[Recording], object] = id,
) -> tuple[list[str], list[str]]:
    """Returns lines that describe the source, and the problems that would stop training.

    `look` is called with each recording that was read.
    """
    catalog = scan(source, modality)
    summaries, problems, readings = (
        list[Summary](),
        list(catalog.problems),
        dict[tuple[str, ...], list[str]](),
    )
    dealt = deal_entries(catalog.entries, _SEED)
    for entry in tqdm(catalog.entries, "reading", unit=" recordings", disable=None):
        try:
            recording = read_entry(entry, told=(told := list[str]()))
            readings.setdefault(tuple(told), []).append(entry.name)
            look(recording)
            summaries.append(summarise(recording, entry.split or dealt[recording.person]))
        except InputError as error:
            problems.append(str(error))
    problems += disagreements(summaries)

    lines = [f"{len(summaries)} of {len(catalog.entries)} recordings read ({catalog.kind})"]
    for reading, names in readings.items():
        lines += [f"{listing(names, 3)}:", *(f"  {line}" for line in reading)]
    if not summaries:
        return lines, problems
    between: Sequence[str] = ()
    if not problems:
        entries, ours = (
            {entry.name: entry for entry in catalog.entries},
            not catalog.entries[0].split,
        )
        try:
            dataset = Dataset(
                tuple(summaries), lambda name: read_for_dataset(entries[name]), dealt=ours
            )
            dataset = for_training(dataset, _SEED)
            summaries, between = list(dataset.summaries), with_other(dataset).lines
            lines += [f"dealt into splits with seed {_SEED}"] * ours
        except InputError as error:
            problems += str(error).splitlines()
    lines += [f"channels ({len(summaries[0].channels)}): {listing(summaries[0].channels)}"]
    lines += [f"attributes: {listing(attribute_names(summaries)) or 'one for each class'}"]
    lines += [*describe_splits(summaries), "", *_recordings(summaries)]
    lines += _balance(summaries, "class") + _balance(summaries, "step")
    lines += ["", *between] * bool(between)
    if warnings := list(_warnings(summaries, catalog)):
        lines += ["", *(f"note: {warning}" for warning in warnings)]
    return lines, problems


def _recordings(summaries: Sequence[Summary]) -> list[str]:
    rows = [["recording", "person", "split", "frames", "Hz", "minutes", "labelled", "with steps"]]
    rows[0] += ["by a person", "answers"] * any(s.moments or s.origins for s in summaries)
    for s in summaries:
        rate = [f"{s.rate_hz:g}", f"{s.frames / s.rate_hz / 60:.1f}"] if s.rate_hz else ["?", "?"]
        shares = (f"{sum(n.values()) / s.frames:.0%}" for n in (s.class_frames, s.step_frames))
        checked = (f"{s.checked / s.frames:.0%}", str(s.moments))
        rows.append(
            [s.name, s.person, s.split, str(s.frames), *rate, *shares, *checked][: len(rows[0])]
        )
    return aligned(rows)


def _frames_by_name(
    summaries: Sequence[Summary], what: str, split: str
) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for summary in summaries:
        if summary.split == split:
            for name, frames in getattr(summary, f"{what}_frames").items():
                counts[value_key(name)] += frames
    return counts


def _balance(summaries: Sequence[Summary], what: str) -> list[str]:
    names = vocabulary(name for s in summaries for name in getattr(s, f"{what}_frames"))
    counts = [_frames_by_name(summaries, what, split) for split in SPLITS]
    rows = [
        [name, *(f"{count[value_key(name)] / max(count.total(), 1):.1%}" for count in counts)]
        for name in names
    ]
    return ["", *aligned([[what, *SPLITS], *rows])] if names else []


def _warnings(summaries: Sequence[Summary], catalog: Catalog) -> Iterable[str]:
    for summary in summaries:
        yield from (f"{summary.name}: {note}" for note in summary.notes)
    yield from likely_slips(summaries)
    trained = _frames_by_name(summaries, "class", "train")
    present = vocabulary(labelled_classes(summaries))
    if untrained := [name for name in present if not trained[value_key(name)]]:
        yield f"no training frames, so never predicted: {listing(untrained)}"
    if catalog.kind == OWN_RECORDINGS and catalog.unused:
        yield f"not used, as {INDEX} does not name them: " + listing(
            [f.name for f in catalog.unused]
        )
