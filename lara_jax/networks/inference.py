"""Runs a network over a stretch of any length, in chunks of a few fixed sizes."""

import concurrent.futures
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from lara_jax.networks import Encoder, Network, cpu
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
    windows = encoder.count_windows(len(frames))

    def compute(chunk: _Chunk) -> HostLogits:
        start, length = chunk.first * encoder.stride, encoder.span(chunk.size)
        values = scale(frames[start : min(start + length, encoder.span(windows))])
        stretches = np.where(np.arange(length) < len(values), np.int32(0), np.int32(-1))
        if len(values) < length:
            values = np.pad(values, ((0, length - len(values)), (0, 0)))
        logits = _apply(network, values, stretches)
        return {name: np.asarray(head)[0, chunk.kept] for name, head in logits.items()}

    wanted = range(windows) if wanted is None else wanted
    chunks = list(_chunks(encoder, windows, wanted, chunk_sizes or encoder.chunk_sizes))
    return joined(network, list((_WORKERS.map if len(chunks) > 1 else map)(compute, chunks)))


def joined(network: Network, parts: Sequence[HostLogits]) -> HostLogits:
    """The windows of all parts, if there are any, one after another."""
    return {
        name: np.concatenate([np.empty((0, size), np.float32), *(part[name] for part in parts)])
        for name, size in network.heads.sizes
    }


class _Chunk(NamedTuple):
    """The first window to compute, how many, and those of them that have all their context."""

    first: int
    size: int
    kept: slice


def _chunks(
    encoder: Encoder, windows: int, wanted: range, sizes: Sequence[int]
) -> Iterator[_Chunk]:
    (before, after), done = encoder.context, wanted.start
    margins, end = before + after + encoder.grain - 1, min(wanted.stop + after, windows)
    while done < wanted.stop:
        first = max(done - before, 0) // encoder.grain * encoder.grain
        size = margins + next((n for n in sizes if 2 * (end - first - margins) > n), sizes[-1])
        stop = wanted.stop if first + size >= end else first + size - after
        yield _Chunk(first, size, slice(done - first, stop - first))
        done = stop


@jax.jit
def _apply(network: Network, frames: Array, stretches: Array) -> Logits:
    with jax.default_matmul_precision("highest"):
        return forward_on()(network, frames[None], stretches[None])
