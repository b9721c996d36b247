"""The windows that are being decoded."""

import threading

import numpy as np
from jaxtyping import Bool

from lara_jax.decoders.emissions import Emission, Logits, LogProbs
from tfds_lara.errors import InputError


class Observations:
    """Logits, and what each emission made of them, so that many decoders share that work.

    Attributes:
      starts: true where a chain begins; by default at the first window.
    """

    def __init__(self, logits: Logits, starts: Bool[np.ndarray, " windows"] | None = None) -> None:
        finite = np.logical_and.reduce([np.isfinite(head).all(axis=1) for head in logits.values()])
        if not finite.all():
            problem = f"the network's output for window {finite.argmin()} is not finite"
            raise InputError(f"{problem}: check its frames' scale")
        self.logits, self.starts = logits, np.arange(len(finite)) == 0 if starts is None else starts
        self._known: dict[tuple[Emission, int], tuple[np.ndarray, LogProbs]] = {}
        self._one_thread = threading.Lock()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, windows: slice) -> Observations:
        logits = {name: head[windows] for name, head in self.logits.items()}
        return Observations(logits, np.append(True, self.starts[windows][1:]))

    def log_probs(
        self, emission: Emission, step: int = -1, wanted: Bool[np.ndarray, " windows"] | None = None
    ) -> LogProbs:
        """Of all windows, or of those `wanted`, supposing that they are in this step."""
        with self._one_thread:
            return self._log_probs(emission, step, wanted)

    def _log_probs(self, emission: Emission, step: int, wanted: np.ndarray | None) -> LogProbs:
        if (emission, step) not in self._known:
            blank = np.empty((len(self), len(emission.codebook.trained)), np.float32)
            self._known[emission, step] = np.ones(len(self), bool), blank
        missing, log_probs = self._known[emission, step]
        if (new := missing if wanted is None else missing & wanted).any():
            logits = {name: head[new] for name, head in self.logits.items()}
            log_probs[new] = emission.log_probs(logits, np.full(new.sum(), step))
            missing[new] = False
        return log_probs if wanted is None else log_probs[wanted]
