"""From the labels of frames to the labels of windows."""

import dataclasses

import numpy as np
from jaxtyping import Int, UInt8

from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError
from tfds_lara.grid import Stretch
from tfds_lara.names import listing, positions, translate
from tfds_lara.recording import Recording, match_columns


def align(spec: ModelSpec, recording: Recording) -> Recording:
    """Numbers a labelled recording's classes and orders its attributes as the model does."""
    assert recording.classes is not None
    used = [recording.class_names[index] for index in np.unique(recording.classes) if index >= 0]
    if unknown := [
        name for name, at in zip(used, positions(used, spec.class_names), strict=True) if at < 0
    ]:
        raise InputError(f"{recording.name} has classes that the model lacks: {listing(unknown)}")
    classes = translate(recording.classes, recording.class_names, spec.class_names)
    if spec.attribute_names:
        found = recording.attribute_names
        columns = match_columns(found, spec.attribute_names, recording.name, "attribute")
        assert recording.attributes is not None
        attributes = recording.attributes[:, columns]
    else:
        attributes = (classes[:, None] == np.arange(len(spec.class_names))).astype(np.uint8)
    recording = dataclasses.replace(recording, classes=classes, attributes=attributes)
    if spec.labels == "majority":
        return recording
    kept = classes >= 0
    return dataclasses.replace(
        recording,
        frames=recording.frames[:][kept],
        classes=classes[kept],
        attributes=attributes[kept],
        steps=None if recording.steps is None else recording.steps[kept],
        clock=None,
    )


def label_windows(
    spec: ModelSpec, recording: Recording, stretch: Stretch, stride: int
) -> tuple[Int[np.ndarray, " windows"], UInt8[np.ndarray, "windows attributes"]]:
    """The class and attributes of each window of a stretch of an aligned recording.

    A window's class is the commonest among its frames, the lowest of equals, or -1 if unlabelled
    frames outnumber it. An attribute holds if it does in most of the labelled frames.
    """
    assert recording.classes is not None
    assert recording.attributes is not None
    rows, unlabelled = stretch.source_rows(), len(spec.class_names)
    classes = recording.classes[rows]
    firsts = np.arange(0, len(rows) - spec.window + 1, stride)

    def count(flags: np.ndarray) -> np.ndarray:
        totals = np.pad(np.cumsum(flags, axis=0, dtype=np.int32), ((1, 0), (0, 0)))
        return totals[firsts + spec.window] - totals[firsts]

    votes = count(classes[:, None] == np.array([*range(unlabelled), -1]))
    holds = count(recording.attributes[rows] * (classes >= 0)[:, None])
    labelled = spec.window - votes[:, unlabelled:]
    attributes = holds > 0 if spec.labels == "authors" else 2 * holds > labelled
    winners = votes.argmax(axis=1).astype(np.int32)
    return np.where(winners == unlabelled, -1, winners), attributes.astype(np.uint8)
