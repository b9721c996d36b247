"""jaxtyping's annotations for the array-only packages, which must import without it.

A program that has imported jaxtyping first, as the tests do, gets the real ones.
"""

import sys
from typing import TYPE_CHECKING, Any

from jax import Array

if TYPE_CHECKING or "jaxtyping" in sys.modules:
    from jaxtyping import Bool, Float, Int, PRNGKeyArray, Shaped, UInt8
else:
    from typing import Annotated

    Bool = Float = Int = Shaped = UInt8 = Annotated
    PRNGKeyArray = Array

Size = Any
"""An `int` or, under `jax.export`, a symbolic dimension."""

__all__ = ["Array", "Bool", "Float", "Int", "PRNGKeyArray", "Shaped", "Size", "UInt8"]
