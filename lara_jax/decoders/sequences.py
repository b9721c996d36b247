"""Labelled windows of several recordings, end to end."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Bool, Int

from lara_jax.decoders.emissions import Logits


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sequences:
    """A negative class or step is unknown.

    Attributes:
      logits: empty where only the labels are needed.
      starts: true where a chain begins: at the start of a recording, and after a gap.
      people, recordings: numbers that tell them apart.
    """

    logits: Logits
    classes: Int[np.ndarray, " windows"]
    steps: Int[np.ndarray, " windows"]
    starts: Bool[np.ndarray, " windows"]
    people: Int[np.ndarray, " windows"]
    recordings: Int[np.ndarray, " windows"]

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def without_logits(self) -> Self:
        return dataclasses.replace(self, logits={})

    def select(self, kept: Bool[np.ndarray, " windows"]) -> Self:
        """The kept windows. What remains of a chain stays one chain."""
        starts = np.diff(np.cumsum(self.starts)[kept], prepend=-1) > 0
        return dataclasses.replace(jax.tree.map(lambda array: array[kept], self), starts=starts)
