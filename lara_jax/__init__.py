"""Activity recognition from motion capture and wearable sensors."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lara_jax.recognizer import Recognizer

__all__ = ["Recognizer"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `lara_jax.kernels` needs only JAX and `--help` not even that.
    if name == "Recognizer":
        from lara_jax.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module 'lara_jax' has no attribute '{name}'")
