"""What a model makes of one recording."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from lara_jax.app.annotation.labels import Label
from lara_jax.segments import Prediction
from lara_jax.spec import ModelSpec
from tfds_lara.formats.annotations import BY_MODEL

_MOST_DOUBTS = 60_000


@dataclasses.dataclass(frozen=True)
class Proposals:
    labels: Sequence[Label]
    class_names: Sequence[str]
    posteriors: Float[np.ndarray, "windows classes"]
    centres: Float[np.ndarray, " windows"]

    @classmethod
    def of(cls, prediction: Prediction, spec: ModelSpec) -> Self:
        named, described = [s for s in prediction if s.activity], bool(spec.attribute_names)
        labels = [
            Label(*s[:2], s.name, frozenset(s.attributes) if described else None, BY_MODEL)
            for s in named
        ]
        return cls(labels, spec.class_names, prediction.posteriors.astype("e"), prediction.centres)

    def likeliest(self, start: int, end: int, count: int = 3) -> list[tuple[str, float]]:
        """The classes of these frames, with their mean probabilities."""
        means = self.posteriors[self._windows(start, end)].mean(axis=0, dtype=float)
        return [(self.class_names[at], means[at]) for at in np.argsort(-means)[:count]]

    def least_certain(self, label: Label, frames: int) -> tuple[int, int, float]:
        """The start, end and mean probability of its most doubtful part of so many frames."""
        own, length = self._windows(label.start, label.end), label.end - label.start
        chances = self.posteriors[own, self.class_names.index(label.name)].astype(float)
        count = min(math.ceil(len(chances) * frames / length), len(chances))
        means = np.convolve(chances, np.full(count, 1 / count), "valid")
        start = label.start + int(means.argmin()) * length // len(chances)
        return start, min(start + frames, label.end), float(means.min())

    def doubts(self, frames: int) -> list[int]:
        """For equal parts of the recording, the percent that the likeliest class lacks."""
        count = min(len(self.centres), _MOST_DOUBTS)
        firsts = np.searchsorted(self.centres, np.arange(count) * frames / count)
        least = np.minimum.reduceat(self.posteriors.max(1), firsts.clip(max=len(self.centres) - 1))
        return np.rint(100 * (1 - least)).astype(int).tolist()

    def _windows(self, start: int, end: int) -> slice:
        """At least one."""
        first, stop = np.searchsorted(self.centres, [start, end])
        first = min(first, len(self.centres) - 1)
        return slice(first, max(stop, first + 1))
