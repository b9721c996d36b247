"""Runs a network over stretches of any length, in chunks of a few fixed sizes."""

import concurrent.futures
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from lara_jax.networks import Encoder, Network, cpu
from lara_jax.networks.base import Logits
from lara_jax.padding import aligned_zeros, ceil_div
from lara_jax.shapes import Array, Float

HostLogits = dict[str, np.ndarray]
"""Each head's `[windows, outputs]`."""

# One chunk is prepared while the other is computed. On a CPU, two chunks side by side also keep
# the cores busier than one that they share.
_WORKERS = concurrent.futures.ThreadPoolExecutor(2)
_IN_CACHE = 1024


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
    stretches: Sequence[Sliceable],
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray,
    chunk_sizes: Sequence[int] | None = None,
    wanted: range | None = None,
) -> HostLogits:
    """The logits of each stretch's windows, or of those `wanted`, in full float32."""
    encoder = network.encoder

    def compute(chunk: _Chunk) -> HostLogits:
        length = encoder.span(chunk.size)
        values = [piece.stretch[piece.frames] for piece in chunk.pieces.values()]
        frames = aligned_zeros((length, values[0].shape[1]), scale(values[0][:1]).dtype)
        numbers, kept = np.full(length, -1, np.int32), np.zeros(chunk.size, bool)
        for (first, piece), own in zip(chunk.pieces.items(), values, strict=True):
            rows = slice(first * encoder.stride, first * encoder.stride + len(own))
            numbers[rows], kept[first:][piece.kept] = first, True
            for block in (slice(at, at + _IN_CACHE) for at in range(0, len(own), _IN_CACHE)):
                frames[rows][block] = scale(own[block])
        logits = _apply(network, frames, numbers)
        return {name: np.asarray(head)[0, kept] for name, head in logits.items()}

    sizes = chunk_sizes or encoder.chunk_sizes
    chunks = _packed(encoder, (p for one in stretches for p in _cut(encoder, one, wanted, sizes)))
    return joined(network, list((_WORKERS.map if len(chunks) > 1 else map)(compute, chunks)))


def joined(network: Network, parts: Sequence[HostLogits]) -> HostLogits:
    """The windows of all parts, if there are any, one after another."""
    return {
        name: np.concatenate([np.empty((0, size), np.float32), *(part[name] for part in parts)])
        for name, size in network.heads.sizes
    }


class _Piece(NamedTuple):
    """Some frames, those of their windows that have all their context, and a size that holds it."""

    stretch: Sliceable
    frames: slice
    kept: slice
    size: int


class _Chunk(NamedTuple):
    """So many windows that are computed at once, and the piece that starts at some of them."""

    size: int
    pieces: dict[int, _Piece]


def _cut(
    encoder: Encoder, stretch: Sliceable, wanted: range | None, sizes: Sequence[int]
) -> Iterator[_Piece]:
    windows = encoder.count_windows(len(stretch))
    wanted = range(windows) if wanted is None else wanted
    (before, after), done = encoder.context, wanted.start
    margins, end = before + after + encoder.grain - 1, min(wanted.stop + after, windows)
    while done < wanted.stop:
        first = max(done - before, 0) // encoder.grain * encoder.grain
        size = margins + next((n for n in sizes if 4 * (end - first - margins) > 3 * n), sizes[-1])
        stop = wanted.stop if first + size >= end else first + size - after
        frames = slice(first * encoder.stride, encoder.span(min(first + size, windows)))
        yield _Piece(stretch, frames, slice(done - first, stop - first), size)
        done = stop


def _packed(encoder: Encoder, pieces: Iterable[_Piece]) -> list[_Chunk]:
    """A short piece goes where the one before it would be padded."""
    chunks, first = list[_Chunk](), 0
    for piece in pieces:
        length = piece.frames.stop - piece.frames.start
        if not chunks or first + encoder.count_windows(length) > chunks[-1].size:
            chunks.append(_Chunk(piece.size, {}))
            first = 0
        chunks[-1].pieces[first] = piece
        first += ceil_div(length, encoder.stride * encoder.grain) * encoder.grain
    if len(chunks) == 1 and first <= encoder.short_size < chunks[0].size:
        return [chunks[0]._replace(size=encoder.short_size)]
    return chunks


@jax.jit
def _apply(network: Network, frames: Array, stretches: Array) -> Logits:
    with jax.default_matmul_precision("highest"):
        return forward_on()(network, frames[None], stretches[None])
