"""From a decoder's windows to segments of frames."""

from typing import NamedTuple

import numpy as np

from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.sources import Logits
from lara_jax.model import Windows
from lara_jax.spec import ModelSpec
from tfds_lara.names import positions, translate
from tfds_lara.recording import Recording


class Segment(NamedTuple):
    """Frames with one activity and one step. `end_frame` is exclusive.

    Attributes:
      activity: None in a gap of the signal, and between gaps that leave no room for a window.
      confidence: the decoder's mean probability of the activity.
      attributes: the names that hold in the activity's likeliest vector of the codebook.
      step: the reported step, or else the inferred one.
      start, end: seconds on the recording's clock or from its start; None if the rate is unknown.
    """

    start_frame: int
    end_frame: int
    activity: str | None
    confidence: float
    attributes: tuple[str, ...] = ()
    step: str | None = None
    start: float | None = None
    end: float | None = None


def to_segments(
    decoders: Decoders,
    name: str,
    recording: Recording,
    windows: Windows,
    logits: Logits,
    log_probs: np.ndarray,
) -> list[Segment]:
    spec, nearest = decoders.spec, windows.nearest()
    probabilities = decoders.class_probabilities(name, log_probs)
    classes = np.where(windows.covered, probabilities.argmax(axis=1)[nearest], -1)
    steps, step_names = _steps(
        recording, decoders, decoders.inferred_steps(name, log_probs), nearest
    )
    changes = (classes[1:] != classes[:-1]) | (steps[1:] != steps[:-1])
    changes[[stretch.rows.start - 1 for stretch in windows.grid.stretches[1:]]] = True
    starts = np.flatnonzero(np.append(True, changes))
    ends = np.append(starts[1:], len(classes))
    confidences = np.add.reduceat(probabilities.max(axis=1)[nearest], starts, dtype=float) / (
        ends - starts
    )
    times = _times(recording, recording.rate_hz or spec.rate_hz, starts, ends, windows)

    segments = []
    for start, end, confidence, span in zip(
        starts.tolist(), ends.tolist(), confidences.tolist(), times, strict=True
    ):
        step = step_names[steps[start]] if steps[start] >= 0 else None
        if (label := classes[start]) < 0:
            segments.append(Segment(start, end, None, 0.0, (), step, *span))
        else:
            attributes = likeliest_attributes(
                spec, label, logits[nearest[start] : nearest[end - 1] + 1]
            )
            segments.append(
                Segment(
                    start,
                    end,
                    spec.class_names[label],
                    min(confidence, 1.0),
                    attributes,
                    step,
                    *span,
                )
            )
    return segments


def likeliest_attributes(spec: ModelSpec, label: int, logits: Logits) -> tuple[str, ...]:
    vectors = spec.codes[spec.codes[:, 0] == label, 1:]
    if not (spec.attribute_names and len(vectors)):
        return ()
    # A vector's log probability is its product with the logits, up to a constant.
    scores = vectors[:, : spec.attribute_outputs] @ logits[:, : spec.attribute_outputs].sum(axis=0)
    return tuple(
        name
        for name, flag in zip(spec.attribute_names, vectors[scores.argmax()], strict=True)
        if flag
    )


def _steps(
    recording: Recording, decoders: Decoders, inferred: np.ndarray | None, nearest: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """A step for each frame, and the steps' names."""
    names = list(decoders.step_names)
    steps = np.full(len(nearest), -1) if inferred is None else inferred[nearest]
    if recording.steps is not None:
        extra = positions(recording.step_names, names) < 0
        names += np.array(recording.step_names)[extra].tolist()
        steps = np.where(
            recording.steps >= 0, translate(recording.steps, recording.step_names, names), steps
        )
    return steps, names


def _times(
    recording: Recording,
    rate_hz: float | None,
    starts: np.ndarray,
    ends: np.ndarray,
    windows: Windows,
) -> list[tuple[float | None, float | None]]:
    if not rate_hz:
        return [(None, None)] * len(starts)
    if not recording.clock or recording.modality:
        origin = recording.clock.seconds[0] if recording.clock else 0
        return list(
            zip(
                (origin + starts / rate_hz).tolist(),
                (origin + ends / rate_hz).tolist(),
                strict=True,
            )
        )
    # A segment lasts until the next one starts, unless a gap in time lies between them.
    seconds = recording.clock.seconds
    at_gap = np.isin(
        ends, [len(seconds), *(stretch.rows.stop for stretch in windows.grid.stretches)]
    )
    following = np.append(seconds[starts[1:]], np.inf)
    last = np.where(at_gap, np.minimum(seconds[ends - 1] + 1 / rate_hz, following), following)
    return list(zip(seconds[starts].tolist(), last.tolist(), strict=True))
