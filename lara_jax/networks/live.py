"""Runs a network over a stretch whose frames are still arriving."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lara_jax.networks import TCN, TCNN, Network, cpu
from lara_jax.networks.base import Logits
from lara_jax.networks.cpu import live_tcn
from lara_jax.networks.inference import HostLogits, infer, joined
from lara_jax.shapes import Array, Float

_Advance = Callable[..., tuple[Any, Any]]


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
        logits = infer(self._network, [frames], chunk_sizes=sizes, wanted=wanted)
        forgotten = min(max(ready - before, 0), len(frames) // encoder.stride)
        forgotten -= forgotten % encoder.grain
        self._frames, self._done = frames[forgotten * encoder.stride :], ready - forgotten
        return logits


class _LiveTCN(Live):
    """Runs each block once for a window, and not again over its whole context."""

    def __init__(self, network: Network, channels: int) -> None:
        tcn = network.encoder
        assert isinstance(tcn, TCN)
        self._network, self._state = network, live_tcn.initial_state(tcn)
        self._step, self._missing = _stepper(live_tcn.advance, network), tcn.context[1]
        # From the frame before the next window, which a long stride may not have reached.
        self._frames, self._skip = np.empty((0, channels), np.float32), -1

    def advance(self, frames: Float[np.ndarray, "time channels"], last: bool) -> HostLogits:
        tcn, frames, parts = self._network.encoder, np.concatenate([self._frames, frames]), []
        if self._skip < 0 and len(frames):
            frames, self._skip = np.concatenate([frames[:1], frames]), 0
        starts = range(max(self._skip, 0), len(frames) - tcn.window, tcn.stride)
        windows = [(frames[start : start + tcn.window + 1], True) for start in starts]
        nothing = np.zeros((tcn.window + 1, frames.shape[1]), np.float32)
        for window, present in windows + [(nothing, False)] * tcn.context[1] * last:
            self._state, logits = self._step(self._state, window, present)
            self._missing -= 1
            if self._missing < 0:
                parts.append(logits)
        passed = self._skip + len(starts) * tcn.stride
        if len(frames):
            self._frames, self._skip = frames[passed:], max(passed - len(frames), 0)
        return joined(self._network, jax.tree.map(np.asarray, parts))


class _LiveTCNN(Live):
    """Convolves each frame once, and not again for every window that holds it."""

    def __init__(self, network: Network, channels: int) -> None:
        tcnn = network.encoder
        assert isinstance(tcnn, TCNN)
        self._network, self._state = network, cpu.tcnn.initial_state(tcnn)
        self._step = _stepper(cpu.tcnn.advance, network)
        # Leading zeros make every window end with a stride.
        self._frames = np.zeros((-tcnn.window % tcnn.stride, channels), np.float32)
        self._missing = tcnn.window + len(self._frames)

    def advance(self, frames: Float[np.ndarray, "time channels"], last: bool) -> HostLogits:
        stride, frames = self._network.encoder.stride, np.concatenate([self._frames, frames])
        whole, parts = len(frames) - len(frames) % stride, []
        self._frames = frames[whole:]
        for block in frames[:whole].reshape(-1, stride, frames.shape[1]):
            self._state, logits = self._step(self._state, block)
            self._missing -= stride
            if self._missing <= 0:
                parts.append(logits)
        return joined(self._network, jax.tree.map(np.asarray, parts))


def start_live(network: Network, channels: int) -> Live:
    encoder = network.encoder
    if type(encoder) is TCN and not (encoder.slow or (encoder.cues and encoder.centred)):
        return _LiveTCN(network, channels)
    return (_LiveTCNN if type(encoder) is TCNN else Live)(network, channels)


def _stepper(advance: _Advance, network: Network) -> _Advance:
    """Flattens the network once: that takes longer than a window does."""
    weights, structure = jax.tree.flatten(network)
    return functools.partial(_compiled(advance, structure), weights)


@functools.lru_cache
def _compiled(advance: _Advance, structure: Any) -> _Advance:
    def step(weights: list[Array], *arguments: Any) -> tuple[Any, Logits]:
        network = jax.tree.unflatten(structure, weights)
        with jax.default_matmul_precision("highest"):
            state, features = advance(network.encoder, *arguments)
            return state, network.heads(features.reshape(1, -1))

    return jax.jit(step)
