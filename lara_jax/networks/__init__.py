"""Networks as the papers draw them: an encoder with named heads. `cpu` has faster paths."""

from collections.abc import Callable

from lara_jax.networks.base import Encoder, Network
from lara_jax.networks.tcn import TCN
from lara_jax.networks.tcnn import TCNN

ENCODERS: dict[str, Callable[..., Encoder]] = {"tcnn": TCNN, "tcnn_imu": TCNN, "tcn": TCN}

__all__ = ["ENCODERS", "TCN", "TCNN", "Encoder", "Network"]
