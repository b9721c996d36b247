"""Faster paths for XLA's CPU back end, over the same weights as the plain networks."""

from collections.abc import Callable

from lara_jax.networks import TCN, TCNN, Network
from lara_jax.networks.base import Logits
from lara_jax.networks.cpu import tcn, tcnn
from lara_jax.shapes import Array, PRNGKeyArray

# By exact type: a subclass may compute something else.
_PATHS: dict[type, Callable[..., Array]] = {TCN: tcn.encode, TCNN: tcnn.encode}


def forward(
    network: Network, frames: Array, stretches: Array, key: PRNGKeyArray | None = None
) -> Logits:
    """Equals `network(frames, stretches, key)`."""
    kind = type(network.encoder)
    return network.heads(_PATHS.get(kind, kind.__call__)(network.encoder, frames, stretches, key))
