"""Short pieces of what a model learnt from. Later training rehearses them, so as not to forget."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lara_jax.spec import ModelSpec
from tfds_lara.dataset import Dataset
from tfds_lara.grid import regrid
from tfds_lara.identity import Index
from tfds_lara.names import column_key, positions
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, attribute_names, summarise, usual_rate

_WINDOWS, _MOST_PIECES, _MOST_VALUES = 128, 96, 2**22


class Piece(NamedTuple):
    """Frames at the model's rate, with their labels.

    Attributes:
      fingerprint, checked: those of the summary of the recording that it is from.
      stands_for: how many frames of the training data there were for each one that was kept.
    """

    recording: Recording
    fingerprint: Sequence[int]
    checked: int
    stands_for: float


def remember(spec: ModelSpec, dataset: Dataset, summaries: Sequence[Summary]) -> list[Piece]:
    """Equally many pieces around each class, where possible at a person's labels."""
    length, rng = (_WINDOWS - 1) * spec.stride + spec.window, np.random.default_rng(0)
    frames = np.zeros((len(summaries), len(spec.class_names) + 1))
    for row, summary in zip(frames, summaries, strict=True):
        row[positions(summary.class_frames, spec.class_names)] = [*summary.class_frames.values()]
        row *= summary.rehearsals or 1
    labels = np.flatnonzero(frames[:, :-1].any(axis=0))
    total = sum(
        summary.frames_at(spec.rate_hz) * (summary.rehearsals or 1) for summary in summaries
    )
    count = min(_MOST_PIECES, _MOST_VALUES // (length * len(spec.channels)), total // length)
    wanted = np.resize(labels, max(count, len(labels)))
    owners = np.array(
        [rng.choice(len(frames), p=frames[:, c] / frames[:, c].sum()) for c in wanted]
    )
    pieces = []
    for owner in np.unique(owners):
        summary, names = summaries[owner], [spec.class_names[c] for c in wanted[owners == owner]]
        facts = summary.fingerprint, summary.checked, total / length / len(wanted)
        pieces += [
            Piece(one, *facts) for one in _cut(spec, dataset.read(summary), names, length, rng)
        ]
    return pieces


def with_memory(dataset: Dataset, memory: Sequence[Piece]) -> Dataset:
    """With the pieces as training recordings, but for those whose source is there with its labels.

    They are drawn as often as the data that they stand for would be, and at most half of the time.
    """
    used = [summary for summary in dataset.summaries if summary.split != "test"]
    index = Index(summary.fingerprint for summary in dataset.summaries)
    pieces = [
        piece
        for piece in memory
        for copies in [[dataset.summaries[at] for at in index.matches(piece.fingerprint)]]
        if not any(s.split == "test" or 2 * s.checked >= piece.checked for s in copies)
    ]
    if not (pieces and used):
        return dataset
    recordings = {
        (name := f"(piece {number} of the earlier model's memory)"): _conformed(piece, name, used)
        for number, piece in enumerate(pieces, start=1)
    }
    new = sum(summary.frames_at(pieces[0].recording.rate_hz) for summary in used)
    most = new / sum(len(piece.recording.frames) for piece in pieces)
    summaries = (
        dataclasses.replace(
            summarise(recording, "train"),
            fingerprint=piece.fingerprint,
            checked=piece.checked,
            rehearsals=max(round(min(piece.stands_for, most)), 1),
        )
        for piece, recording in zip(pieces, recordings.values(), strict=True)
    )
    return dataclasses.replace(
        dataset,
        summaries=(*dataset.summaries, *summaries),
        load=lambda name: recordings.get(name) or dataset.load(name),
    )


def _cut(
    spec: ModelSpec,
    recording: Recording,
    names: Sequence[str],
    length: int,
    rng: np.random.Generator,
) -> list[Recording]:
    """A piece around a random frame of each of these classes."""
    stretches, pieces = regrid(recording, spec.channels, spec.rate_hz).stretches, []
    rows = np.concatenate([np.empty(0, int), *(stretch.nearest_rows() for stretch in stretches)])
    firsts = np.cumsum([0, *map(len, stretches)])
    classes, checked = np.asarray(recording.classes)[rows], recording.by_person()[rows]
    for label in positions(names, recording.class_names):
        if len(places := np.flatnonzero(classes == label)):
            place = rng.choice(places[checked[places]] if checked[places].any() else places)
            number = np.searchsorted(firsts, place, "right") - 1
            stretch = stretches[number]
            start = max(min(place - firsts[number] - length // 2, len(stretch) - length), 0)
            own = slice(start, start + length)
            pieces.append(
                dataclasses.replace(
                    recording.part(stretch.nearest_rows()[own]),
                    frames=np.array(stretch[own]),
                    channels=tuple(spec.channels),
                    rate_hz=spec.rate_hz,
                    subject=recording.person,
                    clock=None,
                    notes=(),
                )
            )
    return pieces


def _conformed(piece: Piece, name: str, others: Sequence[Summary]) -> Recording:
    """With the others' further channels, which the model does not read, and no rival attributes."""
    one, wanted = piece.recording, set(map(column_key, attribute_names(others)))
    own = set(map(column_key, one.channels))
    more = [channel for channel in others[0].channels if column_key(channel) not in own]
    if wanted and wanted != set(map(column_key, one.attribute_names)):
        one = dataclasses.replace(one, attributes=None, attribute_names=())
    return dataclasses.replace(
        one,
        name=name,
        frames=np.pad(one.frames[:], ((0, 0), (0, len(more)))),
        channels=(*one.channels, *more),
        rate_hz=one.rate_hz or usual_rate(others),
    )
