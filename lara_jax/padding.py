"""Padding to a few sizes, so that no length of input compiles a program of its own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Two minutes are 1,200 windows.
_LIVE, _SHORT, _BLOCK, _LONG = 32, 1280, 2**12, 2**14
# Models with about as many states share a program too.
STATES = 4
_ALIGNMENT = 64


def ceil_div(amount: int, size: int) -> int:
    return (amount + size - 1) // size


def padded(rows: np.ndarray, fill: float = 0) -> np.ndarray:
    """The rows, followed by `fill` up to a stream's size, a short file's, a block, or more."""
    size = next((size for size in (_LIVE, _SHORT, _BLOCK) if len(rows) <= size), _LONG)
    filler = np.full((-len(rows) % size, *rows.shape[1:]), fill, rows.dtype)
    return np.concatenate([rows, filler])


def widened(values: np.ndarray, multiples: Sequence[int], fill: float) -> np.ndarray:
    """With each axis filled up to a multiple of its number."""
    margins = [(0, -size % each) for size, each in zip(values.shape, multiples, strict=True)]
    return np.pad(values, margins, constant_values=fill)


def aligned_zeros(shape: tuple[int, int], dtype: np.typing.DTypeLike = np.float32) -> np.ndarray:
    """On a boundary at which JAX's CPU back end takes them over without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def by_blocks(kernel: Callable[..., Any], *columns: np.ndarray) -> np.ndarray:
    """Calls a kernel that treats each row alone on padded blocks of these arrays' rows."""
    length = len(columns[0])
    blocks = (
        kernel(*(padded(column[start : start + _BLOCK]) for column in columns))
        for start in range(0, length, _BLOCK)
    )
    return np.concatenate(list(blocks))[:length]
