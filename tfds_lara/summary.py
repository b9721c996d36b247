"""What is worth knowing about a recording without opening its frames."""

import dataclasses
import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.identity import fingerprint
from tfds_lara.names import listing, value_key
from tfds_lara.recording import CORRECTED, PERSON, Recording, match_columns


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
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def person(self) -> str:
        """Without a subject, each recording counts as a person."""
        return self.subject or self.name


def summarise(recording: Recording, split: str) -> Summary:
    frames, classes = recording.frames[:], recording.classes
    if classes is None:
        raise InputError(f"{recording.name} has no labels")
    labels = classes[:, None].astype(np.int16)
    if recording.attributes is not None:
        labels = np.hstack([labels, recording.attributes])
    origins = np.full(len(classes), PERSON) if recording.origins is None else recording.origins
    turns = np.flatnonzero(np.diff(origins.astype(int), prepend=-1))
    changes = np.union1d(np.flatnonzero((labels[1:] != labels[:-1]).any(axis=1)) + 1, turns)
    codes, whose = labels[changes][classes[changes] >= 0], origins[changes][classes[changes] >= 0]
    codes[whose == CORRECTED, 0] = -1 - codes[whose == CORRECTED, 0]

    checksum = 0
    for array in (frames, labels, recording.clock and recording.clock.seconds):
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
        class_frames=_counts(classes, recording.class_names),
        step_frames=_counts(recording.steps, recording.step_names),
        attribute_names=list(recording.attribute_names),
        codes=np.unique(codes[whose == PERSON], axis=0).tolist(),
        model_codes=np.unique(codes[whose != PERSON], axis=0).tolist(),
        origins=np.stack([turns, origins[turns]], axis=1).tolist() if origins.any() else [],
        fingerprint=fingerprint(frames, recording.channels),
        notes=[*recording.notes, *grid.notes],
        checksum=checksum,
        segments=int(((np.diff(classes, prepend=-1) != 0) & (classes >= 0)).sum()),
        between_labels=recording.between_labels,
    )


def disagreements(summaries: Sequence[Summary]) -> list[str]:
    """Where recordings lack channels or attributes that others in the data set have."""
    channels = dict.fromkeys(name for summary in summaries for name in summary.channels)
    attributes = dict.fromkeys(name for summary in summaries for name in summary.attribute_names)
    problems = []
    for summary in summaries:
        for found, wanted, what in (
            (summary.channels, channels, "channel"),
            (summary.attribute_names, attributes, "attribute"),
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
