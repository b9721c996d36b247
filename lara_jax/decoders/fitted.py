"""A model's decoders, ready to use, and their file."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import storage
from lara_jax.decoders import lattice, reports
from lara_jax.decoders.lattice import Evidence, Lattice, Weights
from lara_jax.decoders.process import Process, flat_process
from lara_jax.decoders.reports import StepReports
from lara_jax.decoders.sources import SOURCES, Logits, Parameters
from lara_jax.decoders.table import DECODERS
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError


@dataclasses.dataclass(frozen=True)
class Decoders:
    """The decoders of one model.

    Attributes:
      weights: of each decoder that there is, by its name.
      parts: the arrays of each fitted source, of the `process` and of the `paper_process`.
      defaults: the best decoder without steps, and the best of all.
      step_error: how often the validation recordings' steps seemed wrong. A stream assumes it.
      validation_accuracy: of each decoder, on windows that it was not fitted on.
    """

    spec: ModelSpec
    weights: Mapping[str, Weights]
    parts: Mapping[str, Parameters]
    defaults: Sequence[str]
    step_names: Sequence[str] = ()
    step_error: float = 0.0
    validation_accuracy: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def unfitted(cls, spec: ModelSpec) -> Self:
        """The decoders that need no fitting."""
        names = ["softmax"] * bool(spec.class_outputs) + ["gdap", "nn"] * bool(
            spec.attribute_outputs
        )
        parts = {"process": flat_process(len(spec.class_names))._asdict()}
        return cls(spec, dict.fromkeys(names, Weights()), parts, defaults=[names[0]] * 2)

    @classmethod
    def load(cls, path: Path, spec: ModelSpec, model_identity: str) -> Self:
        """The stored decoders, unless there are none or they were fitted to other weights."""
        notes = storage.read_notes(path) if path.exists() else {}
        if notes.pop("model_identity", None) != model_identity:
            return cls.unfitted(spec)
        weights = {name: Weights(*values) for name, values in notes.pop("weights").items()}
        parts: dict[str, dict[str, Any]] = {}
        for key, array in storage.read_arrays(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = jax.device_put(array) if part in SOURCES else array
        return cls(spec, weights, parts, **notes)

    def save(self, path: Path, model_identity: str) -> None:
        arrays = {
            f"{part}/{name}": array
            for part in self.parts
            for name, array in self.parts[part].items()
        }
        notes = {name: value for name, value in vars(self).items() if name not in ("spec", "parts")}
        storage.write_arrays(path, arrays, notes | {"model_identity": model_identity})

    def choose(self, name: str | None, with_steps: bool) -> str:
        """The decoder that was asked for, or else the default."""
        if name is not None and name not in self.weights:
            advice = "" if self.validation_accuracy else "; eval fits the others"
            raise InputError(
                f"no decoder '{name}': this workdir has {', '.join(self.weights)}{advice}"
            )
        return name or self.defaults[with_steps]

    def process(self, name: str = "gdap") -> Process:
        return Process(**self.parts["paper_process" if DECODERS[name].paper else "process"])

    def observe(self, names: Iterable[str], logits: Logits) -> Evidence:
        """What these decoders' sources make of the windows. It does not depend on steps."""
        if not np.isfinite(logits).all():
            window = int(np.isfinite(logits).all(axis=1).argmin())
            raise InputError(
                f"the network's output for window {window} is not finite: check its frames' scale"
            )
        evidence = {}
        for source in sources_of(names):
            fitted = self.parts[source] if SOURCES[source].fit else {}
            log_probs = SOURCES[source].log_probs(self.spec, fitted, logits)
            evidence[source] = lattice.as_evidence(log_probs, fitted, self.process())
        return evidence

    def estimate_step_error(self, evidence: Evidence, steps: Int[np.ndarray, " windows"]) -> float:
        process = self.process()
        return reports.estimate_error(process, evidence["network"] + np.log(process.prior), steps)

    def report(self, name: str, steps: np.ndarray, error: float | None) -> StepReports:
        """Steps, or a distribution over them for each window, as this decoder takes them."""
        error = self.step_error if error is None else error
        if not 0 <= error <= 1:
            raise InputError(f"the step error is {error}; it must be from 0 to 1")
        if steps.ndim == 2:
            return reports.from_distributions(steps, self.process(name))
        # Never quite zero, so that a wrong step cannot contradict the allowed transitions.
        return reports.from_steps(
            steps, len(self.step_names), 0.0 if DECODERS[name].paper else max(error, 1e-6)
        )

    def lattice(
        self,
        name: str,
        evidence: Evidence,
        starts: Bool[np.ndarray, " windows"],
        step_reports: StepReports | None,
        weights: Weights | None = None,
    ) -> Lattice:
        weights = weights or self.weights[name]
        return lattice.build(
            DECODERS[name], weights, self.process(name), evidence, starts, step_reports
        )

    def class_probabilities(
        self, name: str, log_probs: np.ndarray
    ) -> Float[np.ndarray, "*windows classes"]:
        """From the log probabilities of a decoder's states."""
        if DECODERS[name].chain != "pairs":
            return np.exp(log_probs)
        return lattice.marginal(log_probs, self.process().pairs[:, 1], len(self.spec.class_names))

    def inferred_steps(
        self, name: str, log_probs: np.ndarray
    ) -> Int[np.ndarray, "*windows"] | None:
        """Each window's likeliest step, or -1 for none, if the decoder infers steps."""
        if DECODERS[name].chain != "pairs":
            return None
        return (
            lattice.marginal(
                log_probs, self.process().pairs[:, 0] + 1, len(self.step_names) + 1
            ).argmax(-1)
            - 1
        )


def sources_of(names: Iterable[str]) -> list[str]:
    """The sources that these decoders read."""
    own = [DECODERS[name].source for name in names]
    return list(
        filter(None, dict.fromkeys(["network", *own, *(SOURCES[s].step_free for s in own)]))
    )
