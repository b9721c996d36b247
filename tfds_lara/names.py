"""When two spellings are the same name."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@functools.lru_cache(2**14)
def column_key(name: str) -> str:
    """Columns match whatever their case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", value_key(name))


@functools.lru_cache(2**16)
def value_key(name: str) -> str:
    """Classes, steps, people and files match whatever their case and stray spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def vocabulary(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names in alphabetical order, each in its first spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(value_key(name), unicodedata.normalize("NFC", name))
    return tuple(spellings[key] for key in sorted(spellings) if key)


def positions(names: Iterable[str], known: Sequence[str]) -> Int[np.ndarray, " names"]:
    """Where each name stands in `known`, or -1."""
    index = {value_key(name): position for position, name in enumerate(known)}
    return np.array([index.get(value_key(name), -1) for name in names], np.int32)


def translate(
    indices: Int[np.ndarray, " n"], names: Sequence[str], known: Sequence[str], unknown: int = -1
) -> Int[np.ndarray, " n"]:
    """Turns indices into `names` into indices into `known`. An index of -1 stays."""
    found = positions(names, known)
    return np.array([*np.where(found < 0, unknown, found), -1], np.int32)[indices]


def escape(text: str) -> str:
    """Keeps a spreadsheet from running `text` as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    """Undoes `escape`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def listing(names: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short if there are many."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> list[str]:
    """Rows of cells as lines of text, in columns that are flush left unless marked `right`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if flag else str.ljust for flag in right or [False] * len(widths)]
    return [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
