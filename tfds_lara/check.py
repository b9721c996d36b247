"""Reads a whole source and tells what it holds and everything that is wrong with it."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from tfds_lara.catalog import INDEX, OWN_RECORDINGS, SPLITS, Catalog, deal, scan, signal_files
from tfds_lara.dataset import describe_splits, missing_splits
from tfds_lara.errors import InputError
from tfds_lara.names import aligned, listing, value_key, vocabulary
from tfds_lara.reading import read_labelled
from tfds_lara.summary import Summary, disagreements, summarise


def check(
    source: Path, modality: str = "mocap", split_seed: int = 0
) -> tuple[list[str], list[str]]:
    """Returns lines that describe the source, and the problems that would stop training."""
    catalog = scan(source, modality)
    summaries, problems = [], list(catalog.problems)
    for entry in tqdm(catalog.entries, "reading", unit=" recordings", disable=None):
        try:
            summaries.append(summarise(read_labelled(entry), entry.split))
        except InputError as error:
            problems.append(str(error))
    problems += disagreements(summaries)

    lines = [f"{len(summaries)} of {len(catalog.entries)} recordings read ({catalog.kind})"]
    if not summaries:
        return lines, problems
    if not summaries[0].split:
        dealt = deal((entry.subject or entry.name for entry in catalog.entries), split_seed)
        summaries = [dataclasses.replace(s, split=dealt[s.person]) for s in summaries]
        lines.append(f"people dealt into splits with seed {split_seed}")
    if not problems:
        problems += missing_splits(summaries)
    lines += [f"channels ({len(summaries[0].channels)}): {listing(summaries[0].channels)}"]
    lines += [f"attributes: {listing(summaries[0].attribute_names) or 'one for each class'}"]
    lines += [*describe_splits(summaries), "", *_recordings(summaries)]
    lines += _balance(summaries, "class") + _balance(summaries, "step")
    if warnings := list(_warnings(summaries, catalog)):
        lines += ["", *(f"note: {warning}" for warning in warnings)]
    return lines, problems


def _recordings(summaries: Sequence[Summary]) -> list[str]:
    rows = [["recording", "person", "split", "frames", "Hz", "minutes", "labelled", "with steps"]]
    for s in summaries:
        rate = [f"{s.rate_hz:g}", f"{s.frames / s.rate_hz / 60:.1f}"] if s.rate_hz else ["?", "?"]
        shares = (f"{sum(n.values()) / s.frames:.0%}" for n in (s.class_frames, s.step_frames))
        rows.append([s.name, s.person, s.split, str(s.frames), *rate, *shares])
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
    trained = _frames_by_name(summaries, "class", "train")
    present = vocabulary(name for s in summaries for name, n in s.class_frames.items() if n)
    if untrained := [name for name in present if not trained[value_key(name)]]:
        yield f"no training frames, so never predicted: {listing(untrained)}"
    if catalog.kind == OWN_RECORDINGS:
        listed = {entry.signal for entry in catalog.entries}
        others = [f.name for f in signal_files(catalog.entries[0].directory) if f not in listed]
        if others:
            yield f"not listed in {INDEX}, so not used: {listing(others)}"
