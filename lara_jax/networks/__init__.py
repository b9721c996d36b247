"""Networks behind one interface: frames in, logits for each window out."""

from lara_jax.networks.base import Network
from lara_jax.networks.tcn import TCN
from lara_jax.networks.tcnn import TCNN

NETWORKS: dict[str, type[Network]] = {"tcnn": TCNN, "tcn": TCN}

__all__ = ["NETWORKS", "TCN", "TCNN", "Network"]
