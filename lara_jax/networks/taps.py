"""Looking along time without looking into another stretch."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from lara_jax.shapes import Array, Float, Int


def three_taps(gap: int, centred: bool) -> tuple[int, ...]:
    """Offsets around a window or, if not centred, up to it."""
    return tuple(gap * (tap - 2 + centred) for tap in range(3))


def taps(
    values: Float[Array, "batch windows width"],
    places: Int[Array, "batch windows"],
    offsets: Sequence[int],
) -> list[Float[Array, "batch windows width"]]:
    """The values at each offset; zeros where that is another place. Places count from 1."""
    return [
        jnp.where((shifted(places, by) == places)[..., None], shifted(values, by), 0)
        for by in offsets
    ]


def shifted(values: Array, by: int, fill: int = 0) -> Array:
    """`values[:, t + by]` at `t`, or `fill` past the ends."""
    margins = [(-by, by, 0) if axis == 1 else (0, 0, 0) for axis in range(values.ndim)]
    return jax.lax.pad(values, jnp.array(fill, values.dtype), margins)
