"""Training. `step` and its parts take plain arrays; `fit` and `loop` are whole runs."""

import functools

from lara_jax import submodule

__getattr__ = functools.partial(submodule, __name__)
