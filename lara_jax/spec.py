"""Everything about a model but its weights."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float

from lara_jax.networks import NETWORKS, Network
from tfds_lara.errors import InputError


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Plain values, stored as JSON.

    The outputs are `attribute_outputs` attribute logits, then `class_outputs` class logits.

    Attributes:
      settings: the network's keyword arguments, other than channels and outputs.
      attribute_names: empty if each class is its own attribute.
      codebook: rows of a class's index, then an attribute vector.
      offset, scale: a frame enters the network as `(frame - offset) / scale`.
      clip: whether scaled values outside 0 to 1 are replaced, as the LARa authors' networks expect.
      labels: how frames' labels become a window's: `majority`, `centre` or `authors`.
    """

    network: str
    settings: dict[str, Any]
    channels: Sequence[str]
    rate_hz: float | None
    class_names: Sequence[str]
    attribute_names: Sequence[str]
    attribute_outputs: int
    class_outputs: int
    codebook: Sequence[Sequence[int]]
    offset: Sequence[float]
    scale: Sequence[float]
    clip: bool = False
    labels: str = "majority"

    @property
    def window(self) -> int:
        return int(self.settings["window"])

    @property
    def stride(self) -> int:
        return int(self.settings["stride"])

    @property
    def outputs(self) -> int:
        return self.attribute_outputs + self.class_outputs

    @functools.cached_property
    def codes(self) -> np.ndarray:
        return np.array(self.codebook, np.int32)

    @functools.cached_property
    def log_shares(self) -> Float[np.ndarray, " codes"]:
        """A vector that belongs to several classes shares its mass equally among them."""
        _, vectors, counts = np.unique(
            self.codes[:, 1:], axis=0, return_inverse=True, return_counts=True
        )
        return -np.log(counts[vectors], dtype=np.float32)

    def scaled(
        self, frames: Float[np.ndarray, "time channels"]
    ) -> Float[np.ndarray, "time channels"]:
        values = frames - np.array(self.offset, np.float32)
        values /= np.array(self.scale, np.float32)
        return np.where(values > 1, np.float32(0.99), values.clip(0)) if self.clip else values

    def build(self, rngs: nnx.Rngs, extra_outputs: int = 0) -> Network:
        """A network with new, random weights."""
        sizes = {"channels": len(self.channels), "outputs": self.outputs + extra_outputs}
        try:
            return NETWORKS[self.network](**sizes, **self.settings, rngs=rngs)
        except ValueError as error:
            raise InputError(str(error)) from None
