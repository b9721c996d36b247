"""A trained workdir as one object."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from lara_jax.decoders import lattice
from lara_jax.decoders.fitted import Decoders
from lara_jax.model import Model, Windows, place_windows
from lara_jax.prediction.segments import Segment, to_segments
from lara_jax.prediction.stream import Stream, as_frames
from lara_jax.workdir import Workdir
from tfds_lara.errors import InputError
from tfds_lara.names import positions, translate
from tfds_lara.recording import Recording

_log = logging.getLogger(__name__)

Steps = Sequence[str | int | None] | np.ndarray
"""For each frame a step's name or index, None or -1; or a probability for each known step."""


@dataclasses.dataclass(frozen=True)
class Recognizer:
    """Labels frames with activities.

    Frames are unscaled: a `[time, channels]` array in the order of `channels` at `rate_hz`, or a
    `Recording`, whose channels are matched by name and whose rate is converted.
    """

    model: Model
    decoders: Decoders

    @classmethod
    def load(cls, workdir: str | os.PathLike[str]) -> Self:
        """Before `eval` has fitted decoders, only those that need no fitting are there."""
        directory = Workdir(workdir)
        model = directory.read_model()
        identity = directory.model_notes()["identity"]
        return cls(model, Decoders.load(directory.decoders_file, model.spec, identity))

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self.model.spec.channels)

    @property
    def rate_hz(self) -> float | None:
        return self.model.spec.rate_hz

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.model.spec.class_names)

    @property
    def step_names(self) -> tuple[str, ...]:
        return tuple(self.decoders.step_names)

    def logits(self, frames: ArrayLike | Recording) -> Float[np.ndarray, "windows outputs"]:
        """Each window's attribute logits, then its class logits if the network has both."""
        return self.model.logits(
            place_windows(self.model.spec, self._recording(frames)).grid.stretches
        )

    def predict(
        self,
        frames: ArrayLike | Recording,
        steps: Steps | None = None,
        *,
        decoder: str | None = None,
        step_error: float | None = None,
        causal: bool = False,
    ) -> list[Segment]:
        """Segments that cover every frame. Those in a gap of the signal have no activity.

        Args:
          steps: a `Recording`'s own, by default.
          decoder: by default the best on the validation people, with steps if there are any.
          step_error: the share of steps that are wrong; estimated by default.
          causal: whether the decoder sees no later window, as in `stream`.
        """
        recording, decoders = self._recording(frames), self.decoders
        windows = place_windows(self.model.spec, recording)
        if not len(windows.centres):
            raise InputError(
                f"{recording.name} is too short for a window of {self.model.spec.window} frames"
            )
        for note in (*recording.notes, *windows.grid.notes):
            _log.info("%s: %s", recording.name, note)
        recording, reported = self._with_steps(recording, steps, windows)
        name = decoders.choose(decoder, with_steps=steps is not None or recording.steps is not None)

        logits = self.model.logits(windows.grid.stretches)
        evidence = decoders.observe([name], logits)
        if step_error is None and not causal and reported.ndim == 1:
            step_error = decoders.estimate_step_error(evidence, reported)
        reports = decoders.report(name, reported, step_error)
        [log_probs] = lattice.solve(
            [decoders.lattice(name, evidence, windows.starts, reports)], causal
        )
        return to_segments(decoders, name, recording, windows, logits, log_probs)

    def stream(self, decoder: str | None = None, step_error: float | None = None) -> Stream:
        """Starts a live recording. Its output is that of `predict(..., causal=True)`."""
        return Stream(
            self.model, self.decoders, self.decoders.choose(decoder, with_steps=True), step_error
        )

    def _recording(self, frames: ArrayLike | Recording) -> Recording:
        if isinstance(frames, Recording):
            return frames
        return Recording(
            "the input", as_frames(frames, self.model.spec), self.channels, rate_hz=self.rate_hz
        )

    def _with_steps(
        self, recording: Recording, steps: Steps | None, windows: Windows
    ) -> tuple[Recording, np.ndarray]:
        """The recording with its steps, and each window's step as the decoders number them."""
        if steps is not None:
            given = np.asarray(steps)
            if given.shape not in (
                (len(recording.frames),),
                (len(recording.frames), len(self.step_names)),
            ):
                raise InputError(
                    f"steps has shape {given.shape}, for {len(recording.frames)} frames "
                    f"and {len(self.step_names)} known steps"
                )
            if given.ndim == 2:
                if not (np.isfinite(given) & (given >= 0)).all():
                    raise InputError("the steps' probabilities must be finite and not negative")
                return dataclasses.replace(recording, steps=None), windows.at_centres(given)
            recording = self._with_named_steps(recording, given.tolist())
        if recording.steps is None:
            return recording, np.full(len(windows.centres), -1)
        own = windows.at_centres(recording.steps)
        reported = translate(own, recording.step_names, self.step_names)
        if unknown := int(((reported < 0) & (own >= 0)).sum()):
            _log.warning(
                "%s: %d windows name a step that the decoders never saw, and go without",
                recording.name,
                unknown,
            )
        return recording, reported

    def _with_named_steps(self, recording: Recording, steps: list[str | int | None]) -> Recording:
        known: dict[object, str] = {
            None: "",
            -1: "",
        }
        known.update(enumerate(self.step_names))
        names = {step: known.get(step, str(step)) for step in dict.fromkeys(steps)}
        distinct = tuple(filter(None, dict.fromkeys(names.values())))
        index = dict(zip(names, positions(names.values(), distinct), strict=True))
        return dataclasses.replace(
            recording, steps=np.array([index[step] for step in steps]), step_names=distinct
        )
