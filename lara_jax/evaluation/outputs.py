"""Runs the network once over labelled recordings, and keeps what fitting and scoring need."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from tqdm import tqdm

from lara_jax import metrics
from lara_jax.decoders.decoder import Decoder
from lara_jax.decoders.sequences import Sequences
from lara_jax.labels import align, label_windows, target_windows
from lara_jax.model import Model
from lara_jax.screening.profile import Profile
from lara_jax.screening.screen import screen_whole
from lara_jax.screening.watch import screen_causally
from lara_jax.spec import ModelSpec
from lara_jax.windows import Borders, Windows, place_windows
from tfds_lara.between_labels import passed_over
from tfds_lara.dataset import Dataset
from tfds_lara.names import positions, translate, vocabulary
from tfds_lara.recording import Recording
from tfds_lara.summary import labelled_classes

UNKNOWN_STEP = -2
# The class of frames that a person looked at and gave none. Other frames without one have -1.
PASSED_OVER = -2


class Pieces(NamedTuple):
    """Runs of frames that share a true class and a predicted segment, with a window of that."""

    classes: Int[np.ndarray, " pieces"]
    windows: Int[np.ndarray, " pieces"]
    lengths: Int[np.ndarray, " pieces"]


class Truth(NamedTuple):
    """A recording's labels as runs of frames, and which of the split's windows are its own."""

    name: str
    person: str
    rate_hz: float | None
    starts: Int[np.ndarray, " runs"]
    ends: Int[np.ndarray, " runs"]
    classes: Int[np.ndarray, " runs"]
    windows: slice
    borders: Borders

    def pieces(
        self,
        predicted: Int[np.ndarray, " windows"],
        shifts: Float[np.ndarray, " windows"],
        by_window: bool = False,
    ) -> Pieces:
        """From what a decoder made of the whole split. If `by_window`, none spans two windows."""
        firsts = self.borders.first_rows(shifts[self.windows])
        changes = np.diff(predicted[self.windows]) | (self.borders.spacings == 0) | by_window
        cuts = np.union1d(self.starts, firsts[1:][changes != 0].clip(max=self.ends[-1] - 1))
        runs, windows = (np.searchsorted(rows, cuts, "right") - 1 for rows in (self.starts, firsts))
        lengths = np.diff(cuts, append=self.ends[-1])
        return Pieces(self.classes[runs], self.windows.start + windows, lengths)


@dataclasses.dataclass(frozen=True)
class Outputs:
    """A split's windows with the decoders' targets, and the labels that score them.

    Attributes:
      windows: a step that the decoders do not know is `UNKNOWN_STEP`.
      attributes: none, if the labels lack the model's.
      unknown: where the model has seen nothing like the signal.
      class_names: the model's, then those that only the labels have.
      notes: what was passed over.
    """

    windows: Sequences
    classes: Int[np.ndarray, " windows"]
    attributes: UInt8[np.ndarray, "windows attributes"]
    unknown: Bool[np.ndarray, " windows"]
    recordings: Sequence[Truth]
    class_names: Sequence[str]
    notes: Sequence[str] = ()

    def among_labelled(self, decoder: Decoder) -> Decoder:
        """The decoder that cannot choose `other`, unless these labels name it."""
        named = (self.classes == len(decoder.prior) - 1).any()
        return decoder if named else decoder.without_other()


def run_split(
    model: Model,
    dataset: Dataset,
    split: str,
    step_names: Sequence[str],
    profile: Profile | None = None,
    causal: bool = False,
) -> Outputs | None:
    """None if the split has no window. If `causal`, it is screened as a stream is."""
    spec, summaries = model.spec, dataset.split(split)
    found = vocabulary(labelled_classes(summaries))
    names = [*spec.class_names, *(n for n in found if positions([n], spec.class_names)[0] < 0)]
    notes = [f"{summary.name}: {note}" for summary in summaries for note in summary.notes]
    parts, labels, truths, unknown, offset = [], [], [], [], 0
    for recording, windows, part in _walk(spec, dataset, split, step_names, names):
        if not len(windows):
            notes.append(f"{recording.name}: too short for a window of {spec.window}, not scored")
            continue
        screening = (screen_causally if causal else screen_whole)(profile, windows)
        notes += [f"{recording.name}: {note}" for note in screening.notes]
        if screening.misfit:
            notes.append(f"{recording.name}: predict would refuse it, as {screening.misfit}")
        unknown.append(screening.unknown)
        parts.append(dataclasses.replace(part, logits=model.logits(screening.stretches)))
        labels += [label_windows(spec, recording, s, spec.stride) for s in windows.grid.stretches]
        assert recording.classes is not None
        if lost := int((recording.classes[~windows.covered] >= 0).sum()):
            notes.append(f"{recording.name}: {lost} labelled frames have no signal, not scored")
        classes = np.where(passed_over(recording), PASSED_OVER, recording.classes)
        runs = metrics.runs(np.where(windows.covered, classes, -1))
        own = slice(offset, offset + len(windows)), windows.borders()
        truths.append(Truth(recording.name, recording.person, recording.rate_hz, *runs, *own))
        offset += len(windows)
    if not parts:
        return None
    classes, attributes = map(np.concatenate, zip(*labels, strict=True))
    if spec.attribute_names and not all(s.attribute_names for s in summaries if s.segments):
        attributes = attributes[:, :0]
    return Outputs(
        Sequences.join(parts), classes, attributes, np.concatenate(unknown), truths, names, notes
    )


def label_split(
    spec: ModelSpec, dataset: Dataset, split: str, step_names: Sequence[str]
) -> Sequences | None:
    """The windows of a split, without running the network."""
    parts = [part for *_, part in _walk(spec, dataset, split, step_names, spec.class_names)]
    return Sequences.join(parts) if parts else None


def _walk(
    spec: ModelSpec, dataset: Dataset, split: str, step_names: Sequence[str], names: Sequence[str]
) -> Iterable[tuple[Recording, Windows, Sequences]]:
    summaries = [summary for summary in dataset.split(split) if any(summary.class_frames.values())]
    people = positions((s.person for s in summaries), vocabulary(s.person for s in summaries))
    for number, summary in enumerate(tqdm(summaries, split, disable=None, leave=False)):
        recording = align(spec, dataset.read(summary), names)
        windows = place_windows(spec, recording)
        each = (target_windows(spec, recording, s, spec.stride)[0] for s in windows.grid.stretches)
        classes = np.concatenate([np.empty(0, np.int32), *each])
        classes[classes >= len(spec.class_names)] = -1
        steps = np.full(len(windows), -1, np.int32)
        if recording.steps is not None:
            own = windows.at_centres(recording.steps)
            steps = translate(own, recording.step_names, step_names, UNKNOWN_STEP)
        owners = (np.full(len(windows), owner) for owner in (people[number], number))
        yield recording, windows, Sequences({}, classes, steps, windows.starts, *owners)
