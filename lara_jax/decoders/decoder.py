"""The one way from logits to activities, for files and for streams."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax import kernels
from lara_jax.decoders.calibration import Calibration
from lara_jax.decoders.chains import Chain
from lara_jax.decoders.durations import Durations, Segmenting, crossings
from lara_jax.decoders.emissions import (
    NEVER,
    Emission,
    Logits,
    LogProbs,
    NetworkView,
    completed,
    normalised,
)
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.steps import Reports, StepEvidence, estimate_error

Belief = Float[np.ndarray, " states"] | None
"""A stream's log probability of each state; None before its first window."""


class Exponents(NamedTuple):
    """On a decoder's own emission, the network's probabilities, the prior and the step evidence.

    Below 1 they temper evidence that overlapping windows would otherwise count many times.
    """

    own: float = 1.0
    network: float = 0.0
    prior: float = 0.0
    steps: float = 1.0


class Path(NamedTuple):
    """Each window's class, and how far its start moves, in strides, to lie at a change of class."""

    classes: Int[np.ndarray, " windows"]
    shifts: Float[np.ndarray, " windows"]


class Decoded(NamedTuple):
    """A `Path` with posteriors, and steps if the chain follows them; else, or outside them, -1."""

    classes: Int[np.ndarray, " windows"]
    steps: Int[np.ndarray, " windows"]
    posteriors: Float[np.ndarray, "windows classes"]
    shifts: Float[np.ndarray, " windows"]


@dataclasses.dataclass(frozen=True)
class Decoder:
    """An emission, perhaps a chain over time, and perhaps step evidence.

    In its methods, `steps` is each window's reported step, -1 for none, or a probability for each
    step. `step_error` is the share of wrong reports: by default estimated, or the usual one if
    later windows must not be seen.

    Attributes:
      paper: the 2021 paper's plain form, which never predicts a class that it was not fitted on.
      durations: makes whole segments of the posteriors, where later windows may be seen.
      never_other: whether the last class is ruled out.
    """

    emission: Emission
    prior: Float[np.ndarray, " classes"]
    chain: Chain | None = None
    step_evidence: StepEvidence | None = None
    exponents: Exponents = Exponents()  # noqa: RUF009 (a tuple)
    paper: bool = False
    calibration: Calibration = Calibration()  # noqa: RUF009
    durations: Durations | None = None
    segmenting: Segmenting = Segmenting()  # noqa: RUF009
    never_other: bool = False

    def without_other(self) -> Decoder:
        """The decoder that chooses among the classes that people named."""
        if not self.emission.codebook.other:
            return self
        durations = self.durations and self.durations.without_other()
        return dataclasses.replace(self, durations=durations, never_other=True)

    def decode(
        self,
        windows: Observations,
        steps: np.ndarray | None = None,
        step_error: float | None = None,
        causal: bool = False,
    ) -> Decoded:
        """The best path with all windows' posteriors or, if `causal`, what `step` gives."""
        scores, reports = self._scores(windows, steps, step_error, causal)
        log_probs = self._log_posteriors(windows, scores, reports, causal)
        if self.chain and not causal:
            return self._decoded(log_probs, self._viterbi(windows, scores, reports))
        if causal or not self.durations:
            return self._decoded(log_probs)
        posteriors = np.exp(log_probs)
        path = self.durations.path(posteriors, windows.starts, self.prior, self.segmenting)
        return self._decoded(log_probs, path)._replace(shifts=crossings(posteriors, path))

    def path(
        self,
        windows: Observations,
        steps: np.ndarray | None = None,
        step_error: float | None = None,
        causal: bool = False,
    ) -> Path:
        """The classes and shifts of `decode`, with no more work than they need."""
        if self.durations or (causal and self.chain):
            decoded = self.decode(windows, steps, step_error, causal)
            return Path(decoded.classes, decoded.shifts)
        scores, reports = self._scores(windows, steps, step_error, causal)
        if self.chain is None:
            return Path(scores.argmax(axis=1), np.zeros(len(scores)))
        states = self._viterbi(windows, scores, reports)
        return Path(self.chain.classes[states], np.zeros(len(scores)))

    def posteriors(
        self,
        windows: Observations,
        steps: np.ndarray | None = None,
        step_error: float | None = None,
        causal: bool = False,
    ) -> Float[np.ndarray, "windows classes"]:
        """Those of `decode` before their calibration, without the work for the path."""
        scores, reports = self._scores(windows, steps, step_error, causal)
        return self._of_classes(np.exp(self._log_posteriors(windows, scores, reports, causal)))

    def init(self) -> Belief:
        return None

    def step(
        self, belief: Belief, logits: Logits, reported: int = -1, step_error: float | None = None
    ) -> tuple[Belief, Decoded]:
        """Takes the `[1, outputs]` logits of a stream's next window, and its process step."""
        windows = Observations(logits, np.array([belief is None]))
        scores, reports = self._scores(windows, np.array([reported]), step_error, causal=True)
        if self.chain is None:
            return None, self._decoded(normalised(scores))
        initial, tables, scores, [into] = self.chain.lattice(scores, windows.starts, reports)
        before = initial if belief is None else belief
        belief = np.asarray(kernels.hmm_filter_step(before, tables[into], scores[0]).log_probs)
        return belief, self._decoded(belief[None])

    def weighed(self, evidence: LogProbs, network: LogProbs) -> LogProbs:
        """Each class's score without steps. A chain brings the prior itself."""
        powers, log_prior = self.exponents, np.log(self.prior, dtype=np.float32)
        scores = powers.own * evidence + powers.network * (network - log_prior)
        return scores + (powers.prior + (self.chain is None)) * log_prior

    def _scores(
        self, windows: Observations, steps: np.ndarray | None, error: float | None, causal: bool
    ) -> tuple[np.ndarray, Reports | None]:
        """Each window's score for each state of the chain or, without one, for each class."""
        powers, network = self.exponents, windows.log_probs(NetworkView(self.emission.codebook))
        own, reports = self._evidence(windows.log_probs(self.emission), network), None
        if (evidence := self.step_evidence) and steps is not None:
            if error is None and not causal and steps.ndim == 1:
                error = estimate_error(evidence.process, network, steps)
            reports = evidence.reports(steps, evidence.usual_error if error is None else error)
        if evidence and reports and evidence.emission:
            stepped = self._evidence(evidence.mixed(windows, reports, network), network)
            own = np.where(reports.rows[:, None] >= 0, stepped, own)

        scores = self.weighed(own, network)
        if self.never_other:
            scores[:, -1] = scores.min(axis=1) + NEVER
        if self.chain:
            scores = scores[:, self.chain.classes]
        if evidence and reports and self.chain and self.chain.steps is not None:
            scores += powers.steps * evidence.for_steps(reports, self.chain.steps)
        elif evidence and reports and powers.steps:
            scores += powers.steps * evidence.for_classes(reports)
        return scores, reports

    def _evidence(self, log_probs: LogProbs, network: LogProbs) -> LogProbs:
        """`log p(class | window) - log p(class)`."""
        log_prior, own = np.log(self.prior, dtype=np.float32), self.emission.log_prior
        if own is None:
            return log_probs - log_prior
        # A classifier has nothing to say about a class that it was not fitted on.
        evidence = np.where(
            own > NEVER, log_probs - own, NEVER if self.paper else network - log_prior
        )
        if self.paper or (trained := self.emission.codebook.trained).all():
            return evidence
        return completed(evidence + log_prior, trained, network) - log_prior

    def _log_posteriors(
        self, windows: Observations, scores: np.ndarray, reports: Reports | None, causal: bool
    ) -> Float[np.ndarray, "windows states"]:
        if self.chain is None:
            return normalised(scores)
        lattice = self.chain.lattice(scores, windows.starts, reports).padded()
        posterior = (kernels.hmm_filter if causal else kernels.hmm_smoother)(*lattice)
        lattice.check(float(posterior.log_likelihood))
        return np.asarray(posterior.log_probs)[: len(windows), : scores.shape[1]]

    def _viterbi(
        self, windows: Observations, scores: np.ndarray, reports: Reports | None
    ) -> Int[np.ndarray, " windows"]:
        assert self.chain
        lattice = self.chain.lattice(scores, windows.starts, reports).padded()
        best = kernels.hmm_viterbi(*lattice)
        lattice.check(float(best.log_score))
        return np.asarray(best.path)[: len(windows)]

    def _of_classes(
        self, posteriors: Float[np.ndarray, "windows states"]
    ) -> Float[np.ndarray, "windows classes"]:
        if self.chain is None:
            return posteriors
        return posteriors @ np.float32(self.chain.classes[:, None] == range(len(self.prior)))

    def _decoded(self, log_probs: np.ndarray, path: np.ndarray | None = None) -> Decoded:
        """From the states' log probabilities. Without a path, each window takes the likeliest."""
        chain, posteriors = self.chain, np.exp(log_probs)
        steps = np.full(len(posteriors), -1)
        if chain and chain.steps is not None:
            among = np.arange(-1, chain.steps.max() + 1)
            likeliest = (posteriors @ np.float32(chain.steps[:, None] == among)).argmax(axis=1) - 1
            steps = likeliest if path is None else chain.steps[path]
        posteriors = self._of_classes(posteriors)
        path = chain.classes[path] if chain and path is not None else path
        classes = posteriors.argmax(axis=1) if path is None else path
        return Decoded(
            classes, steps, self.calibration(posteriors, classes), np.zeros(len(classes))
        )
