"""Makes an encoder of a module of the user's own."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from lara_jax.networks.base import Encoder
from lara_jax.shapes import Array, Float, Int, PRNGKeyArray


class Own(Encoder):
    """Wraps an `Encoder`, or a module from `[batch, window, channels]` to `[batch, features]`.

    Args:
      make: is called with those of `channels`, `window`, `stride` and `rngs` that it takes.
    """

    def __init__(
        self, make: Callable[..., Any], *, channels: int, window: int, stride: int, rngs: nnx.Rngs
    ) -> None:
        super().__init__(window=window, stride=stride)
        offered = {"channels": channels, "window": window, "stride": stride, "rngs": rngs}
        taken = inspect.signature(make.__init__ if isinstance(make, type) else make).parameters  # type: ignore[misc]
        try:
            module = make(**{name: value for name, value in offered.items() if name in taken})
            # Keys come with each call; as plain numbers, their places can be stored and averaged.
            keys = nnx.state(module, nnx.RngKey)
            self.module = nnx.clone(module)
            nnx.update(
                self.module, jax.tree.map(lambda key: jnp.zeros(key.shape, jnp.uint32), keys)
            )
            if isinstance(module, Encoder):
                self.context, self.chunk_sizes = module.context, module.chunk_sizes
                self.live_size, self.grain = module.live_size, module.grain
            frames = jnp.zeros((1, self.span(7), channels), jnp.float32)
            self.width = nnx.eval_shape(lambda own: own(frames), nnx.clone(self)).shape[-1]
        except Exception as error:  # It is the user's code that failed.
            shapes = f"[batch, {window}, {channels}] to [batch, features]"
            raise ValueError(
                f"config.network must make a module from {shapes}: {error!r}"
            ) from None

    def __call__(
        self,
        frames: Float[Array, "batch time channels"],
        stretches: Int[Array, "batch time"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch windows width"]:
        graph, (places, rest) = nnx.graphdef(self.module), nnx.state(self.module, nnx.RngKey, ...)
        leaves, structure = jax.tree.flatten(places)
        root = jax.random.key(0) if key is None else key
        keys = [
            jax.random.split(jax.random.fold_in(root, n), x.shape) for n, x in enumerate(leaves)
        ]
        module = nnx.merge(graph, jax.tree.unflatten(structure, keys), rest, copy=True)
        frames = self.cast(frames)
        (module.eval if key is None else module.train)()
        if isinstance(module, Encoder):
            features = module(frames, stretches, key)
        else:
            windows = self.windows(frames)
            features = module(batch := jax.lax.collapse(windows, 0, 2))
            if features.ndim != 2 or features.shape[0] != batch.shape[0]:
                raise ValueError(f"it makes {features.shape} of {batch.shape}")
            features = features.reshape(*windows.shape[:2], -1)
        if key is not None:  # Running statistics carry over to the next step.
            nnx.update(self.module, nnx.state(module, nnx.Not(nnx.Any(nnx.Param, nnx.RngState))))
        return features
