"""Reads the time between labels: as the class `other`, or as time that nobody checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from tfds_lara import missed_work
from tfds_lara.dataset import Dataset
from tfds_lara.names import listing, positions
from tfds_lara.recording import MODEL, OTHER, Recording, match_columns
from tfds_lara.summary import Summary, labelled_classes, mostly_answers

# A blank is unchecked if it takes this much of its recording, or less and is long for a segment.
_MUCH, _LESS, _LONG = 0.4, 0.2, 6
# Less is slack between intervals, and no class.
_LEAST_SHARE = 0.01
_HOP_SECONDS, _HOP_FRAMES, _MOST_MOMENTS = 0.5, 16, 40_000

Rows = Bool[np.ndarray, " time"]


class Reading(NamedTuple):
    """Attributes:
    dataset: with `other` among the labels of its train and validation splits, if `has_other`.
    lines: say how the time between labels was read.
    """

    dataset: Dataset
    has_other: bool = False
    lines: Sequence[str] = ()


def passed_over(recording: Recording) -> Rows:
    """The frames that a person looked at, as far as the labels' layout shows, and gave no class."""
    assert recording.classes is not None
    blank = recording.classes < 0
    by_person = True if recording.origins is None else recording.origins != MODEL
    if recording.between_labels:
        return blank & by_person & (recording.between_labels == OTHER)
    starts = np.flatnonzero(np.diff(recording.classes, prepend=-2))
    lengths, blanks = np.diff(starts, append=len(blank)), blank[starts]
    if blanks.all():
        return ~blank
    shares = np.where(lengths > _LONG * lengths[~blanks].mean(), _LESS, _MUCH)
    long = lengths > shares * len(blank)
    moments = np.pad((lengths == 1) & ~blanks, 1)
    return (blanks & ~long & ~moments[:-2] & ~moments[2:]).repeat(lengths) & by_person


def with_other(dataset: Dataset) -> Reading:
    used = [*dataset.split("train"), *dataset.split("validation")]
    if mostly_answers(used):
        return _among_answers(dataset, used)
    labelled, frames = sum(sum(s.class_frames.values()) for s in used), sum(s.frames for s in used)
    if frames - labelled < _LEAST_SHARE * frames:
        return Reading(dataset)
    others, unchecked, share = _sort_blanks(dataset, used)
    found = sum(int(np.diff(runs).sum()) for runs in others.values())
    has_other, lines = found >= _LEAST_SHARE * (labelled + found), []
    if unchecked:
        lines.append(f"left out as unchecked: long stretches of {listing(unchecked, 5)}")
    if share < 1:
        lines.append(
            f"only about {share:.0%} of the known work seems to be labelled, so unlabelled time "
            "that looks like it is left out"
        )
    if has_other:
        lines.append(f"{found / frames:.0%} of the time is read as the class '{OTHER}'")
    lines = [
        f"{1 - labelled / frames:.0%} of the training and validation time has no label "
        "(between_labels in recordings.csv can say what it is):",
        *(f"  {line}" for line in lines or ["left out"]),
    ]
    return Reading(_painted(dataset, others) if has_other else dataset, has_other, lines)


def _among_answers(dataset: Dataset, used: Sequence[Summary]) -> Reading:
    """Only a recording that is mostly labelled, or says so, can have `other` between its labels."""
    dense = [s for s in used if s.between_labels == OTHER or 2 * s.checked > s.frames]
    others = _sort_blanks(dataset, dense)[0]
    if sum(np.diff(runs).sum() for runs in others.values()) > _LEAST_SHARE * sum(
        s.frames for s in dense
    ):
        return Reading(_painted(dataset, others), True)
    return Reading(dataset, positions([OTHER], labelled_classes(used))[0] >= 0)


def _sort_blanks(
    dataset: Dataset, summaries: Sequence[Summary]
) -> tuple[dict[str, Int[np.ndarray, "runs 2"]], list[str], float]:
    """Each recording's runs of `other`, those that have unchecked time, and the labelled share."""
    others, unchecked, hops, features, labelled = {}, [], {}, [], []
    least_hop = sum(s.frames for s in summaries) // _MOST_MOMENTS + 1
    for summary in summaries:
        recording = dataset.read(summary)
        others[summary.name], known = passed_over(recording), np.asarray(recording.classes) >= 0
        checked = known | others[summary.name]
        unchecked += [summary.name] * (not checked.all())
        hop = max(round(_HOP_SECONDS * (summary.rate_hz or 0)) or _HOP_FRAMES, least_hop)
        if not recording.between_labels and summary.frames >= hop:
            columns = match_columns(summary.channels, summaries[0].channels, "", "channel")
            described = missed_work.describe(recording.frames[:][:, columns], hop)
            centres = np.arange(len(described)) * hop + hop // 2
            hops[summary.name] = hop, checked[centres]
            features.append(described[checked[centres]])
            labelled.append(known[centres[checked[centres]]])

    share = 1.0
    if features:
        share, suspect = missed_work.find_missed(np.vstack(features), np.concatenate(labelled))
        parts = np.split(suspect, np.cumsum([len(part) for part in labelled]))
        for (name, (hop, kept)), part in zip(hops.items(), parts, strict=False):
            flags = np.zeros(len(kept), bool)
            flags[kept] = part
            others[name] &= ~flags[(np.arange(len(others[name])) // hop).clip(max=len(flags) - 1)]
    edges = {n: np.diff(rows, prepend=False, append=False) for n, rows in others.items()}
    return {n: np.flatnonzero(own).reshape(-1, 2) for n, own in edges.items()}, unchecked, share


def _painted(dataset: Dataset, others: Mapping[str, Int[np.ndarray, "runs 2"]]) -> Dataset:
    """With these runs labelled `other`, which has no attribute."""
    originals = {s.name: s for s in dataset.summaries if len(others.get(s.name, ()))}

    def summarised(summary: Summary) -> Summary:
        names, index = _place_of_other(list(summary.class_frames))
        counts = dict.fromkeys(names, 0) | summary.class_frames
        counts[names[index]] += int(np.diff(others[summary.name]).sum())
        codes = [*summary.codes, [index, *[0] * len(summary.attribute_names)]]
        return dataclasses.replace(summary, class_frames=counts, codes=codes)

    def load(name: str) -> Recording:
        recording = dataset.load(name)
        if name not in originals:
            return recording
        names, index = _place_of_other(recording.class_names)
        classes, attributes = np.array(recording.classes), recording.attributes
        attributes = None if attributes is None else attributes.copy()
        for start, stop in others[name]:
            classes[start:stop] = index
            if attributes is not None:
                attributes[start:stop] = 0
        return dataclasses.replace(
            recording, classes=classes, class_names=names, attributes=attributes
        )

    summaries = (summarised(s) if s.name in originals else s for s in dataset.summaries)
    return dataclasses.replace(dataset, summaries=tuple(summaries), load=load)


def _place_of_other(names: Sequence[str]) -> tuple[tuple[str, ...], int]:
    [index] = positions([OTHER], names).tolist()
    return (tuple(names), index) if index >= 0 else ((*names, OTHER), len(names))
