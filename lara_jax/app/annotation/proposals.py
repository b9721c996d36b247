"""What a model makes of one recording."""

import dataclasses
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
    confidences: Sequence[float]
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
        confidences, posteriors = [s.confidence for s in named], prediction.posteriors.astype("e")
        return cls(labels, confidences, spec.class_names, posteriors, prediction.centres)

    def likeliest(self, start: int, end: int, count: int = 3) -> list[tuple[str, float]]:
        """The classes of these frames, with their mean probabilities."""
        first, stop = np.searchsorted(self.centres, [start, end])
        first = min(first, len(self.centres) - 1)
        means = self.posteriors[first : max(stop, first + 1)].mean(axis=0, dtype=float)
        return [(self.class_names[at], means[at]) for at in np.argsort(-means)[:count]]

    def doubts(self, frames: int) -> list[int]:
        """For equal parts of the recording, the percent that the likeliest class lacks."""
        count = min(len(self.centres), _MOST_DOUBTS)
        firsts = np.searchsorted(self.centres, np.arange(count) * frames / count)
        least = np.minimum.reduceat(self.posteriors.max(1), firsts.clip(max=len(self.centres) - 1))
        return np.rint(100 * (1 - least)).astype(int).tolist()
