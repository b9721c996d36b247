"""Keeps compiled programs from one command to the next."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax

MOST_BYTES = 2**30

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has set it up."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    cache = cache_home() / "lara-jax"
    jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    prune(cache, MOST_BYTES)
    show = warnings.showwarning

    def mend(message: Warning | str, *arguments: Any) -> None:
        """JAX compiles again, but never replaces an entry that a kill has cut off."""
        if not (entry := _UNREADABLE.match(str(message))):
            return show(message, *arguments)
        for path in cache.glob(f"{entry[1]}-*"):
            path.unlink(missing_ok=True)

    warnings.filterwarnings("always", _UNREADABLE.pattern)
    warnings.showwarning = mend  # type: ignore[assignment]


def prune(cache: Path, most_bytes: int) -> None:
    """Deletes the files that were used longest ago."""
    with contextlib.suppress(OSError):  # There is no cache yet, or another command prunes it too.
        entries, total = [(path.stat(), path) for path in cache.iterdir()], 0
        for stat, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
            if (total := total + stat.st_size) > most_bytes:
                path.unlink()
