"""Scores every decoder of a model on a split's outputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from lara_jax import metrics
from lara_jax.decoders.calibration import confidences
from lara_jax.decoders.decoder import Decoded, Path
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.evaluation.outputs import PASSED_OVER, UNKNOWN_STEP, Outputs, Pieces
from lara_jax.evaluation.scores import (
    AttributeScores,
    ClassScores,
    DecoderScores,
    FrameScores,
    Scores,
)
from lara_jax.evaluation.study_scores import Compared
from lara_jax.spec import ModelSpec
from tfds_lara.names import listing

Predicted = Int[np.ndarray, " windows"]


def score(spec: ModelSpec, decoders: Decoders, outputs: Outputs, causal: bool = False) -> Scores:
    steps, has_step = outputs.windows.steps, outputs.windows.steps >= 0
    windows = Observations(outputs.windows.logits, outputs.windows.starts)
    error, scores = decoders.estimate_step_error(windows, steps), {}
    default, studies = decoders.defaults[bool(has_step.any())], {}
    for name in decoders.names:
        decoder = decoders[name]
        decoded = decoder.decode(windows, steps, None if causal else error, causal)
        path = Path(decoded.classes, decoded.shifts)
        studies[name] = Compared(outputs, path)
        if (restricted := outputs.among_labelled(decoder)) is not decoder:
            path = restricted.path(windows, steps, None if causal else error, causal)
        infers_steps = decoder.chain and decoder.chain.steps is not None and has_step.any()
        scores[name] = dataclasses.replace(
            decoder_scores(
                outputs, path, _calibration_error(spec, outputs, decoded, causal), studies[name]
            ),
            validation_accuracy=decoders.validation_accuracy.get(name),
            step_accuracy=float((decoded.steps == steps)[has_step].mean())
            if infers_steps
            else None,
        )

    notes, unknown = list(outputs.notes), int((steps == UNKNOWN_STEP).sum())
    notes += ["the decoders saw no later window, as in a stream"] * causal
    if new := outputs.class_names[len(spec.class_names) :]:
        notes.append(f"classes that the model lacks, counted as errors: {listing(new)}")
    if unknown or (decoders.step_names and not has_step.all()):
        missing = f"{(~has_step).sum()} of {len(steps)} windows were decoded without a step"
        advice = "; eval --refit learns those of the train and validation splits" * bool(unknown)
        notes.append(
            f"{missing}; {unknown} of them name a step that the decoders never saw{advice}"
        )
    return Scores(
        default_decoder=default,
        default_decoder_without_steps=decoders.defaults[0],
        decoders=scores,
        study=studies[default].scores(),
        class_names=list(outputs.class_names),
        attributes=_attribute_scores(spec.attribute_names or spec.class_names, outputs),
        windows=int((outputs.classes >= 0).sum()),
        windows_without_step=int((~has_step).sum()),
        estimated_step_error=error,
        notes=notes,
    )


def frame_scores(parts: Sequence[Pieces], predicted: Predicted, classes: int) -> FrameScores:
    truth, windows, lengths = _joined(parts)
    matrix = metrics.confusion(truth, predicted[windows], classes, lengths)
    return FrameScores(*metrics.overall_scores(matrix))


def decoder_scores(
    outputs: Outputs, path: Path, calibration_error: float, study: Compared
) -> DecoderScores:
    count, predicted = len(outputs.class_names), path.classes
    matrix = metrics.confusion(outputs.classes, predicted, count)
    by_class = map(
        ClassScores, *(values.tolist() for values in metrics.class_scores(matrix)), strict=True
    )
    parts = [recording.pieces(*path) for recording in outputs.recordings]
    people: dict[str, list[Pieces]] = {}
    for recording, part in zip(outputs.recordings, parts, strict=True):
        people.setdefault(recording.person, []).append(part)
    segments = metrics.segment_scores(
        (truth.repeat(lengths), predicted[windows].repeat(lengths))
        for truth, windows, lengths in parts
    )
    return DecoderScores(
        **vars(frame_scores(parts, predicted, count)),
        **metrics.overall_scores(matrix)._asdict(),
        **dict(zip(("f1_at_10", "f1_at_25", "f1_at_50", "edit"), segments, strict=True)),
        calibration_error=calibration_error,
        misplaced_time=metrics.misplaced(study.seconds),
        classes=dict(zip(outputs.class_names, by_class, strict=True)),
        people={
            person: frame_scores(people[person], predicted, count) for person in sorted(people)
        },
        confusion=matrix.tolist(),
    )


def _joined(parts: Sequence[Pieces]) -> Pieces:
    return Pieces(*map(np.concatenate, zip(*parts, strict=True)))


def _calibration_error(spec: ModelSpec, outputs: Outputs, decoded: Decoded, causal: bool) -> float:
    """Each frame has the confidence of its segment or, as in a stream, of its window."""
    parts = [one.pieces(decoded.classes, decoded.shifts, causal) for one in outputs.recordings]
    starts, (truth, windows, lengths) = outputs.windows.starts | causal, _joined(parts)
    if spec.other:
        truth = np.where(truth == PASSED_OVER, len(spec.class_names) - 1, truth)
    found = confidences(decoded.posteriors, decoded.classes, starts)[windows]
    right = decoded.classes[windows] == truth
    return metrics.calibration_error(found, right, lengths * (truth >= 0))


def _attribute_scores(names: Sequence[str], outputs: Outputs) -> dict[str, AttributeScores]:
    """How well the network predicts each attribute, at a threshold of 0.5."""
    labelled, scores = outputs.classes >= 0, {}
    if (logits := outputs.windows.logits.get("attributes")) is not None and outputs.attributes.size:
        for name, truth, own in zip(names, outputs.attributes.T, logits.T, strict=True):
            matrix = metrics.confusion(truth[labelled], (own[labelled] > 0).astype(int), 2)
            precision, recall, f1, support = (v[1].item() for v in metrics.class_scores(matrix))
            accuracy = metrics.overall_scores(matrix).accuracy
            scores[name] = AttributeScores(precision, recall, f1, support, accuracy)
    return scores
