"""Chains over time: hidden Markov models whose states each stand for a class."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax.decoders.process import Process
from lara_jax.decoders.steps import Reports
from lara_jax.padding import STATES, padded, widened
from tfds_lara.errors import InputError

_MATRICES = 8


class Lattice(NamedTuple):
    """The arguments of the HMM kernels. The last matrix starts a new chain."""

    log_initial: Float[np.ndarray, " states"]
    log_transitions: Float[np.ndarray, "matrices states states"]
    scores: Float[np.ndarray, "windows states"]
    matrices: Int[np.ndarray, " windows"]

    def padded(self) -> Self:
        """The further windows are a chain of their own, and the further states impossible."""
        return self._replace(
            log_initial=widened(self.log_initial, [STATES], 0),
            log_transitions=widened(self.log_transitions, [_MATRICES, STATES, STATES], 0),
            scores=widened(padded(self.scores), [1, STATES], -np.inf),
            matrices=padded(self.matrices, len(self.log_transitions) - 1),
        )

    def check(self, log_score: float) -> None:
        """Names the first window that no state explains, if a kernel found that there is one."""
        reachable = np.isfinite(self.log_initial)
        for window in range(len(self.scores) if np.isneginf(log_score) else 0):
            moves = np.isfinite(self.log_transitions[self.matrices[window]][reachable])
            if not (reachable := moves.any(axis=0) & np.isfinite(self.scores[window])).any():
                raise InputError(
                    f"no state can explain window {window}: it contradicts those before"
                )


@dataclasses.dataclass(frozen=True)
class Chain:
    """Probabilities, not logarithms.

    Attributes:
      classes: the class of each state.
      transitions: a matrix for each step, if they differ, and then the step-free one.
      steps: the step of each state, if the chain follows steps; -1 is work outside the process.
    """

    classes: Int[np.ndarray, " states"]
    initial: Float[np.ndarray, " states"]
    transitions: Float[np.ndarray, "matrices states states"]
    steps: Int[np.ndarray, " states"] | None = None

    def lattice(
        self, scores: np.ndarray, starts: Bool[np.ndarray, " windows"], reports: Reports | None
    ) -> Lattice:
        """Takes a score for each window and state."""
        tables, chosen = self.transitions[-1:], np.zeros(len(scores), int)
        if reports and len(self.transitions) > 1:
            tables = (1 - reports.error) * self.transitions + reports.error * tables
            chosen = reports.likeliest % len(tables)
        restart = np.broadcast_to(self.initial, tables[:1].shape)
        with np.errstate(divide="ignore"):
            log_tables = np.log(np.concatenate([tables, restart]), dtype=np.float32)
        matrices = np.where(starts, len(tables), chosen).astype(np.int32)
        return Lattice(log_tables[-1, 0], log_tables, scores.astype(np.float32), matrices)


def class_chain(process: Process) -> Chain:
    return Chain(np.arange(len(process.prior)), process.prior, process.transitions)


def pair_chain(process: Process) -> Chain:
    """Its states are pairs of a step and a class."""
    steps, classes = process.pairs.T
    return Chain(classes, process.pair_prior, process.pair_transitions[None], steps)
