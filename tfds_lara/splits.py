"""Who trains, who validates and who is tested."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from tfds_lara.catalog import SPLITS, Entry
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.identity import Index
from tfds_lara.names import listing, value_key
from tfds_lara.recording import MODEL, Recording
from tfds_lara.summary import Summary, mostly_answers, summarise

_HELD_OUT = 0.2
_MOST_ROUNDS = 8
_NOBODY_TRAINS = "the data has no train recordings: see the split column of recordings.csv"


def deal(
    people: Iterable[str], seed: int, held_out: Sequence[str] = ("test", "validation")
) -> dict[str, str]:
    """A fifth of the people go to each split that is held out, and the rest train.

    Too few for that are enough only to test a model.
    """
    order = np.random.default_rng(seed).permutation(sorted(set(people))).tolist()
    if len(order) <= len(held_out):
        return dict.fromkeys(order, "test")
    splits = [split for split in held_out for _ in range(max(1, round(len(order) * _HELD_OUT)))]
    return dict(zip(order, splits + ["train"] * len(order), strict=False))


def deal_entries(entries: Sequence[Entry], seed: int) -> dict[str, str]:
    """Each person's split, unless the entries name their own."""
    return deal((entry.person for entry in entries if not entry.split), seed)


def for_training(dataset: Dataset, seed: int) -> Dataset:
    """The data set with all that training needs: splits of people or, of too few, of time.

    Answers are too few to spare any, so there only a test split that the data names is held out.
    """
    usable = not_tested(dataset)
    if not usable:
        raise InputError(_NOBODY_TRAINS)
    if mostly_answers(usable):
        dataset = dataset.moved({s.name: "train" for s in usable})
    else:
        dataset = _held_out(dataset, seed)
    if problems := leaks(dataset.summaries):
        raise InputError("\n".join(problems))
    return dataset


def not_tested(dataset: Dataset) -> list[Summary]:
    """All but those that the data itself sets aside for the test."""
    return [s for s in dataset.summaries if dataset.dealt or s.split != "test"]


def never_held_out(summaries: Sequence[Summary]) -> set[str]:
    """The people who have a model's labels, which are no truth, or no interval at all."""
    by_model = {s.person for s in summaries if any(origin == MODEL for _, origin in s.origins)}
    return by_model | {s.person for s in summaries} - {s.person for s in summaries if s.intervals}


def _held_out(dataset: Dataset, seed: int) -> Dataset:
    pool, held_out = dataset.split("train"), ["validation"] * (not dataset.split("validation"))
    taught = never_held_out(dataset.summaries)
    if dataset.dealt and not (
        pool and all(s.split == "train" or s.person not in taught for s in dataset.summaries)
    ):
        pool, held_out = list(dataset.summaries), ["test", "validation"]
    if not pool:
        raise InputError(_NOBODY_TRAINS)
    if held_out:
        if len(people := {s.person for s in pool} - taught) > max(len(held_out), 2):
            dealt = deal(people, seed, held_out)
            dataset = dataset.moved({s.name: dealt.get(s.person, "train") for s in pool})
        else:
            dataset = _by_time(dataset.moved({s.name: "train" for s in pool}), held_out[::-1])
    if not dataset.split("validation") and any(s.origins for s in dataset.summaries):
        advice = "correct some rows, or put a name in their labelled_by"
        raise InputError(f"a model's labels are no truth, so nothing can validate: {advice}")
    return dataset


def leaks(summaries: Sequence[Summary]) -> list[str]:
    index = Index(summary.fingerprint for summary in summaries)
    return [
        f"{one.name} ({one.split}) and {other.name} ({other.split}) hold the same frames: keep one"
        for number, one in enumerate(summaries)
        for other in (summaries[at] for at in index.matches(one.fingerprint) if at > number)
        if other.split != one.split and not (one.part_of and one.part_of == other.part_of)
    ]


def splits_by_person(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    pairs = {(summary.person, summary.split) for summary in summaries}
    people = sorted({person for person, _ in pairs})
    return {person: [split for split in SPLITS if (person, split) in pairs] for person in people}


def describe_splits(summaries: Sequence[Summary]) -> list[str]:
    """Who is in each split, and what a score then means."""
    splits = splits_by_person(summaries)
    lines = [
        f"{split}: {listing([p for p in splits if split in splits[p]], 40) or 'nobody'}"
        for split in SPLITS
    ]
    used = [s for s in summaries if s.split != "test"]
    if mostly_answers(used):
        counts = sum(s.moments for s in used), sum(s.intervals for s in used)
        lines.append(
            "{} answers and {} intervals: a teacher labels the rest, and nothing validates".format(
                *counts
            )
        )
    by_model = [
        s.name for s in summaries if s.split != "train" and any(o == MODEL for _, o in s.origins)
    ]
    if by_model:
        lines.append(
            f"model-labelled rows count only in the train split, not in {listing(by_model)}"
        )
    if unlabelled := [s.name for s in summaries if not s.segments]:
        lines.append(f"without labels: {listing(unlabelled)}")
    shared = [person for person in splits if len(splits[person]) > 1]
    if any(summary.part_of for summary in summaries):
        lines.append(
            "too few people to hold some out, so their time was split: the score is for other "
            "minutes of the same recordings, not for new people or another day"
        )
    elif shared:
        lines.append(
            f"in more than one split, so the score is not for new people: {listing(shared, 40)}"
        )
    elif not all(summary.subject for summary in summaries):
        lines.append("recordings name no subject, so the score may not be for new people")
    return lines


def _by_time(dataset: Dataset, held_out: Sequence[str]) -> Dataset:
    """Holds out the last fifths of each person's labelled time.

    Where training would then miss a class, that is done within halves, quarters or eighths.
    """
    whole = {s.name: dataset.read(s) for s in dataset.split("train")}
    wanted = {value_key(name) for one in whole.values() for name in _classes(one)}
    for rounds in 2 ** np.arange(int(np.log2(_MOST_ROUNDS)) + 1):
        parts = {
            part.name: (part, split, name)
            for person in dict.fromkeys(one.person for one in whole.values())
            for part, split, name in _cut(
                [r for r in whole.values() if r.person == person], held_out, int(rounds)
            )
        }
        if wanted <= {
            value_key(c)
            for part, split, _ in parts.values()
            if split == "train"
            for c in _classes(part)
        }:
            break
    summaries = [
        dataclasses.replace(summarise(part, split), part_of=name)
        for part, split, name in parts.values()
    ]
    summaries += [s for s in dataset.summaries if s.name not in whole]
    return dataclasses.replace(
        dataset,
        summaries=tuple(summaries),
        load=lambda name: parts[name][0] if name in parts else dataset.load(name),
    )


def _cut(
    recordings: Sequence[Recording], held_out: Sequence[str], rounds: int
) -> Iterable[tuple[Recording, str, str]]:
    """The parts of one person's recordings, each with its split and its recording's name."""
    truths = [one.by_person() & ~one.answered() for one in recordings]
    total, before, splits = (
        max(sum(int(truth.sum()) for truth in truths), 1),
        0,
        [*held_out[::-1], "train"],
    )
    for one, truth in zip(recordings, truths, strict=True):
        progress, before = (
            (before + np.cumsum(truth) - 1).clip(0) * rounds / total,
            before + int(truth.sum()),
        )
        places = np.minimum((1 - progress % 1 - 1e-9) // _HELD_OUT, len(held_out)).astype(int)
        places[:] = places if truth.any() else len(held_out)
        starts = np.flatnonzero(np.diff(places, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(places)], strict=True):
            name = f"{one.name}[{start}:{stop}]" if len(starts) > 1 else one.name
            part = dataclasses.replace(one.part(slice(start, stop), name), subject=one.person)
            yield (
                dataclasses.replace(part, notes=one.notes * (not start)),
                splits[places[start]],
                one.name,
            )


def _classes(recording: Recording) -> list[str]:
    return [recording.class_names[c] for c in np.unique(np.asarray(recording.classes)) if c >= 0]
