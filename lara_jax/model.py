"""A network with its spec: stretches of unscaled frames in, logits out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import jax
import numpy as np
from flax import nnx

from lara_jax.networks import Network, weights
from lara_jax.networks.inference import HostLogits, Sliceable, infer, joined
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError


@dataclasses.dataclass(frozen=True)
class Model:
    spec: ModelSpec
    network: Network

    @classmethod
    def from_arrays(cls, spec: ModelSpec, arrays: Mapping[str, np.ndarray]) -> Self:
        graph, shapes = nnx.split(nnx.eval_shape(lambda: spec.build(nnx.Rngs(0))))
        try:
            return cls(spec, nnx.merge(graph, jax.device_put(weights.filled(shapes, arrays))))
        except ValueError as error:
            raise InputError(str(error)) from None

    def arrays(self) -> dict[str, np.ndarray]:
        return jax.device_get(weights.by_name(nnx.state(self.network)))

    def logits(
        self, stretches: Sequence[Sliceable], chunk_sizes: Sequence[int] | None = None
    ) -> HostLogits:
        """Those of the windows of one stretch after another."""
        parts = [infer(self.network, one, self.spec.scaled, chunk_sizes) for one in stretches]
        return joined(self.network, parts)
