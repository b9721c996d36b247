"""What was reported about the process step, and how far to trust it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax.decoders.process import Process

_ERROR_RATES = np.linspace(0, 1, 51).clip(0.002)
_MOST_WINDOWS = 10_000
_TRUST = 1 / 3


class StepReports(NamedTuple):
    """`likelihoods[index[t], s]` is how likely window `t`'s report is if the step is `s`.

    An index of -1 is no report.
    """

    likelihoods: Float[np.ndarray, "reports steps"]
    index: Int[np.ndarray, " windows"]  # type: ignore[assignment]
    error: float


def from_steps(steps: Int[np.ndarray, " windows"], count: int, error: float) -> StepReports:
    """Each report is wrong with probability `error`, and then names any other step."""
    likelihoods = np.where(
        np.eye(count, dtype=bool), max(1 - error, 1e-9), error / max(count - 1, 1)
    )
    return StepReports(likelihoods, np.where((steps >= 0) & (steps < count), steps, -1), error)


def from_distributions(
    probabilities: Float[np.ndarray, "windows steps"], process: Process
) -> StepReports:
    """Each window has a probability for each step. A row of zeros is no report."""
    totals = probabilities.sum(axis=1)
    known = totals > 0
    probabilities = np.where(known[:, None], probabilities / np.where(known, totals, 1)[:, None], 1)
    error = 1 - float(probabilities[known].max(axis=1).mean()) if known.any() else 0.0
    return StepReports(
        probabilities / process.step_prior, np.where(known, np.arange(len(known)), -1), error
    )


def step_probabilities(
    process: Process, log_probs: Float[np.ndarray, "windows classes"]
) -> Float[np.ndarray, "windows steps"]:
    """What the network's view of each window says about its step."""
    joint = (np.exp(log_probs) / process.prior) @ process.class_given_step.T * process.step_prior
    return joint / joint.sum(axis=1, keepdims=True)


def estimate_error(
    process: Process,
    log_probs: Float[np.ndarray, "windows classes"],
    steps: Int[np.ndarray, " windows"],
) -> float:
    """The error rate that best explains how often the reports and the network disagree."""
    count = len(process.step_prior)
    known = np.flatnonzero((steps >= 0) & (steps < count))
    if count < 2 or not len(known):
        return 0.0
    known = known[:: -(-len(known) // _MOST_WINDOWS)]
    # Softening the network's view keeps its own mistakes from counting as the reports'.
    softened = _TRUST * log_probs[known] + (1 - _TRUST) * np.log(process.prior)
    beliefs = step_probabilities(process, softened)
    agreement, rates = beliefs[np.arange(len(known)), steps[known]], _ERROR_RATES[:, None]
    fit = np.log((1 - rates) * agreement + rates * (1 - agreement) / (count - 1) + 1e-12).sum(
        axis=1
    )
    return float(min(_ERROR_RATES[fit.argmax()], 1 - 1 / count))
