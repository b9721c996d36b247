"""What an evaluation finds. `metrics.json` is a `Scores`; docs/decoders.md explains its keys."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    support: int


@dataclasses.dataclass(frozen=True)
class AttributeScores(ClassScores):
    accuracy: float


@dataclasses.dataclass(frozen=True)
class FrameScores:
    frame_accuracy: float
    frame_weighted_f1: float
    frame_macro_f1: float


@dataclasses.dataclass(frozen=True)
class DecoderScores(FrameScores):
    """Over frames, over windows, and over segments."""

    accuracy: float
    weighted_f1: float
    macro_f1: float
    f1_at_10: float
    f1_at_25: float
    f1_at_50: float
    edit: float
    calibration_error: float
    misplaced_time: float
    classes: Mapping[str, ClassScores]
    people: Mapping[str, FrameScores]
    confusion: Sequence[Sequence[int]]
    validation_accuracy: float | None = None
    step_accuracy: float | None = None


@dataclasses.dataclass(frozen=True)
class ActivityScores:
    true_minutes: float
    minutes: float
    true_count: int
    count: int


@dataclasses.dataclass(frozen=True)
class CycleScores:
    """How many cycles began with `marker`, and their mean time in seconds."""

    marker: str
    count: int
    mean: float
    true_count: int | None
    true_mean: float | None


@dataclasses.dataclass(frozen=True)
class StudyScores:
    """Of the default decoder's time study. `unknown_time` and the segments leave out `other`."""

    misplaced_time: float
    unknown_time: float
    true_segments: int
    segments: int
    activities: Mapping[str, ActivityScores]
    cycles: CycleScores | None


@dataclasses.dataclass(frozen=True)
class ClassesByStep:
    """Each step's distribution of classes, and the information that the step gives, in bits."""

    shares: Mapping[str, Sequence[float]]
    class_entropy: float
    class_entropy_given_step: float
    mutual_information: float


@dataclasses.dataclass(frozen=True)
class Curve:
    mean: Sequence[float]
    std: Sequence[float]


@dataclasses.dataclass(frozen=True)
class StepNoise:
    """For each decoder and score, a curve over the shares of wrong steps in `levels`."""

    levels: Sequence[float]
    repeats: int
    decoders: Mapping[str, Mapping[str, Curve]]


@dataclasses.dataclass(frozen=True)
class Scores:
    default_decoder: str
    default_decoder_without_steps: str
    decoders: Mapping[str, DecoderScores]
    study: StudyScores
    class_names: Sequence[str]
    attributes: Mapping[str, AttributeScores]
    windows: int
    windows_without_step: int
    estimated_step_error: float
    notes: Sequence[str]
    split: str = "test"
    data: str = "recordings"
    simulated: bool = False
    classes_by_step: ClassesByStep | None = None
    step_noise: StepNoise | None = None

    @property
    def default(self) -> DecoderScores:
        """The scores of the decoder that `predict` uses on these recordings."""
        return self.decoders[self.default_decoder]

    def to_json(self) -> dict[str, Any]:
        """What was not measured is left out."""

        def measured(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: v for k, v in fields if v is not None or k == "validation_accuracy"}

        return dataclasses.asdict(self, dict_factory=measured)
