"""From a decoder's windows to segments of frames."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lara_jax.decoders.decoder import Decoded
from lara_jax.decoders.emissions import Logits
from lara_jax.screening.screen import Screening
from lara_jax.spec import ModelSpec
from lara_jax.windows import Windows
from tfds_lara import lara
from tfds_lara.names import positions, translate
from tfds_lara.recording import Recording

NO_SIGNAL, UNKNOWN = "(no signal)", "(unknown)"


class Segment(NamedTuple):
    """Frames with one activity and one step. `end_frame` is exclusive.

    Attributes:
      activity: None in a gap of the signal, between gaps that leave no room for a window, and
        where it is `unknown`.
      confidence: the decoder's mean probability of the activity.
      attributes: the names that hold in the activity's likeliest vector of the codebook.
      step: the reported step, or else the inferred one.
      start, end: seconds on the recording's clock or from its start; None if the rate is unknown.
      unknown: whether the model has seen nothing like the signal.
    """

    start_frame: int
    end_frame: int
    activity: str | None
    confidence: float
    attributes: tuple[str, ...] = ()
    step: str | None = None
    start: float | None = None
    end: float | None = None
    unknown: bool = False

    @property
    def name(self) -> str:
        """The activity, or why there is none."""
        return self.activity or (UNKNOWN if self.unknown else NO_SIGNAL)


class Prediction(list[Segment]):
    """The segments of a recording, which cover every frame, and the windows that they rest on.

    Attributes:
      posteriors: each window's probability of each class, in the order of `class_names`.
      centres: the frame, or the point between two, in the middle of each window.
      notes: what was converted, repaired or done without.
    """

    def __init__(
        self,
        segments: Iterable[Segment],
        posteriors: Float[np.ndarray, "windows classes"],
        centres: Float[np.ndarray, " windows"],
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(segments)
        self.posteriors, self.centres, self.notes = posteriors, centres, notes


def to_prediction(
    spec: ModelSpec,
    recording: Recording,
    windows: Windows,
    logits: Logits,
    decoded: Decoded,
    step_names: Sequence[str],
    screening: Screening,
) -> Prediction:
    firsts = windows.borders().first_rows(decoded.shifts)
    nearest = np.searchsorted(firsts, np.arange(len(windows.covered)), "right") - 1
    classes = np.where(
        windows.covered, np.where(screening.unknown, -2, decoded.classes)[nearest], -1
    )
    inferred = np.where(screening.unknown, -1, decoded.steps)
    steps, names = _steps(recording, inferred[nearest], step_names)
    changes = (classes[1:] != classes[:-1]) | (steps[1:] != steps[:-1])
    changes[[stretch.rows.start - 1 for stretch in windows.grid.stretches[1:]]] = True
    starts = np.flatnonzero(np.append(True, changes))
    ends = np.append(starts[1:], len(classes))
    certainty = decoded.posteriors[np.arange(len(windows)), decoded.classes]
    confidences = np.add.reduceat(certainty[nearest], starts, dtype=float) / (ends - starts)
    times = _times(recording, starts, ends, windows)

    def segment(start: int, end: int, confidence: float, span: Sequence[float | None]) -> Segment:
        label, step = classes[start], names[steps[start]]
        if label < 0:
            return Segment(start, end, None, 0.0, (), step, span[0], span[1], bool(label == -2))
        own = likeliest_attributes(spec, label, logits, slice(nearest[start], nearest[end - 1] + 1))
        return Segment(
            start, end, spec.class_names[label], min(confidence, 1.0), own, step, span[0], span[1]
        )

    segments = map(
        segment, starts.tolist(), ends.tolist(), confidences.tolist(), times, strict=True
    )
    return Prediction(
        segments, decoded.posteriors, windows.centres, [*screening.notes, *windows.grid.notes]
    )


def likeliest_attributes(
    spec: ModelSpec, label: int, logits: Logits, windows: slice
) -> tuple[str, ...]:
    """The class's vector that best fits these windows. LARa's Error marks labels, not movements."""
    vectors = spec.codebook.vectors[spec.codebook.classes == label]
    if not (spec.attribute_names and len(vectors)):
        return ()
    best = spec.codebook.typical[label]
    if "attributes" in logits:
        # A vector's log probability is its product with the logits, up to a constant.
        best = vectors[(vectors @ logits["attributes"][windows].sum(axis=0)).argmax()]
    names = (name for name, holds in zip(spec.attribute_names, best, strict=True) if holds)
    return tuple(name for name in names if name != lara.ERROR_ATTRIBUTE)


def _steps(
    recording: Recording, inferred: np.ndarray, known: Sequence[str]
) -> tuple[np.ndarray, list[str | None]]:
    """A step for each frame, and the steps' names, the last of which is that of -1."""
    if recording.steps is None:
        return inferred, [*known, None]
    new = positions(recording.step_names, known) < 0
    names = [*known, *np.array(recording.step_names, object)[new]]
    reported = translate(recording.steps, recording.step_names, names)
    return np.where(reported >= 0, reported, inferred), [*names, None]


def _times(
    recording: Recording, starts: np.ndarray, ends: np.ndarray, windows: Windows
) -> list[Sequence[float | None]]:
    if not (rate_hz := recording.rate_hz):
        return [(None, None)] * len(starts)
    if not recording.clock or recording.modality:
        origin = recording.clock.seconds[0] if recording.clock else 0
        return (origin + np.stack([starts, ends], axis=1) / rate_hz).tolist()
    # A segment lasts until the next one starts, unless a gap in time lies between them.
    seconds = recording.clock.seconds
    at_gap = np.isin(ends, [len(seconds), *(one.rows.stop for one in windows.grid.stretches)])
    following = np.append(seconds[starts[1:]], np.inf)
    last = np.where(at_gap, np.minimum(seconds[ends - 1] + 1 / rate_hz, following), following)
    return np.stack([seconds[starts], last], axis=1).tolist()
