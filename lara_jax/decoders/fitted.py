"""All the decoders of one model."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from lara_jax.decoders.calibration import Calibration
from lara_jax.decoders.classifiers import Classifier
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.decoder import Decoded, Decoder, Exponents
from lara_jax.decoders.durations import Durations, Segmenting
from lara_jax.decoders.emissions import NetworkView, Steps
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.process import Process, flat_process
from lara_jax.decoders.record import Record
from lara_jax.decoders.steps import StepEvidence, estimate_error
from lara_jax.decoders.table import DESIGNS, Fitted
from tfds_lara.errors import InputError


@dataclasses.dataclass(frozen=True)
class Decoders:
    """The fitted parts. `decoders[name]` puts a `Decoder` together from them.

    Attributes:
      exponents: of each decoder that there is, by its name.
      defaults: the best decoder without steps, and the best of all.
      step_error: how often the validation recordings' steps seemed wrong. A stream assumes it.
      validation_accuracy: of each decoder, on windows that it was not fitted on.
      records: of each decoder's mistakes on those windows.
      live: the fields that differ for decoders that see no later window.
      allowed: the pairs of steps that may follow each other, if the user set them.
      estimate: of the accuracy, and its 95 % interval, for a model that learnt from answers.
    """

    codebook: Codebook
    process: Process
    exponents: Mapping[str, Exponents]
    defaults: Sequence[str]
    classifiers: Mapping[str, Classifier] = dataclasses.field(default_factory=dict)
    paper_process: Process | None = None
    step_names: Sequence[str] = ()
    step_error: float = 0.0
    validation_accuracy: Mapping[str, float] = dataclasses.field(default_factory=dict)
    allowed: Sequence[Sequence[str]] | None = None
    calibrations: Mapping[str, Calibration] = dataclasses.field(default_factory=dict)
    durations: Durations | None = None
    segmenting: Segmenting = Segmenting()  # noqa: RUF009 (a tuple)
    records: Mapping[str, Record] = dataclasses.field(default_factory=dict)
    live: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    estimate: Sequence[float] = ()

    @classmethod
    def unfitted(cls, codebook: Codebook, heads: Collection[str]) -> Self:
        """The decoders that need no fitting."""
        names = [name for name, one in DESIGNS.items() if one.head in heads and not one.twin]
        process = flat_process(len(codebook.trained))
        return cls(codebook, process, dict.fromkeys(names, Exponents()), [names[0]] * 2)

    @property
    def names(self) -> list[str]:
        return list(self.exponents)

    @property
    def is_fitted(self) -> bool:
        return bool(self.validation_accuracy or self.estimate)

    def for_streams(self) -> Self:
        return dataclasses.replace(self, **self.live)

    def __getitem__(self, name: str) -> Decoder:
        if name not in self.exponents:
            advice = "" if self.is_fitted else "; eval --refit fits the others"
            raise InputError(f"no decoder '{name}': this model has {', '.join(self.names)}{advice}")
        design = DESIGNS[name]
        process = self.paper_process if design.paper and self.paper_process else self.process
        kind, stepped = design.emission, design.stepped and self.classifiers[design.stepped.name]
        evidence = StepEvidence(process, self.step_error, design.paper, stepped)
        return Decoder(
            self.classifiers[kind.name] if isinstance(kind, Fitted) else kind(self.codebook),
            process.prior,
            design.chain(process) if design.chain else None,
            evidence if design.twin else None,
            self.exponents[name],
            design.paper,
            self.calibrations.get(name, Calibration()),
            self.durations if design.durations else None,
            self.segmenting,
        )

    def estimate_step_error(self, windows: Observations, steps: Steps) -> float:
        return estimate_error(self.process, windows.log_probs(NetworkView(self.codebook)), steps)

    def decode(
        self,
        windows: Observations,
        steps: np.ndarray,
        name: str | None = None,
        step_error: float | None = None,
        causal: bool = False,
    ) -> Decoded:
        """`Decoder.decode` of the named decoder or of the default, with steps if there are any.

        A stream cannot know whether steps will come, so it changes defaults at the first report.
        """
        reported = steps.any(axis=1) if steps.ndim == 2 else steps >= 0
        first, tuned = int(reported.argmax()), self.for_streams() if causal else self
        if name or not (causal and first) or len(set(tuned.defaults)) == 1:
            return tuned[name or tuned.defaults[bool(reported.any())]].decode(
                windows, steps, step_error, causal
            )
        parts = [
            self.decode(windows[part], steps[part], None, step_error, causal)
            for part in (slice(first), slice(first, None))
        ]
        return Decoded(*map(np.concatenate, zip(*parts, strict=True)))
