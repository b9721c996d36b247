"""What is worth knowing about a recording without opening its frames."""

import dataclasses
import difflib
import math
import statistics
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.identity import fingerprint
from tfds_lara.names import listing, value_key
from tfds_lara.recording import CORRECTED, PERSON, Recording, match_columns
from tfds_lara.shards import digest

_LITTLE, _SLIPS = 0.1, 2


@dataclasses.dataclass(frozen=True)
class Summary:
    """Plain values, stored as JSON beside the records.

    Attributes:
      even_frames: the frames left once dropouts are bridged and gaps cut out.
      statistics: rows of minimum, maximum, mean and variance, a column a channel.
      codes: each class's index, followed by an attribute vector that a person gave it.
      model_codes: the same where a model gave the vector; -1 - index marks a changed class.
      checksum: of the frames, the times and the labels' numbers.
      origins: the first frame and the origin of each run of frames, if a model labelled any.
      fingerprint: see `identity`.
      segments: how many runs of one class the labels have.
      moments, intervals: how many of those a person labelled: as a lone frame, and otherwise.
      checked: the frames that a person labelled.
      rehearsals: for a piece of a model's memory, how many times as often as others it is drawn.
      part_of: the recording that it was cut from, if any.
    """

    name: str
    subject: str
    split: str
    frames: int
    even_frames: int
    rate_hz: float | None
    channels: Sequence[str]
    statistics: Sequence[Sequence[float]]
    class_frames: dict[str, int]
    step_frames: dict[str, int]
    attribute_names: Sequence[str]
    codes: Sequence[Sequence[int]]
    notes: Sequence[str]
    checksum: int
    fingerprint: Sequence[int] = ()
    model_codes: Sequence[Sequence[int]] = ()
    origins: Sequence[Sequence[int]] = ()
    part_of: str = ""
    segments: int = 0
    between_labels: str = ""
    moments: int = 0
    intervals: int = 0
    checked: int = 0
    rehearsals: int = 0

    @property
    def digest(self) -> str:
        """Changes if anything that training reads does, names too."""
        names = [*self.channels, "", *self.class_frames, "", *self.attribute_names]
        facts = (
            self.checksum,
            self.rate_hz,
            [list(run) for run in self.origins],
            [*map(value_key, names)],
            *filter(None, [self.between_labels]),
        )
        return digest(repr(facts))

    @property
    def person(self) -> str:
        """Without a subject, each recording counts as a person."""
        return self.subject or self.name

    def frames_at(self, rate_hz: float | None) -> int:
        """About how many frames it has at that rate."""
        return math.ceil(
            self.even_frames * (rate_hz / self.rate_hz if rate_hz and self.rate_hz else 1)
        )


def summarise(recording: Recording, split: str) -> Summary:
    frames, checksum = recording.frames[:], 0
    for array in (frames, _labels(recording), recording.clock and recording.clock.seconds):
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    grid = regrid(recording, recording.channels, recording.rate_hz)
    return Summary(
        name=recording.name,
        subject=recording.subject,
        split=split,
        frames=len(frames),
        even_frames=sum(map(len, grid.stretches)),
        rate_hz=recording.rate_hz,
        channels=list(recording.channels),
        statistics=_statistics(frames),
        step_frames=_counts(recording.steps, recording.step_names),
        attribute_names=list(recording.attribute_names),
        fingerprint=fingerprint(frames, recording.channels),
        notes=[*recording.notes, *grid.notes],
        checksum=checksum,
        between_labels=recording.between_labels,
        **_all_label_facts(recording.with_classes()),
    )


def relabelled(summary: Summary, recording: Recording) -> Summary:
    """For the same frames with other labels."""
    checksum = zlib.crc32(_labels(recording).data, summary.checksum)
    return dataclasses.replace(summary, checksum=checksum, **_all_label_facts(recording))


def _labels(recording: Recording) -> np.ndarray:
    """A row for each frame: its class, then any attributes."""
    classes = np.asarray(recording.with_classes().classes, np.int16)[:, None]
    return classes if recording.attributes is None else np.hstack([classes, recording.attributes])


def _all_label_facts(recording: Recording) -> dict[str, Any]:
    labels, classes = _labels(recording), np.asarray(recording.classes)
    origins = np.full(len(classes), PERSON) if recording.origins is None else recording.origins
    turns = np.flatnonzero(np.diff(origins.astype(int), prepend=-1))
    changes = np.union1d(np.flatnonzero((labels[1:] != labels[:-1]).any(axis=1)) + 1, turns)
    codes, whose = labels[changes][classes[changes] >= 0], origins[changes][classes[changes] >= 0]
    codes[whose == CORRECTED, 0] = -1 - codes[whose == CORRECTED, 0]
    checked, moments = recording.by_person(), int(recording.answered().sum())
    own_runs = (np.diff(np.where(checked, classes, -1), prepend=-1) != 0) & checked
    return label_facts(recording) | {
        "codes": np.unique(codes[whose == PERSON], axis=0).tolist(),
        "model_codes": np.unique(codes[whose != PERSON], axis=0).tolist(),
        "moments": moments,
        "intervals": int(own_runs.sum()) - moments,
        "checked": int(checked.sum()),
    }


def label_facts(recording: Recording) -> dict[str, Any]:
    """The fields of its summary that change when a model labels more of it."""
    classes, origins, runs = np.asarray(recording.classes), recording.origins, []
    if origins is not None and origins.any():
        turns = np.flatnonzero(np.diff(origins.astype(int), prepend=-1))
        runs = np.stack([turns, origins[turns]], axis=1).tolist()
    return {
        "class_frames": _counts(classes, recording.class_names),
        "segments": int(((np.diff(classes, prepend=-1) != 0) & (classes >= 0)).sum()),
        "origins": runs,
    }


def usual_rate(summaries: Sequence[Summary]) -> float | None:
    rates = [summary.rate_hz for summary in summaries if summary.rate_hz]
    return statistics.median_low(rates) if rates else None


def attribute_names(summaries: Sequence[Summary]) -> Sequence[str]:
    """Labels without attributes may stand beside those with."""
    return next((s.attribute_names for s in summaries if s.attribute_names), [])


def labelled_classes(summaries: Sequence[Summary]) -> list[str]:
    """Those that have frames, as often as there are recordings with them."""
    return [name for s in summaries for name, frames in s.class_frames.items() if frames]


def mostly_answers(summaries: Sequence[Summary]) -> bool:
    """Whether the labels are too sparse to hold some people's out, and to learn as they are."""
    moments, intervals = sum(s.moments for s in summaries), sum(s.intervals for s in summaries)
    little = sum(s.checked for s in summaries) < _LITTLE * sum(s.frames for s in summaries)
    return moments > intervals or (little and any(s.moments or not s.segments for s in summaries))


def likely_slips(summaries: Sequence[Summary], known: Sequence[str] = ()) -> list[str]:
    """Notes on classes of a frame or two whose letters are nearly those of a commoner class."""
    frames = Counter(dict.fromkeys(map(value_key, known), _SLIPS + 1))
    for summary in summaries:
        frames.update({value_key(name): n for name, n in summary.class_frames.items()})
    return [
        f"'{rare}' has {count} answer(s): if it is a slip for '{common}', correct it"
        for rare, count in frames.items()
        if 0 < count <= _SLIPS and len(rare) > 3
        for common in difflib.get_close_matches(
            rare, [n for n in frames if frames[n] > count], 1, 0.7
        )
        if ((Counter(rare) - Counter(common)) + (Counter(common) - Counter(rare))).total() <= 2
    ]


def disagreements(summaries: Sequence[Summary]) -> list[str]:
    """Where recordings lack channels, or some of the attributes, that others have."""
    channels = dict.fromkeys(name for summary in summaries for name in summary.channels)
    attributes = dict.fromkeys(name for summary in summaries for name in summary.attribute_names)
    problems = []
    for summary in summaries:
        for found, wanted, what in (
            (summary.channels, channels, "channel"),
            (summary.attribute_names or list(attributes), attributes, "attribute"),
        ):
            try:
                match_columns(found, list(wanted), summary.name, what)
            except InputError as error:
                problems.append(f"{error}, which other recordings have")
    if (unrated := [s.name for s in summaries if not s.rate_hz]) and len(unrated) < len(summaries):
        problems.append(
            f"others have a rate, but not {listing(unrated)}: give rate_hz in recordings.csv"
        )
    return problems


def _statistics(frames: np.ndarray) -> list[list[float]]:
    mean = frames.mean(axis=0, dtype=np.float64)
    if np.isnan(mean).any():
        counts = (~np.isnan(frames)).sum(axis=0)
        mean = np.nansum(frames, axis=0, dtype=np.float64) / counts.clip(1)
        frames = np.where(np.isnan(frames), mean.astype(np.float32), frames)
    centred = frames - mean.astype(np.float32)
    variance = np.einsum("tc,tc->c", centred, centred, dtype=np.float64) / len(frames)
    return [row.tolist() for row in (frames.min(axis=0), frames.max(axis=0), mean, variance)]


def _counts(indices: np.ndarray | None, names: Sequence[str]) -> dict[str, int]:
    if indices is None:
        return {}
    counts = np.bincount(indices[indices >= 0], minlength=len(names))
    return dict(zip(names, counts.tolist(), strict=True))
