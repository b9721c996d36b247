"""Spreads answers over the time around them, so that a network has labels to learn from."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from lara_jax.answers.estimate import estimate_accuracy
from lara_jax.answers.lottery import drawn_answers
from lara_jax.answers.moments import Moments, nearest
from lara_jax.answers.teacher import Teacher, adviser
from lara_jax.recognizer import Recognizer
from lara_jax.threads import on_one_blas_thread
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import positions, translate
from tfds_lara.recording import MODEL, OTHER, PERSON, Recording
from tfds_lara.summary import Summary, label_facts

_MOST_MOMENTS = 100_000


class Spread(NamedTuple):
    """`estimate` is an accuracy and its interval, if the teacher labelled everything."""

    dataset: Dataset
    estimate: Sequence[float] = ()


@on_one_blas_thread
def spread(
    dataset: Dataset, class_names: Sequence[str], init: Recognizer | None, everywhere: bool
) -> Spread:
    """Adds a teacher's labels to the training split, marked as a model's.

    Unless `everywhere`, it labels only the segments with an answer, and the classes that are new.
    """
    summaries = dataset.split("train")
    init = adviser(init, summaries)
    model = init.model if init else None
    moments = Moments.of(dataset, summaries, class_names, model, _MOST_MOMENTS)
    if not init and (moments.classes < 0).all():
        raise InputError("no label lies where there is a signal")
    teacher = Teacher.fit(moments, class_names, init)
    classes, estimate = teacher.posteriors().argmax(axis=1), list[float]()
    if everywhere:
        own_data = [summary for summary in summaries if not summary.rehearsals]
        drawn = drawn_answers(moments, own_data)
        estimate = estimate_accuracy(teacher, moments.recordings < len(own_data), drawn)
    else:
        segments = np.cumsum(moments.starts | (np.diff(classes, prepend=-1) != 0))
        answered = np.isin(segments, segments[moments.answered])
        classes = np.where(answered | teacher.new[classes], classes, -1)
    # A person's `other` gives way to a new class alone.
    classes[moments.checked & ~moments.answered & ~teacher.firm & ~teacher.new[classes]] = -1
    own = {s.name: (s, moments.rows_of(number)) for number, s in enumerate(summaries)}
    frames = moments.frames

    def load(name: str) -> Recording:
        if name not in own:
            return dataset.load(name)
        summary, rows = own[name]
        return _painted(dataset.read(summary), class_names, frames[rows], classes[rows])

    def summarised(summary: Summary) -> Summary:
        return dataclasses.replace(summary, **label_facts(load(summary.name)))

    painted = tuple(summarised(s) if s.name in own else s for s in dataset.summaries)
    return Spread(dataclasses.replace(dataset, summaries=painted, load=load), estimate)


def _painted(
    recording: Recording,
    class_names: Sequence[str],
    frames: Int[np.ndarray, " moments"],
    guesses: Int[np.ndarray, " moments"],
) -> Recording:
    """Each frame takes the guess of the nearest moment, unless a person named its activity."""
    if not len(frames):
        return recording
    classes = translate(np.asarray(recording.classes), recording.class_names, class_names)
    guesses = guesses[nearest(frames, np.arange(len(classes)))]
    named = classes != positions([OTHER], class_names)[0]
    guessed = (guesses >= 0) & ~recording.answered() & ~(recording.by_person() & named)
    origins = PERSON if recording.origins is None else recording.origins
    return dataclasses.replace(
        recording,
        classes=np.where(guessed, guesses, classes).astype(np.int32),
        class_names=tuple(class_names),
        origins=np.where(guessed, MODEL, origins).astype(np.uint8),
    )
