"""Runs the network once over a split and keeps what scoring needs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, UInt8
from tqdm import tqdm

from lara_jax.decoders.sequences import Sequences
from lara_jax.labels import align, label_windows, target_windows
from lara_jax.model import Model, place_windows
from tfds_lara.dataset import Dataset
from tfds_lara.names import translate

UNKNOWN_STEP = -2


@dataclasses.dataclass(frozen=True)
class RecordingFrames:
    """A recording's labels as runs of frames that share a class and a nearest window."""

    name: str
    person: str
    rate_hz: float | None
    classes: Int[np.ndarray, " runs"]
    windows: Int[np.ndarray, " runs"]
    lengths: Int[np.ndarray, " runs"]

    def expand(self, predicted: Int[np.ndarray, " windows"]) -> tuple[np.ndarray, np.ndarray]:
        """The truth and the prediction for each frame, from the whole split's predictions."""
        return np.repeat(self.classes, self.lengths), np.repeat(
            predicted[self.windows], self.lengths
        )


@dataclasses.dataclass(frozen=True)
class Outputs:
    """A split's windows with the decoders' targets, and the labels that score them.

    A step that the decoders do not know is `UNKNOWN_STEP`.
    """

    windows: Sequences
    classes: Int[np.ndarray, " windows"]
    attributes: UInt8[np.ndarray, "windows attributes"]
    recordings: Sequence[RecordingFrames]


def run_split(
    model: Model, dataset: Dataset, split: str, step_names: Sequence[str], logits: bool = True
) -> tuple[Outputs | None, list[str]]:
    """The split's outputs, if it has a window, and notes on what was passed over."""
    spec, summaries = model.spec, dataset.split(split)
    people = sorted({summary.person for summary in summaries})
    parts, labels, recordings, notes, offset = [], [], [], [], 0
    for number, summary in enumerate(
        tqdm(summaries, split, unit=" recordings", disable=None, leave=False)
    ):
        recording = align(spec, dataset.read(summary))
        windows = place_windows(spec, recording)
        count, stretches = len(windows.centres), windows.grid.stretches
        notes += [f"{summary.name}: {note}" for note in summary.notes]
        if not count:
            notes.append(
                f"{summary.name}: too short for a window of {spec.window} frames, not scored"
            )
            continue
        classes = [target_windows(spec, recording, s, spec.stride)[0] for s in stretches]
        steps = np.full(count, -1, np.int32)
        if recording.steps is not None:
            steps = translate(
                windows.at_centres(recording.steps), recording.step_names, step_names, UNKNOWN_STEP
            )
        values = model.logits(stretches) if logits else np.empty((count, 0), np.float32)
        owners = (np.full(count, owner) for owner in (people.index(summary.person), number))
        parts.append(Sequences(values, np.concatenate(classes), steps, windows.starts, *owners))
        if logits:
            assert recording.classes is not None
            nearest = windows.nearest() + offset
            firsts = np.flatnonzero(
                np.diff(nearest, prepend=-1) | np.diff(recording.classes, prepend=0)
            )
            runs = (
                recording.classes[firsts],
                nearest[firsts],
                np.diff(firsts, append=len(nearest)),
            )
            recordings.append(RecordingFrames(summary.name, summary.person, summary.rate_hz, *runs))
            labels += [label_windows(spec, recording, s, spec.stride) for s in stretches]
        offset += count
    if not parts:
        return None, notes
    truth, attributes = map(
        np.concatenate,
        zip(*labels or [(np.empty(0, int), np.empty((0, 0), np.uint8))], strict=True),
    )
    return Outputs(Sequences.join(parts), truth, attributes, recordings), notes
