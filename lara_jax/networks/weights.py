"""Trees of arrays as flat dictionaries, by names such as `encoder/blocks/0/projection/kernel`."""

from collections.abc import Mapping
from typing import Any

import jax


def by_name(tree: Any) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def filled[Tree](shapes: Tree, arrays: Mapping[str, Any]) -> Tree:
    """The tree of `shapes`, with the arrays of the same names as its leaves."""

    def fetch(path: jax.tree_util.KeyPath, wanted: Any) -> Any:
        name = _name(path)
        if name not in arrays or arrays[name].shape != wanted.shape:
            raise ValueError(f"the stored weights do not fit the network at '{name}'")
        return arrays[name]

    return jax.tree.map_with_path(fetch, shapes)


def _name(path: jax.tree_util.KeyPath) -> str:
    """Free of how Flax wraps its arrays."""
    return jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/value")
