"""Runs a network over a stretch whose frames are still arriving."""

from typing import Any

import jax
import numpy as np

from lara_jax.networks import TCNN, Network, cpu
from lara_jax.networks.base import Logits
from lara_jax.networks.inference import HostLogits, infer, joined
from lara_jax.shapes import Array, Float


class Live:
    """Keeps the frames that the next windows depend on, so it serves any network."""

    def __init__(self, network: Network, channels: int) -> None:
        self._network, self._frames = network, np.empty((0, channels), np.float32)
        self._done = 0

    def advance(self, frames: Float[np.ndarray, "time channels"], last: bool) -> HostLogits:
        """The windows whose context these scaled frames complete; all that are left if `last`."""
        encoder = self._network.encoder
        (before, after), frames = encoder.context, np.concatenate([self._frames, frames])
        ready = max(encoder.count_windows(len(frames)) - after * (not last), self._done)
        sizes, wanted = (encoder.live_size,), range(self._done, ready)
        logits = infer(self._network, frames, chunk_sizes=sizes, wanted=wanted)
        forgotten = min(max(ready - before, 0), len(frames) // encoder.stride)
        self._frames, self._done = frames[forgotten * encoder.stride :], ready - forgotten
        return logits


class _LiveTCNN(Live):
    """Convolves each frame once, and not again for every window that holds it."""

    def __init__(self, network: Network, channels: int) -> None:
        tcnn = network.encoder
        assert isinstance(tcnn, TCNN)
        self._network, self._state = network, cpu.tcnn.initial_state(tcnn)
        # Leading zeros make every window end with a stride.
        self._frames = np.zeros((-tcnn.window % tcnn.stride, channels), np.float32)
        self._missing = tcnn.window + len(self._frames)

    def advance(self, frames: Float[np.ndarray, "time channels"], last: bool) -> HostLogits:
        stride, frames = self._network.encoder.stride, np.concatenate([self._frames, frames])
        whole, parts = len(frames) - len(frames) % stride, []
        self._frames = frames[whole:]
        for block in frames[:whole].reshape(-1, stride, frames.shape[1]):
            self._state, logits = _advance(self._network, self._state, block)
            self._missing -= stride
            if self._missing <= 0:
                parts.append(jax.device_get(logits))
        return joined(self._network, parts)


def start_live(network: Network, channels: int) -> Live:
    return (_LiveTCNN if type(network.encoder) is TCNN else Live)(network, channels)


@jax.jit
def _advance(network: Any, state: Any, frames: Array) -> tuple[Any, Logits]:
    with jax.default_matmul_precision("highest"):
        state, features = cpu.tcnn.advance(network.encoder, state, frames)
        return state, network.heads(features)
