"""Emissions that need no fitting: ways to get class probabilities from one window's logits."""

import abc
import dataclasses
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels
from lara_jax.decoders.codebook import Codebook
from lara_jax.padding import by_blocks

Logits = Mapping[str, Float[np.ndarray, "windows _"]]
LogProbs = Float[np.ndarray, "windows classes"]
Steps = Int[np.ndarray, " windows"]

# Stands for minus infinity, so that an exponent of zero still cancels it.
NEVER = -1e4


@dataclasses.dataclass(frozen=True)
class Emission(abc.ABC):
    codebook: Codebook

    @abc.abstractmethod
    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        """`log p(class | window)`. Only an emission that was fitted on steps reads `steps`."""

    @property
    def log_prior(self) -> Float[np.ndarray, " classes"] | None:
        """The prior that `log_probs` assumes, if it is not the network's."""
        return None


class GDAP(Emission):
    """Sums the probabilities of each class's attribute vectors."""

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        arguments = (*self.codebook.arguments, self.codebook.log_shares)
        scores = by_blocks(lambda x: kernels.gdap_log_scores(x, *arguments), logits["attributes"])
        return normalised(scores + self.codebook.head_starts)


class DAP(Emission):
    """The probability of one typical vector for each class."""

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        typical, classes = self.codebook.typical, self.codebook.classes
        scores = by_blocks(lambda x: kernels.dap_log_scores(x, typical), logits["attributes"])
        return normalised(np.where(np.isin(range(len(typical)), classes), scores, -np.inf))


class Nearest(Emission):
    """The nearest vector. The rule has no probabilities: these only look like the others'."""

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        chances, arguments = sigmoid(logits["attributes"]), self.codebook.arguments
        return normalised(
            -10 * by_blocks(lambda x: kernels.nearest_distances(x, *arguments), chances)
        )


class NetworkView(Emission):
    """The class head's probabilities, or GDAP's where that head is missing or was not taught."""

    def log_probs(self, logits: Logits, steps: Steps) -> LogProbs:
        trained = self.codebook.trained
        if "classes" not in logits:
            return GDAP(self.codebook).log_probs(logits, steps)
        # An imported network has one more output, for LARa's None, which is not scored.
        log_probs = normalised(logits["classes"][:, : len(trained)])
        if trained.all() or "attributes" not in logits:
            return log_probs
        return completed(log_probs, trained, GDAP(self.codebook).log_probs(logits, steps))


def completed(
    log_probs: LogProbs, known: Bool[np.ndarray, " classes"], others: LogProbs
) -> LogProbs:
    """Gives the classes that an emission never saw their probability in `others`.

    Where one of them wins there, the emission can only be wrong, and `others` stands alone.
    """
    known_share = np.logaddexp.reduce(others[:, known], axis=1, keepdims=True)
    shared = np.where(known, normalised(np.where(known, log_probs, -np.inf)) + known_share, others)
    return np.where(known[others.argmax(axis=1), None], shared, others)


def normalised(scores: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The log softmax, without the time that importing SciPy adds to every prediction."""
    xp = scores.__array_namespace__()  # It is also traced, for export.
    scores = xp.maximum(scores, np.finfo(np.float32).min / 2)
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return xp.maximum(shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True)), NEVER)


def sigmoid(logits: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.exp(-np.logaddexp(0, -logits))
