"""A matrix product whose gradient stays on the fast path of XLA's CPU back end.

That path takes only products that contract the left operand's last axis. The gradient that JAX
derives contracts a first axis, and runs at half the speed or less.
"""

import jax

from lara_jax.shapes import Array, Float


@jax.custom_vjp
def product(
    left: Float[Array, "rows inner"], right: Float[Array, "inner columns"]
) -> Float[Array, "rows columns"]:
    """`left @ right`. The gradient copies `left`, so that should be the smaller one."""
    return left @ right


def _transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """A true copy, which XLA cannot fold into the product that follows."""
    return jax.lax.optimization_barrier(matrix.T)


def _forward(left: Array, right: Array) -> tuple[Array, tuple[Array, Array]]:
    return left @ right, (left, right)


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    left, right = operands
    return gradient @ right.T, _transposed(left) @ gradient


product.defvjp(_forward, _backward)
