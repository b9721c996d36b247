"""Every decoder as one thing: scores for states in each window, perhaps chained over time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels
from lara_jax.decoders.process import Process
from lara_jax.decoders.reports import StepReports, step_probabilities
from lara_jax.decoders.sources import NEVER, SOURCES, Parameters, log_softmax
from lara_jax.decoders.table import Recipe
from tfds_lara.errors import InputError

Evidence = Mapping[str, np.ndarray]
"""For each source, `log p(class | window) - log p(class)`; NaN for a class that it never saw."""

_SHORTEST, _LONGEST_STEP = 2**12, 2**14
_filter, _smoother = (jax.jit(jax.vmap(f)) for f in (kernels.hmm_filter, kernels.hmm_smoother))


class Weights(NamedTuple):
    """Exponents on a decoder's own source, the network's probabilities, the prior and the steps.

    Below 1 they temper evidence that overlapping windows would otherwise count many times.
    """

    own: float = 1.0
    network: float = 0.0
    prior: float = 0.0
    steps: float = 1.0


class Lattice(NamedTuple):
    """`log_transitions[index[t]]` leads into window `t`; the last matrix starts a new chain."""

    scores: Float[np.ndarray, "windows states"]
    log_transitions: Float[np.ndarray, "matrices states states"] | None = None
    index: Int[np.ndarray, " windows"] | None = None  # type: ignore[assignment]


def as_evidence(log_probs: np.ndarray, fitted: Parameters, process: Process) -> np.ndarray:
    log_prior = np.asarray(fitted.get("log_prior", np.log(process.prior)), np.float32)
    return log_probs - np.where(log_prior > NEVER, log_prior, np.nan)


def build(
    recipe: Recipe,
    weights: Weights,
    process: Process,
    evidence: Evidence,
    starts: Bool[np.ndarray, " windows"],
    reports: StepReports | None,
) -> Lattice:
    reports = reports if recipe.steps and reports and (reports.index >= 0).any() else None
    log_prior = np.log(process.prior, dtype=np.float32)
    own, network = _own_evidence(recipe, process, evidence, reports), evidence["network"]
    own = np.where(np.isnan(own), NEVER if recipe.paper else network, own)
    scores = weights.own * own + weights.network * network + weights.prior * log_prior

    if recipe.chain == "pairs":
        scores = scores[:, process.pairs[:, 1]]
        if reports:
            # Work outside the process fits a report as badly as a wrong step does.
            table = np.hstack([reports.likelihoods, reports.likelihoods.min(axis=1, keepdims=True)])
            scores = scores + weights.steps * _lookup(table[:, process.pairs[:, 0]], reports)
        return _chain(scores, process.pair_transitions[None], 0, process.pair_prior, starts)

    if reports:
        beliefs = reports.likelihoods * process.step_prior
        shift = (
            beliefs / beliefs.sum(axis=1, keepdims=True) @ process.class_given_step / process.prior
        )
        scores = scores + weights.steps * _lookup(shift, reports)
    if recipe.chain is None:
        return Lattice(scores + log_prior)
    if not recipe.steps:
        return _chain(scores, process.transitions[-1:], 0, process.prior, starts)
    free, error = len(process.step_prior), reports.error if reports else 0.0
    matrices = (1 - error) * process.transitions + error * process.transitions[-1]
    likeliest = (
        np.append((reports.likelihoods * process.step_prior).argmax(1), free)[reports.index]
        if reports
        else free
    )
    return _chain(scores, matrices, likeliest, process.prior, starts)


def solve(
    lattices: Sequence[Lattice], causal: bool = False
) -> Float[np.ndarray, "lattices windows states"]:
    """Each state's log probability, for lattices of one shape. `causal` sees no later window."""
    scores = np.stack([lattice.scores for lattice in lattices], dtype=np.float32)
    if lattices[0].log_transitions is None:
        return log_softmax(scores)
    matrices = np.array([lattice.log_transitions for lattice in lattices], np.float32)
    index = np.array([lattice.index for lattice in lattices], np.int32)
    # A few lengths serve all recordings. The padding is a chain of its own and changes nothing.
    windows = scores.shape[1]
    step = _SHORTEST if windows <= _SHORTEST else _LONGEST_STEP
    padding = ((0, 0), (0, -windows % step))
    scores = np.pad(scores, (*padding, (0, 0)))
    index = np.pad(index, padding, constant_values=matrices.shape[1] - 1)
    arguments = (matrices[:, -1, 0], matrices, scores, index)
    log_probs, log_likelihoods = (_filter if causal else _smoother)(*arguments)
    if np.isneginf(log_likelihoods).any():
        failed = int(np.isneginf(log_likelihoods).argmax())
        window = _first_impossible(*(argument[failed] for argument in arguments))
        raise InputError(f"no state can explain window {window}: it contradicts those before it")
    return np.asarray(log_probs)[:, :windows]


def marginal(
    log_probs: Float[np.ndarray, "*windows states"], groups: Int[np.ndarray, " states"], count: int
) -> Float[np.ndarray, "*windows count"]:
    """The probability of each group of states."""
    return np.exp(log_probs) @ (groups[:, None] == np.arange(count)).astype(np.float32)


def _own_evidence(
    recipe: Recipe, process: Process, evidence: Evidence, reports: StepReports | None
) -> np.ndarray:
    step_free = SOURCES[recipe.source].step_free
    if not (step_free and reports):
        return evidence[step_free or recipe.source]
    beliefs = reports.likelihoods[reports.index] * step_probabilities(
        process, evidence["network"] + np.log(process.prior)
    )
    beliefs = (beliefs / beliefs.sum(axis=1, keepdims=True)).astype(np.float32)
    mixed = np.log(np.einsum("ws,wsc->wc", beliefs, np.exp(evidence[recipe.source])))
    return np.where(reports.index[:, None] >= 0, mixed, evidence[step_free])


def _lookup(table: np.ndarray, reports: StepReports) -> np.ndarray:
    """The logarithm of each window's row; zeros where nothing was reported."""
    return _log(np.vstack([table, np.ones(table.shape[1])]))[reports.index]


def _chain(
    scores: np.ndarray,
    matrices: np.ndarray,
    index: np.ndarray | int,
    initial: np.ndarray,
    starts: np.ndarray,
) -> Lattice:
    restart = np.tile(initial, (1, len(initial), 1))
    return Lattice(
        scores, _log(np.concatenate([matrices, restart])), np.where(starts, len(matrices), index)
    )


def _log(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities).astype(np.float32)


def _first_impossible(
    initial: np.ndarray, matrices: np.ndarray, scores: np.ndarray, index: np.ndarray
) -> int:
    reachable = np.isfinite(initial)
    for window, (row, matrix) in enumerate(zip(scores, index, strict=True)):
        reachable = np.isfinite(matrices[matrix][reachable]).any(axis=0) & np.isfinite(row)
        if not reachable.any():
            return window
    return len(scores) - 1
