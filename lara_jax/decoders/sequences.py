"""Labelled windows of several recordings, end to end."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclasses.dataclass(frozen=True)
class Sequences:
    """A negative class or step is unknown.

    Attributes:
      logits: has no columns where only the labels are needed.
      starts: true where a chain begins: at the start of a recording, and after a gap.
      people, recordings: numbers that tell them apart.
    """

    logits: Float[np.ndarray, "windows outputs"]
    classes: Int[np.ndarray, " windows"]
    steps: Int[np.ndarray, " windows"]
    starts: Bool[np.ndarray, " windows"]
    people: Int[np.ndarray, " windows"]
    recordings: Int[np.ndarray, " windows"]

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def without_logits(self) -> Self:
        return dataclasses.replace(self, logits=self.logits[:, :0])

    def select(self, kept: Bool[np.ndarray, " windows"]) -> Self:
        """The kept windows. What remains of a chain stays one chain."""
        fields = {name: values[kept] for name, values in vars(self).items()}
        chains = np.cumsum(self.starts)[kept]
        return type(self)(**fields | {"starts": np.diff(chains, prepend=-1) > 0})
