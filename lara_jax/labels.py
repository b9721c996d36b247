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
    if spec.labels != "authors":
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


def target_windows(
    spec: ModelSpec, recording: Recording, stretch: Stretch, stride: int
) -> tuple[Int[np.ndarray, " windows"], UInt8[np.ndarray, "windows attributes"]]:
    """What the network and the decoders learn: `label_windows`, or the centre frame's labels.

    A majority never names an activity that is much shorter than the window; the centre does.
    """
    if spec.labels != "centre":
        return label_windows(spec, recording, stretch, stride)
    assert recording.classes is not None
    assert recording.attributes is not None
    firsts = np.arange(0, len(stretch) - spec.window + 1, stride)
    centres = stretch.source_rows()[firsts + spec.window // 2]
    return recording.classes[centres], recording.attributes[centres]


def label_windows(
    spec: ModelSpec, recording: Recording, stretch: Stretch, stride: int
) -> tuple[Int[np.ndarray, " windows"], UInt8[np.ndarray, "windows attributes"]]:
    """The class and attributes that score each window of a stretch of an aligned recording.

    A window's class is the commonest among its frames, the lowest of equals, or -1 if unlabelled
    frames outnumber it. An attribute holds if it does in most frames of that class: a majority
    over all frames would mix two activities' attributes into the vector of a third.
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
    winners, flags = votes.argmax(axis=1).astype(np.int32), recording.attributes[rows]
    if spec.labels == "authors":
        attributes = count(flags) > 0
    else:
        attributes = np.zeros((len(firsts), flags.shape[1]), bool)
        for label in np.unique(winners[winners < unlabelled]):
            own = winners == label
            holds = count(flags * (classes == label)[:, None])[own]
            attributes[own] = 2 * holds > votes[own, label, None]
    return np.where(winners == unlabelled, -1, winners), attributes.astype(np.uint8)
