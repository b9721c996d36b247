"""Everything about a model but its weights."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float

from lara_jax.decoders.codebook import Codebook
from lara_jax.networks import ENCODERS, Network
from lara_jax.networks.own import Own
from tfds_lara.errors import InputError
from tfds_lara.stand_ins import Spares


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Plain values, stored as JSON.

    Attributes:
      network: a name in `ENCODERS`, or `own`.
      settings: the encoder's keyword arguments, other than the channels.
      heads: how many outputs each head has: `attributes`, `classes` or both, in this order.
      attribute_names: empty if each class is its own attribute.
      codes: rows of a class's index, then an attribute vector.
      offset, scale: a frame enters the network as `(frame - offset) / scale`.
      clip: if given, scaled values above 1 become this and those below 0 become 0.
      bound: if given, scaled values stay within this of 0.
      labels: how frames' labels become a window's: `majority`, `centre` or `authors`.
      untrained: the classes that had no training frames.
      head_starts: what is added to the log odds of some of those, by their names.
      other: whether the last class is `other`, learnt from the time between labels.
      sensors: groups of channels. It was trained to do without any one, which then is `offset`.
    """

    network: str
    settings: Mapping[str, Any]
    heads: Mapping[str, int]
    channels: Sequence[str]
    rate_hz: float | None
    class_names: Sequence[str]
    attribute_names: Sequence[str]
    codes: Sequence[Sequence[int]]
    offset: Sequence[float]
    scale: Sequence[float]
    clip: float | None = None
    labels: str = "majority"
    untrained: Sequence[str] = ()
    bound: float | None = None
    sensors: Sequence[Sequence[int]] = ()
    other: bool = False
    head_starts: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def window(self) -> int:
        return int(self.settings["window"])

    @property
    def stride(self) -> int:
        return int(self.settings["stride"])

    @property
    def spares(self) -> Spares | None:
        return Spares(self.sensors, self.offset) if self.sensors else None

    @functools.cached_property
    def codebook(self) -> Codebook:
        codes = np.array(self.codes, np.int32)
        trained = np.array([name not in self.untrained for name in self.class_names])
        head_starts = np.array([self.head_starts.get(name, 0) for name in self.class_names], "f")
        return Codebook(codes[:, 0], codes[:, 1:], trained, self.other, head_starts)

    def scaled(
        self, frames: Float[np.ndarray, "*time channels"]
    ) -> Float[np.ndarray, "*time channels"]:
        values = frames - np.array(self.offset, np.float32)
        values /= np.array(self.scale, np.float32)
        values = values.clip(-self.bound, self.bound) if self.bound else values
        xp = values.__array_namespace__()  # It is also traced, for export.
        return xp.where(values > 1, np.float32(self.clip), values.clip(0)) if self.clip else values

    def build(
        self,
        rngs: nnx.Rngs,
        own: Callable[..., Any] | None = None,
        more_heads: Mapping[str, int] | None = None,
    ) -> Network:
        """A network with new, random weights. `own` makes the module of a user's own network."""
        make = functools.partial(Own, own) if own else ENCODERS[self.network]
        try:
            encoder = make(channels=len(self.channels), **self.settings, rngs=rngs)
        except ValueError as error:
            raise InputError(str(error)) from None
        return Network(encoder, {**self.heads, **(more_heads or {})}, rngs)
