"""Quadratic discriminant analysis: a Gaussian for each class, a prior for each process step."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.shapes import Array, Float, Int

_WINDOWS_AT_ONCE = 4096
_FEW_FEATURES = 24


class Gaussians(NamedTuple):
    """`log p(x | c) = log_scales[c] - |whitening[c] @ (x - means[c])|^2 / 2`.

    `whitening` is lower triangular.
    """

    means: Float[Array, "classes features"]
    whitening: Float[Array, "classes features features"]
    log_scales: Float[Array, " classes"]


class QDA(NamedTuple):
    """`log_priors` has a row for each step, and a last row for an unknown step."""

    gaussians: Gaussians
    log_priors: Float[Array, "rows classes"]


@functools.partial(jax.jit, static_argnames="num_classes")
def gaussian_fit(
    features: Float[Array, "windows features"],
    labels: Int[Array, " windows"],
    num_classes: int,
    shrinkage: float | Float[Array, ""] = 0.0,
    ridge: float | Float[Array, ""] = 1e-4,
) -> Gaussians:
    """Fits a Gaussian to each class. Windows labelled -1 are left out.

    Args:
      shrinkage: every class's covariance is averaged with this many windows' worth of the pooled
        covariance. A class without windows gets the mean and covariance of all the data.
      ridge: is added to the diagonal, which keeps degenerate classes finite.
    """
    features = numerics.as_float(features)
    member = jax.nn.one_hot(labels, num_classes, dtype=features.dtype).T
    features = jnp.where(member.any(0)[:, None], features, 0)
    member = jnp.where(member.any(1, keepdims=True), member, member.sum(0))
    counts = jnp.maximum(member.sum(1), 1)
    means = numerics.matmul(member, features) / counts[:, None]

    def scatter(row: tuple[Array, Array]) -> Array:
        centred = (features - row[1][None]) * row[0][:, None]
        return numerics.matmul(centred.T, centred)

    scatters = jax.lax.map(scatter, (member, means))
    present = (labels[None] == jnp.arange(num_classes)[:, None]).any(1).astype(features.dtype)
    pooled = numerics.einsum("c,cij->ij", present, scatters) / jnp.maximum(
        (present * counts).sum(), 1
    )
    covariances = (scatters + shrinkage * pooled[None]) / (counts + shrinkage)[:, None, None]

    # Rounding makes a singular covariance slightly indefinite, in proportion to its size.
    size = features.shape[1]
    rounding = 4 * jnp.finfo(features.dtype).eps * jnp.trace(covariances, axis1=1, axis2=2)
    identity = jnp.broadcast_to(jnp.eye(size, dtype=features.dtype), covariances.shape)
    ridges = jnp.maximum(jnp.maximum(rounding, ridge), 1e-20)
    factors = jnp.linalg.cholesky(covariances + ridges[:, None, None] * identity)
    log_roots = jnp.log(jnp.diagonal(factors, axis1=1, axis2=2)).sum(1)
    whitening = jax.scipy.linalg.solve_triangular(factors, identity, lower=True)
    return Gaussians(means, whitening, -log_roots - size * math.log(2 * math.pi) / 2)


@jax.jit
def gaussian_log_likelihoods(
    gaussians: Gaussians, features: Float[Array, "*batch features"]
) -> Float[Array, "*batch classes"]:
    """`log p(x | c)` for every class: QDA's evidence, and a Gaussian HMM's."""
    means, whitening, log_scales = gaussians
    centre = means.mean(0, keepdims=True)
    offsets = numerics.einsum("cij,cj->ci", whitening, means - centre)

    rows = jnp.clip(numerics.as_float(features), -1e12, 1e12).reshape(-1, means.shape[1]) - centre

    # Windows run along the last axis, so that the arithmetic is on whole vectors.
    def by_product(rows: Array) -> Array:
        white = numerics.einsum("cij,nj->cin", whitening, rows)
        return jnp.square(white - offsets[..., None]).sum(1).T

    def written_out(columns: list[Array], gaussian: tuple[Array, Array]) -> Array:
        """One fused loop for a class, which skips the zeros and stores nothing between."""
        matrix, offset = gaussian
        white = (
            sum((matrix[i, j] * columns[j] for j in range(i + 1)), -offset[i])
            for i in range(len(columns))
        )
        return functools.reduce(jnp.add, map(jnp.square, white))

    if rows.shape[1] <= _FEW_FEATURES:
        squares = jax.lax.map(functools.partial(written_out, list(rows.T)), (whitening, offsets)).T
    else:
        squares = numerics.map_rows(by_product, rows, _WINDOWS_AT_ONCE)
    return (log_scales[None] - squares / 2).reshape(*features.shape[:-1], len(means))


@functools.partial(jax.jit, static_argnames=("num_classes", "num_steps"))
def qda_fit(
    features: Float[Array, "windows features"],
    labels: Int[Array, " windows"],
    num_classes: int,
    steps: Int[Array, " windows"] | None = None,
    num_steps: int = 0,
    shrinkage: float | Float[Array, ""] = 0.0,
    ridge: float | Float[Array, ""] = 1e-4,
    smoothing: float | Float[Array, ""] = 1e-3,
) -> QDA:
    """Fits shared Gaussians (see `gaussian_fit`) and the classes' frequencies in each step.

    `smoothing` is added to every count. A step without windows gets the step-free prior.
    """
    gaussians = gaussian_fit(features, labels, num_classes, shrinkage, ridge)
    member = jax.nn.one_hot(labels, num_classes, dtype=gaussians.means.dtype)
    steps = jnp.full_like(labels, -1) if steps is None else steps
    by_step, overall = jax.ops.segment_sum(member, steps, num_steps), member.sum(0, keepdims=True)
    counts = jnp.concatenate([jnp.where(by_step.any(1, keepdims=True), by_step, overall), overall])
    return QDA(gaussians, numerics.log_frequencies(counts + smoothing))


@jax.jit
def qda_log_probs(
    model: QDA, features: Float[Array, "*batch features"], steps: Int[Array, "*batch"] | None = None
) -> Float[Array, "*batch classes"]:
    """`log p(c | x, step)`. A step out of range, such as -1, takes the step-free prior.

    >>> model = qda_fit(jnp.array([[0.0], [1.0], [4.0], [5.0]]), jnp.array([0, 0, 1, 1]), 2)
    >>> qda_log_probs(model, jnp.array([[1.0], [3.0]])).argmax(-1)
    Array([0, 1], dtype=int32)
    """
    free = len(model.log_priors) - 1
    rows = free if steps is None else jnp.where((steps >= 0) & (steps < free), steps, free)
    evidence = numerics.floored(gaussian_log_likelihoods(model.gaussians, features))
    log_priors = jnp.broadcast_to(numerics.floored(model.log_priors)[rows], evidence.shape)
    return numerics.unfloored(jax.nn.log_softmax(evidence + log_priors))
