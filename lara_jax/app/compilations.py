"""Keeps compiled programs from one command to the next."""

import os
from pathlib import Path

import jax


def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has set it up."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(home / "lara-jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
