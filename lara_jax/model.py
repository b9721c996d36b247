"""A network with its spec: stretches of unscaled frames in, logits out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import jax
import numpy as np
from flax import nnx

from lara_jax.networks import Network, weights
from lara_jax.networks.exported import Exported, exported_arrays
from lara_jax.networks.inference import HostLogits, Sliceable, infer
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError

_HELD_OUT = "held_out/"


@dataclasses.dataclass(frozen=True)
class Model:
    """Attributes:
    held_out: after a final fit, the model as it was before that saw the validation recordings.
    """

    spec: ModelSpec
    network: Network
    held_out: Model | None = None

    @property
    def before_final_fit(self) -> Model:
        """The model whose outputs for the validation recordings are those for unseen ones."""
        return self.held_out or self

    @classmethod
    def from_arrays(cls, spec: ModelSpec, arrays: Mapping[str, np.ndarray]) -> Self:
        def build() -> Network:
            if spec.network != "own":
                return spec.build(nnx.Rngs(0))
            return Network(Exported(arrays, spec.window, spec.stride), spec.heads, nnx.Rngs(0))

        earlier = {
            n.removeprefix(_HELD_OUT): a for n, a in arrays.items() if n.startswith(_HELD_OUT)
        }
        try:
            graph, shapes = nnx.split(nnx.eval_shape(build))
            network = nnx.merge(graph, jax.device_put(weights.filled(shapes, arrays)))
        except ValueError as error:
            raise InputError(str(error)) from None
        return cls(spec, network, cls.from_arrays(spec, earlier) if earlier else None)

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights and, for a network of the user's own, its exported computation."""
        arrays = jax.device_get(weights.by_name(nnx.state(self.network)))
        if self.spec.network == "own":
            arrays |= exported_arrays(self.network.encoder, len(self.spec.channels))
        if self.held_out:
            arrays |= {_HELD_OUT + name: array for name, array in self.held_out.arrays().items()}
        return arrays

    def logits(
        self, stretches: Sequence[Sliceable], chunk_sizes: Sequence[int] | None = None
    ) -> HostLogits:
        """Those of the windows of one stretch after another."""
        return infer(self.network, stretches, self.spec.scaled, chunk_sizes)
