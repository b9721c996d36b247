"""Activity recognition from motion capture and wearable sensors."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lara_jax.answers.search import Search
    from lara_jax.answers.suggest import suggest
    from lara_jax.recognizer import Recognizer
    from lara_jax.training.fit import fit

__all__ = ["Recognizer", "Search", "fit", "suggest"]

_HOMES = {
    "Recognizer": "recognizer",
    "Search": "answers.search",
    "fit": "training.fit",
    "suggest": "answers.suggest",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `lara_jax.kernels` needs only JAX and `--help` not even that.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return submodule(__name__, name)


def submodule(package: str, name: str) -> Any:
    """Imports a package's module when it is first named."""
    if not importlib.util.find_spec(f"{package}.{name}"):
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return importlib.import_module(f"{package}.{name}")
