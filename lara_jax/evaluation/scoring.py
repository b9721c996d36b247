"""Scores every decoder of a model on a split's outputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from lara_jax import metrics
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.evaluation.outputs import UNKNOWN_STEP, Outputs, Truth
from lara_jax.evaluation.scores import (
    AttributeScores,
    ClassScores,
    DecoderScores,
    FrameScores,
    Scores,
)
from lara_jax.spec import ModelSpec
from tfds_lara.names import listing

Predicted = Int[np.ndarray, " windows"]


def score(spec: ModelSpec, decoders: Decoders, outputs: Outputs) -> Scores:
    steps, has_step = outputs.windows.steps, outputs.windows.steps >= 0
    windows = Observations(outputs.windows.logits, outputs.windows.starts)
    error, scores = decoders.estimate_step_error(windows, steps), {}
    for name in decoders.names:
        decoder, step_accuracy = decoders[name], None
        if decoder.chain and decoder.chain.steps is not None and has_step.any():
            predicted, inferred, _ = decoder.decode(windows, steps, error)
            step_accuracy = float((inferred == steps)[has_step].mean())
        else:
            predicted = decoder.path(windows, steps, error)
        scores[name] = dataclasses.replace(
            decoder_scores(outputs, predicted),
            validation_accuracy=decoders.validation_accuracy.get(name),
            step_accuracy=step_accuracy,
        )

    notes, unknown = list(outputs.notes), int((steps == UNKNOWN_STEP).sum())
    if new := outputs.class_names[len(spec.class_names) :]:
        notes.append(f"classes that the model lacks, counted as errors: {listing(new)}")
    if unknown or (decoders.step_names and not has_step.all()):
        missing = f"{(~has_step).sum()} of {len(steps)} windows were decoded without a step"
        advice = "; eval --refit learns those of the train and validation splits" * bool(unknown)
        notes.append(
            f"{missing}; {unknown} of them name a step that the decoders never saw{advice}"
        )
    return Scores(
        default_decoder=decoders.defaults[bool(has_step.any())],
        default_decoder_without_steps=decoders.defaults[0],
        decoders=scores,
        class_names=list(outputs.class_names),
        attributes=_attribute_scores(spec.attribute_names or spec.class_names, outputs),
        windows=int((outputs.classes >= 0).sum()),
        windows_without_step=int((~has_step).sum()),
        estimated_step_error=error,
        notes=notes,
    )


def frame_scores(recordings: Sequence[Truth], predicted: Predicted, classes: int) -> FrameScores:
    runs = ((r.classes, predicted[r.windows], r.lengths) for r in recordings)
    truth, found, lengths = map(np.concatenate, zip(*runs, strict=True))
    return FrameScores(*metrics.overall_scores(metrics.confusion(truth, found, classes, lengths)))


def decoder_scores(outputs: Outputs, predicted: Predicted) -> DecoderScores:
    count, recordings = len(outputs.class_names), outputs.recordings
    matrix = metrics.confusion(outputs.classes, predicted, count)
    by_class = map(ClassScores, *(values.tolist() for values in metrics.class_scores(matrix)))
    people: dict[str, list[Truth]] = {}
    for recording in sorted(recordings, key=lambda recording: recording.person):
        people.setdefault(recording.person, []).append(recording)
    segments = metrics.segment_scores(recording.expand(predicted) for recording in recordings)
    return DecoderScores(
        **vars(frame_scores(recordings, predicted, count)),
        **metrics.overall_scores(matrix)._asdict(),
        **dict(zip(("f1_at_10", "f1_at_25", "f1_at_50", "edit"), segments, strict=True)),
        classes=dict(zip(outputs.class_names, by_class, strict=True)),
        people={person: frame_scores(own, predicted, count) for person, own in people.items()},
        confusion=matrix.tolist(),
    )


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
