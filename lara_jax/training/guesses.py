"""Tops up the classes that have few labels with the network's surest guesses in unchecked time.

A class that was labelled for one person only is otherwise learnt together with that person's style.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int

from lara_jax.decoders.emissions import NetworkView, normalised
from lara_jax.labels import align, typical_attributes
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from lara_jax.windows import place_windows
from tfds_lara.dataset import Dataset
from tfds_lara.names import value_key
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary

_LEAST_UNCHECKED, _SURE = 0.2, 0.5
_SPAN = 21

Classes = Int[np.ndarray, " time"]


def guess(model: Model, dataset: Dataset, summaries: Sequence[Summary]) -> Mapping[str, Classes]:
    """Each recording's guessed classes, or -1. No activity gets beyond the mean of the labels."""
    labelled = sum(sum(summary.class_frames.values()) for summary in summaries)
    if labelled > (1 - _LEAST_UNCHECKED) * sum(summary.frames for summary in summaries):
        return {}
    frames = Counter[object]()
    for summary in summaries:
        frames.update({value_key(name): n for name, n in summary.class_frames.items()})
    counts, views = np.array([frames[value_key(name)] for name in model.spec.class_names]), []
    for summary in summaries:
        recording = align(model.spec, dataset.read(summary))
        classes, chances = _view(model, recording, counts)
        unchecked = np.asarray(recording.classes) < 0
        views.append((np.where(unchecked & (chances > _SURE), classes, -1), chances))

    classes, chances = map(np.concatenate, zip(*views, strict=True))
    rooms = (counts.mean() - counts).astype(int).clip(0) * (counts > 0)
    for label, room in enumerate(rooms[: len(rooms) - model.spec.other]):
        own = np.flatnonzero(classes == label)
        classes[own[np.argsort(-chances[own], kind="stable")[room:]]] = -1
    parts = np.split(classes, np.cumsum([summary.frames for summary in summaries])[:-1])
    return {summary.name: part for summary, part in zip(summaries, parts, strict=True)}


def with_guesses(spec: ModelSpec, aligned: Recording, guessed: Classes) -> Recording:
    assert aligned.classes is not None
    assert aligned.attributes is not None
    typical = typical_attributes(spec, guessed)
    attributes = np.where(guessed[:, None] >= 0, typical, aligned.attributes)
    classes = np.maximum(aligned.classes, guessed)
    return dataclasses.replace(aligned, classes=classes, attributes=attributes)


def _view(
    model: Model, recording: Recording, counts: Int[np.ndarray, " classes"]
) -> tuple[Classes, Float[np.ndarray, " time"]]:
    """Each frame's likeliest class, and its mean probability over the windows around.

    The activities are taken as equally common: what was labelled says little about what was not.
    That must not take time from `other`, or a rare class would spread into the pauses around it.
    """
    from scipy.ndimage import uniform_filter1d  # Slow to import, and rarely needed.

    length = len(recording.frames)
    if not len(windows := place_windows(model.spec, recording)):
        return np.full(length, -1, np.int32), np.zeros(length, np.float32)
    logits = model.logits(windows.grid.stretches)
    log_probs = NetworkView(model.spec.codebook).log_probs(logits, np.empty(0, int))
    balanced = normalised(log_probs - np.log(np.where(counts > 0, counts, counts.max())))
    plain, chances = uniform_filter1d(np.exp([log_probs, balanced]), _SPAN, axis=1)
    if model.spec.other:
        chances = np.where(plain[:, -1:] > _SURE, plain, chances)
    own = np.searchsorted(windows.borders().middles, np.arange(length))
    return chances.argmax(axis=1).astype(np.int32)[own], chances.max(axis=1)[own] * windows.covered
