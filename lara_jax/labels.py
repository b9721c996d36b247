"""From the labels of frames to the labels of windows."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, UInt8

from lara_jax.spec import ModelSpec
from tfds_lara.grid import Stretch
from tfds_lara.names import translate
from tfds_lara.recording import PERSON, Recording, match_columns


def align(spec: ModelSpec, recording: Recording, class_names: Sequence[str] = ()) -> Recording:
    """Numbers a labelled recording's classes and orders its attributes as the model does.

    `class_names` are the model's and then others to score. The rest count as unlabelled.
    Labels without attributes get their class's typical ones.
    """
    assert recording.classes is not None
    class_names = tuple(class_names or spec.class_names)
    classes = translate(recording.classes, recording.class_names, class_names)
    if spec.attribute_names and recording.attributes is None:
        attributes = typical_attributes(spec, classes)
    elif spec.attribute_names:
        found = recording.attribute_names
        columns = match_columns(found, spec.attribute_names, recording.name, "attribute")
        assert recording.attributes is not None
        attributes = recording.attributes[:, columns]
        if recording.origins is not None:
            attributes = _following_the_class(
                spec, classes, attributes, recording.origins != PERSON
            )
    else:
        attributes = (classes[:, None] == np.arange(len(spec.class_names))).astype(np.uint8)
    labels = {"classes": classes, "class_names": class_names, "attributes": attributes}
    recording = dataclasses.replace(recording, **labels)
    if spec.labels != "authors":
        return recording
    return dataclasses.replace(recording.part(classes >= 0), clock=None)


def _following_the_class(
    spec: ModelSpec, classes: np.ndarray, attributes: np.ndarray, by_model: np.ndarray
) -> np.ndarray:
    """A model's vector that is not one of its class's, as after a correction, becomes one."""
    rows, index = np.unique(np.column_stack([classes, attributes]), axis=0, return_inverse=True)
    known = set(map(tuple, spec.codes))
    foreign = np.array(
        [tuple(row) not in known and 0 <= row[0] < len(spec.class_names) for row in rows]
    )
    return np.where(
        (foreign[index] & by_model)[:, None], typical_attributes(spec, classes), attributes
    )


def typical_attributes(
    spec: ModelSpec, classes: np.ndarray
) -> UInt8[np.ndarray, "time attributes"]:
    return spec.codebook.typical.astype(np.uint8)[classes.clip(0, len(spec.class_names) - 1)]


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
    centres = stretch.nearest_rows()[firsts + spec.window // 2]
    return recording.classes[centres], recording.attributes[centres]


def label_windows(
    spec: ModelSpec, recording: Recording, stretch: Stretch, stride: int
) -> tuple[Int[np.ndarray, " windows"], UInt8[np.ndarray, "windows attributes"]]:
    """The class and attributes that score each window of a stretch of an aligned recording.

    A window's class is the commonest among its frames, the lowest of equals, or -1 if unlabelled
    frames outnumber it and none is an answer. An attribute holds if it does in most frames of that
    class: a majority over all frames would mix two activities' attributes into a third's vector.
    """
    assert recording.classes is not None
    assert recording.attributes is not None
    rows, unlabelled = stretch.nearest_rows(), len(recording.class_names)
    classes = recording.classes[rows]
    firsts = np.arange(0, len(rows) - spec.window + 1, stride)

    ends = np.stack([firsts, firsts + spec.window])

    def count(flags: np.ndarray, ends: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(flags) + 1, *flags.shape[1:]), np.int32)
        np.cumsum(flags, axis=0, dtype=np.int32, out=totals[1:])
        return totals[ends[1]] - totals[ends[0]]

    votes = np.column_stack([count(classes == label, ends) for label in [*range(unlabelled), -1]])
    votes[count(recording.answered()[rows], ends) > 0, -1] = 0
    winners, flags = votes.argmax(axis=1).astype(np.int32), recording.attributes[rows]
    if spec.labels == "authors":
        attributes = count(flags, ends) > 0
    else:
        attributes = np.zeros((len(firsts), flags.shape[1]), bool)
        for label in np.unique(winners[winners < unlabelled]):
            own, frames = winners == label, np.flatnonzero(classes == label)
            holds = count(flags[frames], np.searchsorted(frames, ends[:, own]))
            attributes[own] = 2 * holds > votes[own, label, None]
    return np.where(winners == unlabelled, -1, winners), attributes.astype(np.uint8)
