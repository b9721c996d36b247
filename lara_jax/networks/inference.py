"""Runs a network over a stretch of any length, in chunks of a few fixed sizes."""

import concurrent.futures
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from lara_jax.networks.base import Network
from lara_jax.shapes import Array, Float

# One chunk is prepared while the other is computed. On a CPU, two chunks side by side also keep
# the cores busier than one that they share.
_WORKERS = concurrent.futures.ThreadPoolExecutor(2)


@runtime_checkable
class Frames(Protocol):
    """Anything that is sliced like a `[time, channels]` array."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Float[np.ndarray, "rows channels"]: ...


def infer(
    network: Network,
    frames: Frames,
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray,
    chunk_sizes: Sequence[int] | None = None,
) -> Float[np.ndarray, "windows outputs"]:
    """The logits of every window of frames that hold at least one, in full float32."""
    before, after = network.context

    def compute(chunk: tuple[int, int, int]) -> np.ndarray:
        first, size, count = chunk
        start = (first - before) * network.stride
        length = network.span(before + size + after)
        values = scale(frames[max(start, 0) : start + length])
        margins = (max(-start, 0), length - len(values) - max(-start, 0))
        segments = np.pad(np.zeros(len(values), np.int32), margins, constant_values=-1)
        padded = np.pad(values, (margins, (0, 0))) if any(margins) else values
        return np.asarray(_apply(network, padded, segments))[before : before + count]

    chunks = _chunks(network.count_windows(len(frames)), chunk_sizes or network.chunk_sizes)
    return np.concatenate(list(_WORKERS.map(compute, chunks)))


def even_chunk_size(network: Network, windows: int) -> int:
    """One size that covers so many windows with little waste."""
    return -(-windows // -(-windows // network.chunk_sizes[0]))


def _chunks(windows: int, sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each chunk's first window, its size, and how many of its windows are real."""
    first = 0
    while (left := windows - first) > 0:
        size = next((size for size in sizes if 2 * left > size), sizes[-1])
        yield first, size, min(size, left)
        first += size


@jax.jit
def _apply(network: Network, frames: Array, segments: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return network(frames[None], segments[None])[0]


@jax.jit
def advance(
    network: Network, state: Any, frames: Array, present: Array
) -> tuple[Any, Float[Array, " outputs"]]:
    """`Network.advance`, compiled once for all streams of a network."""
    with jax.default_matmul_precision("highest"):
        return network.advance(state, frames, present)
