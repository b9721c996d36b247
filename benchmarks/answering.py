"""A simulated person, who answers each question from the true labels."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from tfds_lara import Recording
from tfds_lara.formats.answers import Answer, add_answers
from tfds_lara.recording import OTHER


class Person:
    """Knows these recordings' labels. Where they have none, the answer is `other`."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self.truth = {one.name: one for one in recordings}
        self.answers: dict[tuple[str, int], str] = {}

    def answer(self, questions: Iterable[tuple[str, int]]) -> None:
        for name, frame in questions:
            assert (name, frame) not in self.answers, "asked twice"
            one = self.truth[name]
            self.answers[name, frame] = (*one.class_names, OTHER)[np.asarray(one.classes)[frame]]

    def recordings(self) -> list[Recording]:
        """With the answers, and no other label or step."""
        given: dict[str, list[Answer]] = {name: [] for name in self.truth}
        for (name, frame), activity in self.answers.items():
            given[name].append(Answer(frame, activity, ""))
        return [add_answers(bare(one), given[name]) for name, one in self.truth.items()]

    def moments(self, places: Sequence[int]) -> list[tuple[str, int]]:
        """From positions in all recordings end to end."""
        names, ends = list(self.truth), np.cumsum([len(one.frames) for one in self.truth.values()])
        owners, starts = np.searchsorted(ends, places, "right"), [0, *ends]
        return [(names[n], int(at - starts[n])) for n, at in zip(owners, places, strict=True)]

    def evenly_spread(self, count: int, seed: int) -> list[tuple[str, int]]:
        """The next ones of the golden-ratio sequence, which is evenly spread at every length."""
        numbers = len(self.answers) + np.arange(count)
        shares = (np.random.default_rng(seed).random() + numbers * (5**0.5 - 1) / 2) % 1
        total = sum(len(one.frames) for one in self.truth.values())
        return self.moments((shares * total).astype(int))


def bare(recording: Recording) -> Recording:
    names: dict = dict.fromkeys(("class_names", "attribute_names", "step_names"), ())
    return dataclasses.replace(recording, classes=None, attributes=None, steps=None, **names)
