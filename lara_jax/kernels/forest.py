"""A random forest as arrays, and its prediction."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lara_jax.kernels import numerics
from lara_jax.kernels.numerics import take
from lara_jax.shapes import Array, Float, Int

_WINDOWS_IN_CACHE, _PATHS_AT_ONCE = 8192, 2**27


class Forest(NamedTuple):
    """The nodes of all trees in one list.

    A window moves from a node to `left`, or to `left + 1` if its feature is above the threshold.
    A leaf is its own `left`, with an infinite threshold.
    """

    roots: Int[Array, " trees"]
    depths: Int[Array, " trees"]
    features: Int[Array, " nodes"]
    thresholds: Float[Array, " nodes"]
    left: Int[Array, " nodes"]
    probabilities: Float[Array, "nodes classes"]


def forest_from_sklearn(estimator: Any, num_classes: int) -> Forest:
    """Converts a `RandomForestClassifier` that was fitted on labels from 0 to `num_classes - 1`."""
    roots, parts = [0], []
    for tree in (member.tree_ for member in estimator.estimators_):
        inner = tree.children_left >= 0
        # The root, then each pair of siblings side by side.
        siblings = np.stack([tree.children_left[inner], tree.children_right[inner]], axis=1)
        order = np.concatenate([[0], siblings.ravel()])
        place = np.argsort(order) + roots[-1]
        # Rounding down keeps every comparison of a float32 feature as it was in float64.
        rounded = tree.threshold.astype(np.float32)
        rounded = np.where(rounded > tree.threshold, np.nextafter(rounded, -np.inf), rounded)
        votes = np.zeros((len(order), num_classes), np.float32)
        votes[:, estimator.classes_] = tree.value[:, 0] / tree.value[:, 0].sum(1, keepdims=True)
        nodes = (
            np.where(inner, tree.feature, 0).astype(np.int32),
            np.where(inner, rounded, np.inf),
            np.where(inner, place[tree.children_left], place).astype(np.int32),
            votes * ~inner[:, None],
        )
        parts.append([array[order] for array in nodes])
        roots.append(roots[-1] + len(order))
    depths = [member.tree_.max_depth for member in estimator.estimators_]
    arrays = (
        np.array(roots[:-1], np.int32),
        np.array(depths, np.int32),
        *map(np.concatenate, zip(*parts, strict=True)),
    )
    return Forest(*jax.device_put(arrays))


@jax.jit
def forest_log_probs(
    forest: Forest, features: Float[Array, "*batch features"]
) -> Float[Array, "*batch classes"]:
    """The logarithm of the trees' mean class frequencies, as scikit-learn's `predict_log_proba`."""

    def by(vote: Callable[[Forest, Array], Array], most: int) -> Callable[[Array], Array]:
        return lambda rows: numerics.map_rows(functools.partial(vote, forest), rows, most)

    votes = jax.lax.platform_dependent(
        jnp.asarray(features, jnp.float32),
        cpu=by(_tree_by_tree, _WINDOWS_IN_CACHE),
        default=by(_all_trees, max(_PATHS_AT_ONCE // len(forest.roots), 1)),
    )
    return jnp.log(votes / len(forest.roots))


def _all_trees(forest: Forest, rows: Array) -> Array:
    leaves = _leaves(forest, rows, forest.roots, forest.depths.max())
    return take(forest.probabilities, leaves).sum(0)


def _tree_by_tree(forest: Forest, rows: Array) -> Array:
    """Equals `_all_trees`. One tree stays in a CPU's cache, and a shallow one ends early."""

    def add(total: Array, tree: tuple[Array, Array]) -> tuple[Array, None]:
        return total + take(forest.probabilities, _leaves(forest, rows, *tree)), None

    nothing = jnp.zeros((len(rows), forest.probabilities.shape[1]), forest.probabilities.dtype)
    return jax.lax.scan(add, nothing, (forest.roots, forest.depths))[0]


def _leaves(
    forest: Forest, rows: Array, roots: Int[Array, "*trees"], depth: Array
) -> Int[Array, "*trees rows"]:
    values, shape = rows.ravel(), (*roots.shape, len(rows))
    offsets = jax.lax.broadcasted_iota(jnp.int32, shape, roots.ndim) * rows.shape[1]

    def descend(_: Array, nodes: Array) -> Array:
        own = take(values, offsets + take(forest.features, nodes))
        return take(forest.left, nodes) + (own > take(forest.thresholds, nodes)).astype(jnp.int32)

    return jax.lax.fori_loop(0, depth, descend, jnp.broadcast_to(roots[..., None], shape))
