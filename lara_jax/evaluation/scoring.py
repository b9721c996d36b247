"""The scores of one decoder's predictions, as they stand in metrics.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from lara_jax.evaluation import metrics
from lara_jax.evaluation.outputs import Outputs, RecordingFrames
from lara_jax.spec import ModelSpec

Predicted = Int[np.ndarray, " windows"]


def frame_confusion(
    recordings: Sequence[RecordingFrames], predicted: Predicted, classes: int
) -> metrics.Confusion:
    parts = [
        metrics.confusion(r.classes, predicted[r.windows], classes, r.lengths) for r in recordings
    ]
    return np.sum(parts, axis=0)


def headline(outputs: Outputs, predicted: Predicted, classes: int) -> dict[str, float]:
    """Accuracy and F1, over windows and over frames."""
    frames = metrics.overall_scores(frame_confusion(outputs.recordings, predicted, classes))
    windows = metrics.overall_scores(metrics.confusion(outputs.classes, predicted, classes))
    return windows | {f"frame_{name}": score for name, score in frames.items()}


def decoder_scores(spec: ModelSpec, outputs: Outputs, predicted: Predicted) -> dict[str, Any]:
    classes = len(spec.class_names)
    matrix = metrics.confusion(outputs.classes, predicted, classes)
    by_class = metrics.class_scores(matrix)
    people = {}
    for person in sorted({recording.person for recording in outputs.recordings}):
        own = frame_confusion(
            [r for r in outputs.recordings if r.person == person], predicted, classes
        )
        people[person] = {
            f"frame_{name}": score for name, score in metrics.overall_scores(own).items()
        }
    return {
        **headline(outputs, predicted, classes),
        **metrics.segment_scores(recording.expand(predicted) for recording in outputs.recordings),
        "classes": {
            name: {score: values[index].item() for score, values in by_class.items()}
            for index, name in enumerate(spec.class_names)
        },
        "people": people,
        "confusion": matrix.tolist(),
    }


def attribute_scores(spec: ModelSpec, outputs: Outputs) -> dict[str, dict[str, float]]:
    """How well the network predicts each attribute, at a threshold of 0.5."""
    labelled, scores = outputs.classes >= 0, {}
    for index, name in enumerate(
        (spec.attribute_names or spec.class_names)[: spec.attribute_outputs]
    ):
        predicted = outputs.windows.logits[labelled, index] > 0
        matrix = metrics.confusion(outputs.attributes[labelled, index], predicted.astype(int), 2)
        present = {
            score: values[1].item() for score, values in metrics.class_scores(matrix).items()
        }
        scores[name] = {"accuracy": metrics.overall_scores(matrix)["accuracy"], **present}
    return scores
