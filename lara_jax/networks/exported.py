"""A user's own encoder as data: StableHLO for the shapes that inference calls it with.

Loading it runs no Python from the file, and refuses any call out of the computation.
"""

import functools
import re
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lara_jax.networks.base import Encoder
from lara_jax.networks.weights import by_name, filled
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray

_PLATFORMS = ("cpu", "cuda", "tpu")
_HARMLESS_CALLS = {"Sharding", "shape_assertion", "mhlo.erf", "mhlo.tan", "mhlo.topk"}


class Exported(Encoder):
    def __init__(self, arrays: Mapping[str, np.ndarray], window: int, stride: int) -> None:
        super().__init__(window=window, stride=stride)
        try:
            self.width, before, after, self.live_size, *sizes = arrays["exported/sizes"].tolist()
            self.context, self.chunk_sizes = (before, after), tuple(sizes)
            self.grain = int(arrays.get("exported/grain", 1))
            self.programs = tuple(
                arrays[f"exported/{size}"].tobytes() for size in (self.live_size, *sizes)
            )
        except KeyError as error:
            raise ValueError(f"the stored network lacks {error}") from None
        names = [
            name.removeprefix("encoder/module/") for name in arrays if name.startswith("encoder/")
        ]
        self.module = nnx.Dict(
            {name: nnx.Param(arrays[f"encoder/module/{name}"]) for name in names}
        )
        for program in self.programs:
            _loaded(program)

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows width"]:
        programs = {p.in_avals[0].shape: p for p in map(_loaded, self.programs)}
        if frames.shape not in programs or stretches is None:
            shapes = " or ".join(map(str, programs))
            raise ValueError(f"a stored module takes {shapes} and stretches; use Recognizer.logits")
        return programs[frames.shape].call(frames, stretches, by_name(nnx.state(self.module)))


def exported_arrays(encoder: Encoder, channels: int) -> dict[str, np.ndarray]:
    """What `Exported` needs beside the weights."""
    sizes = (encoder.live_size, *encoder.chunk_sizes)
    graph, state = nnx.split(encoder)
    weights = {
        name.removeprefix("module/"): np.asarray(leaf) for name, leaf in by_name(state).items()
    }

    def encode(frames: Array, stretches: Array, weights: Mapping[str, Array]) -> Array:
        own = filled(state, {f"module/{name}": leaf for name, leaf in weights.items()})
        with jax.default_matmul_precision("highest"):
            return nnx.merge(graph, own)(frames, stretches)

    def program(windows: int) -> bytes:
        shape = (1, encoder.span(sum(encoder.context) + encoder.grain - 1 + windows))
        inputs = (
            jax.ShapeDtypeStruct((*shape, channels), jnp.float32),
            jax.ShapeDtypeStruct(shape, jnp.int32),
        )
        return bytes(
            jax.export.export(jax.jit(encode), platforms=_PLATFORMS)(*inputs, weights).serialize()
        )

    programs = encoder.programs if isinstance(encoder, Exported) else map(program, sizes)
    arrays = {
        f"exported/{n}": np.frombuffer(p, np.uint8) for n, p in zip(sizes, programs, strict=True)
    }
    arrays["exported/grain"] = np.array(encoder.grain)
    return arrays | {"exported/sizes": np.array([encoder.width, *encoder.context, *sizes])}


@functools.lru_cache(16)
def _loaded(program: bytes) -> jax.export.Exported:
    try:
        exported = jax.export.deserialize(bytearray(program))
        calls = set(re.findall(r'custom_call\s*@"?([^"(\s]+)', exported.mlir_module()))
    except Exception as error:  # Which one depends on where the damage is.
        raise ValueError(f"the stored network is damaged ({str(error)[:80]})") from None
    if outside := sorted(calls - _HARMLESS_CALLS):
        raise ValueError(f"the network calls code outside its computation ({outside[0]})")
    return exported
