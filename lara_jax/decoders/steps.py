"""Step evidence: what the reported process steps say about each window, and how far to trust it."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax.decoders.emissions import Emission, LogProbs, Steps
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.process import Process
from tfds_lara.errors import InputError

_ERROR_RATES = np.linspace(0, 1, 51).clip(0.002)
_MOST_WINDOWS = 10_000
_TRUST = 1 / 3
# Of an equal share of the belief. Less likely steps are not worth a run of the emission.
_PLAUSIBLE = 0.02


class Reports(NamedTuple):
    """`likelihoods[rows[t], s]` is how likely window `t`'s report is if the step is `s`.

    Attributes:
      rows, likeliest: -1 where nothing was reported.
      error: the share of reports that are wrong.
    """

    likelihoods: Float[np.ndarray, "reports steps"]
    rows: Int[np.ndarray, " windows"]
    likeliest: Steps
    error: float


@dataclasses.dataclass(frozen=True)
class StepEvidence:
    """Attributes:
    usual_error: the share of wrong reports to assume where it cannot be estimated, as live.
    trusted: whether reports are taken as right, as in the 2021 paper.
    emission: takes the step itself, and stands in for the decoder's own where one is reported.
    """

    process: Process
    usual_error: float = 0.0
    trusted: bool = False
    emission: Emission | None = None

    def reports(self, steps: np.ndarray, error: float) -> Reports | None:
        """From each window's step, or its probability for each step. None if there is no report."""
        if not 0 <= error <= 1:
            raise InputError(f"the step error is {error}; it must be from 0 to 1")
        prior, count = self.process.step_prior, len(self.process.step_prior)
        known = steps.any(axis=1) if steps.ndim == 2 else (steps >= 0) & (steps < count)
        if not known.any():
            return None
        if steps.ndim == 2:
            shares = steps[known] / steps[known].sum(axis=1, keepdims=True)
            likelihoods, rows = shares / prior, np.where(known, np.cumsum(known) - 1, -1)
            error = 1 - float(shares.max(axis=1).mean())
        else:
            # Never quite zero, so that a wrong step cannot contradict the allowed transitions.
            error, rows = 0.0 if self.trusted else max(error, 1e-6), np.where(known, steps, -1)
            right, wrong = max(1 - error, 1e-9), error / max(count - 1, 1)
            likelihoods = np.where(np.eye(count, dtype=bool), right, wrong)
        likeliest = np.append((likelihoods * prior).argmax(axis=1), -1)[rows]
        return Reports(likelihoods, rows, likeliest, error)

    def for_classes(self, reports: Reports) -> LogProbs:
        """`log p(class | report) - log p(class)`."""
        beliefs = reports.likelihoods * self.process.step_prior
        classes = beliefs / beliefs.sum(axis=1, keepdims=True) @ self.process.class_given_step
        return _log_rows(classes / self.process.prior, reports)

    def for_steps(self, reports: Reports, steps: Int[np.ndarray, " states"]) -> np.ndarray:
        """`log p(report | step)`. Work outside the process fits as badly as a wrong step does."""
        table = np.hstack([reports.likelihoods, reports.likelihoods.min(axis=1, keepdims=True)])
        return _log_rows(table[:, steps], reports)

    def mixed(self, windows: Observations, reports: Reports, network: LogProbs) -> LogProbs:
        """The emission's view, averaged over the steps that the reports and the network allow."""
        assert self.emission
        beliefs = reports.likelihoods[reports.rows] * _step_probabilities(self.process, network)
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        plausible = (beliefs >= _PLAUSIBLE / beliefs.shape[1]) & (reports.rows[:, None] >= 0)
        mixed = np.full_like(network, 1e-30)
        for step in np.flatnonzero(plausible.any(axis=0)).tolist():
            own = plausible[:, step]
            mixed[own] += beliefs[own, step, None] * np.exp(
                windows.log_probs(self.emission, step, own)
            )
        return np.log(mixed)


def estimate_error(process: Process, log_probs: LogProbs, steps: Steps) -> float:
    """The error rate that best explains how often the reports and the network disagree."""
    count = len(process.step_prior)
    known = np.flatnonzero((steps >= 0) & (steps < count))
    if count < 2 or not len(known):
        return 0.0
    known = known[:: (len(known) - 1) // _MOST_WINDOWS + 1]
    # Softening the network's view keeps its own mistakes from counting as the reports'.
    softened = _TRUST * log_probs[known] + (1 - _TRUST) * np.log(process.prior)
    agreement = _step_probabilities(process, softened)[np.arange(len(known)), steps[known]]
    rates = _ERROR_RATES[:, None]
    chances = (1 - rates) * agreement + rates * (1 - agreement) / (count - 1)
    return float(min(_ERROR_RATES[np.log(chances + 1e-12).sum(axis=1).argmax()], 1 - 1 / count))


def _step_probabilities(
    process: Process, log_probs: LogProbs
) -> Float[np.ndarray, "windows steps"]:
    """What the network's view of each window says about its step."""
    joint = (np.exp(log_probs) / process.prior) @ process.class_given_step.T * process.step_prior
    return joint / joint.sum(axis=1, keepdims=True)


def _log_rows(table: np.ndarray, reports: Reports) -> np.ndarray:
    """The logarithm of each window's row; zeros where nothing was reported."""
    with np.errstate(divide="ignore"):
        return np.log(np.vstack([table, np.ones(table.shape[1])]), dtype=np.float32)[reports.rows]
