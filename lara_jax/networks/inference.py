"""Runs a network over a stretch of any length, in chunks of a few fixed sizes."""

import concurrent.futures
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, runtime_checkable

import jax
import numpy as np

from lara_jax.networks import Network, cpu
from lara_jax.networks.base import Logits
from lara_jax.shapes import Array, Float

HostLogits = dict[str, np.ndarray]
"""Each head's `[windows, outputs]`."""

# One chunk is prepared while the other is computed. On a CPU, two chunks side by side also keep
# the cores busier than one that they share.
_WORKERS = concurrent.futures.ThreadPoolExecutor(2)


@runtime_checkable
class Sliceable(Protocol):
    """Anything that is sliced like a `[time, channels]` array, also by two threads at once."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Float[np.ndarray, "rows channels"]: ...


def forward_on(platform: str | None = None) -> Callable[..., Logits]:
    """The quickest way to call a network on a platform, by default JAX's own."""
    return cpu.forward if (platform or jax.default_backend()) == "cpu" else Network.__call__


def infer(
    network: Network,
    frames: Sliceable,
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray,
    chunk_sizes: Sequence[int] | None = None,
    wanted: range | None = None,
) -> HostLogits:
    """The logits of every window of the frames, or of those `wanted`, in full float32."""
    encoder = network.encoder
    (before, after), windows = encoder.context, encoder.count_windows(len(frames))

    def compute(chunk: tuple[int, int, int]) -> HostLogits:
        first, size, count = chunk
        start, length = (first - before) * encoder.stride, encoder.span(before + size + after)
        values = scale(frames[max(start, 0) : min(start + length, encoder.span(windows))])
        margins = (max(-start, 0), length - len(values) - max(-start, 0))
        stretches = np.zeros(len(values), np.int32)
        if any(margins):
            values = np.pad(values, (margins, (0, 0)))
            stretches = np.pad(stretches, margins, constant_values=-1)
        logits = _apply(network, values, stretches)
        return {name: np.asarray(head)[0, before : before + count] for name, head in logits.items()}

    chunks = _chunks(
        range(windows) if wanted is None else wanted, chunk_sizes or encoder.chunk_sizes
    )
    parts = list(chunks)
    return joined(network, list((_WORKERS.map if len(parts) > 1 else map)(compute, parts)))


def joined(network: Network, parts: Sequence[HostLogits]) -> HostLogits:
    """The windows of all parts, if there are any, one after another."""
    return {
        name: np.concatenate([np.empty((0, size), np.float32), *(part[name] for part in parts)])
        for name, size in network.heads.sizes
    }


def _chunks(windows: range, sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each chunk's first window, its size, and how many of its windows are real."""
    first = windows.start
    while (left := windows.stop - first) > 0:
        size = next((size for size in sizes if 2 * left > size), sizes[-1])
        yield first, size, min(size, left)
        first += size


@jax.jit
def _apply(network: Network, frames: Array, stretches: Array) -> Logits:
    with jax.default_matmul_precision("highest"):
        return forward_on()(network, frames[None], stretches[None])
