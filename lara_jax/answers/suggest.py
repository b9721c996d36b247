"""What to label next."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from lara_jax.answers.lottery import draws
from lara_jax.answers.moments import Moments, nearest
from lara_jax.answers.questions import MOST_QUESTIONS, choose
from lara_jax.answers.teacher import Teacher, adviser
from lara_jax.memory import with_memory
from lara_jax.recognizer import Recognizer
from lara_jax.threads import on_one_blas_thread
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import vocabulary
from tfds_lara.recording import Recording
from tfds_lara.splits import for_training, not_tested
from tfds_lara.summary import Summary, labelled_classes

_MOST_MOMENTS, _MANY_ANSWERS = 24_000, 300


class Question(NamedTuple):
    recording: str
    frame: int


@on_one_blas_thread
def suggest(
    recordings: Recording | Iterable[Recording] | Dataset,
    count: int,
    recognizer: Recognizer | None = None,
    *,
    asked: Iterable[tuple[str, int]] = (),
    seed: int = 0,
) -> list[Question]:
    """The moments that are most worth labelling, the best first; fewer if no more are left.

    Args:
      recognizer: a model, whose knowledge need not be asked for again.
      asked: questions that got no answer, and are not to come again.
    """
    if not 1 <= count <= MOST_QUESTIONS:
        raise InputError(f"the count is {count}; it must be from 1 to {MOST_QUESTIONS}")
    dataset = recordings if isinstance(recordings, Dataset) else Dataset.of(recordings, "train")
    own = _teaching(dataset, recognizer.run.split_seed if recognizer else 0)
    dataset = dataset.moved(dict.fromkeys(own, "train"))
    taught = with_memory(dataset, recognizer.memory) if recognizer else dataset
    summaries = [s for s in taught.summaries if s.name in own or s.rehearsals]
    names = labelled_classes(summaries)
    recognizer = adviser(recognizer, summaries)
    classes = vocabulary([*names, *(recognizer.class_names if recognizer else ())])
    model = recognizer.model if recognizer else None
    moments = Moments.of(taught, summaries, classes, model, _MOST_MOMENTS)

    known, numbers = moments.checked.copy(), {s.name: n for n, s in enumerate(summaries)}
    for name, frame in asked:
        if len(frames := moments.frames[rows := moments.rows_of(numbers.get(name, -1))]):
            known[rows][nearest(frames, np.array(frame))] = True
    can_teach = recognizer or len(np.unique(moments.classes[moments.classes >= 0])) > 1
    teacher = Teacher.fit(moments, classes, recognizer) if can_teach else None
    drawn = _drawn(moments, summaries[: len(own)], known, count)
    known[list(drawn)] = True
    rng = np.random.default_rng([seed, known.sum()])
    chosen = choose(moments, teacher, moments.recordings < len(own), known, count - len(drawn), rng)
    frames = {at: int(moments.frames[at]) for at in chosen.tolist()} | drawn
    # Mixed, so that a person who stops early has answered both kinds.
    ranks = np.concatenate([np.linspace(0, 1, len(kind), False) for kind in (chosen, drawn)])
    questions = [Question(summaries[moments.recordings[at]].name, frames[at]) for at in frames]
    return [questions[at] for at in np.argsort(ranks, kind="stable")]


def _drawn(
    moments: Moments, summaries: Sequence[Summary], known: Bool[np.ndarray, " moments"], count: int
) -> dict[int, int]:
    """The lottery's next frames by their moments: half of the questions, and later fewer."""
    one_in = 10 if moments.answered.sum() >= _MANY_ANSWERS else 5 if moments.checked.any() else 2
    frames, places = draws(moments, summaries)
    left = dict[int, int]()
    for place, frame in zip(places[~known[places]], frames[~known[places]], strict=True):
        left.setdefault(int(place), int(frame))
    return dict(itertools.islice(left.items(), count // one_in))


def _teaching(dataset: Dataset, split_seed: int) -> set[str]:
    """The recordings in which an answer would teach."""
    if not (names := {summary.name for summary in not_tested(dataset)}):
        raise InputError("all recordings are in the test split, where an answer teaches nothing")
    with contextlib.suppress(InputError):  # More labels may be just what training lacks.
        names -= {summary.name for summary in for_training(dataset, split_seed).split("test")}
    return names
