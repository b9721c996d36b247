"""Which attribute vectors belong to which class."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclasses.dataclass(frozen=True, eq=False)
class Codebook:
    """Pairs of a class and a vector of zeros and ones.

    Attributes:
      trained: false for a class that the network saw no frame of, and knows by attributes alone.
      other: whether the last class is the time between the others.
      head_starts: what GDAP adds to each class's log odds.
    """

    classes: Int[np.ndarray, " codes"]
    vectors: Int[np.ndarray, "codes attributes"]
    trained: Bool[np.ndarray, " classes"]
    other: bool = False
    head_starts: Float[np.ndarray, " classes"] | float = 0.0

    @property
    def arguments(self) -> tuple[np.ndarray, np.ndarray, int]:
        """As the kernels take it."""
        return self.vectors, self.classes, len(self.trained)

    @functools.cached_property
    def log_shares(self) -> Float[np.ndarray, " codes"]:
        """A vector that belongs to several classes shares its mass equally among them."""
        _, index, counts = np.unique(self.vectors, axis=0, return_inverse=True, return_counts=True)
        return -np.log(counts[index], dtype=np.float32)

    @functools.cached_property
    def typical(self) -> Int[np.ndarray, "classes attributes"]:
        """Each class's vector that is nearest to the mean of its vectors; zeros if it has none."""
        typical = np.zeros((len(self.trained), self.vectors.shape[1]), np.int32)
        for label in np.unique(self.classes):
            own = self.vectors[self.classes == label]
            typical[label] = own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
        return typical
