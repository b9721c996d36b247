"""A trained model and its decoders as one object."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.evaluation.outputs import run_split
from lara_jax.evaluation.scores import Scores
from lara_jax.evaluation.scoring import score
from lara_jax.memory import Piece
from lara_jax.model import Model
from lara_jax.new_classes import with_class
from lara_jax.run import Run
from lara_jax.screening.profile import Profile
from lara_jax.screening.screen import screen_whole
from lara_jax.screening.watch import screen_causally
from lara_jax.segments import Prediction, to_prediction
from lara_jax.store.workdir import Workdir
from lara_jax.stream import Stream
from lara_jax.windows import Windows, place_windows
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import translate
from tfds_lara.recording import Recording, as_frames, numbered

_log = logging.getLogger(__name__)

type FrameSteps = Sequence[str | int | None] | np.ndarray
"""For each frame a step's name or index, None or -1; or a probability for each known step."""


@dataclasses.dataclass(frozen=True)
class Recognizer:
    """Labels frames with activities. Several threads may use it at once.

    Frames are unscaled: a `[time, channels]` array in the order of `channels` at `rate_hz`, or a
    `Recording`, whose rate is converted. Its channels, and a data frame's, are matched by name.
    """

    model: Model
    decoders: Decoders
    run: Run = dataclasses.field(default_factory=Run)
    profile: Profile | None = None
    memory: Sequence[Piece] = dataclasses.field(default=(), repr=False)

    @classmethod
    def load(cls, workdir: str | os.PathLike[str]) -> Self:
        """Opens what `save` or the command `train` wrote."""
        directory = Workdir(workdir)
        spec, run = directory.read_run()
        model, identity = directory.read_model(spec)
        decoders, profile = directory.read_decoders(spec, identity), directory.read_profile(spec)
        return cls(model, decoders, run, profile, directory.read_memory(spec))

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Writes a workdir, into a new or empty directory or over what `save` wrote before."""
        workdir = Workdir(directory)
        if not workdir.has_run or workdir.checkpoints.exists() or workdir.history_file.exists():
            workdir.check_new()
        with workdir.locked():
            workdir.write_decoders(self.decoders, workdir.write_model(self.model))
            workdir.write_profile(self.profile)
            workdir.write_memory(self.memory)
            workdir.write_run(self.model.spec, self.run)

    def evaluate(self, recordings: Recording | Iterable[Recording]) -> Scores:
        """Scores every decoder on labelled recordings. `notes` names any that shaped the model."""
        dataset, spec = Dataset.of(recordings, "test"), self.model.spec
        outputs = run_split(self.model, dataset, "test", self.step_names, self.profile)
        if outputs is None or (outputs.classes < 0).all():
            raise InputError(f"the recordings have no labelled window of {spec.window} frames")
        scores, caveats = score(spec, self.decoders, outputs), self.run.caveats(dataset.summaries)
        for caveat in caveats:
            _log.warning(caveat)
        return dataclasses.replace(scores, notes=[*caveats, *scores.notes])

    def with_class(self, name: str, attributes: Sequence[str]) -> Self:
        """A recognizer that also predicts this class, wherever these attributes and no others hold.

        For a class that it has, they are one more way to do it.
        """
        model, decoders = with_class(self.model, self.decoders, self.memory, name, attributes)
        return dataclasses.replace(self, model=model, decoders=decoders)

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
        windows = place_windows(self.model.spec, self._recording(frames))
        return np.hstack(list(self.model.logits(windows.grid.stretches).values()))

    def predict(
        self,
        frames: ArrayLike | Recording,
        steps: FrameSteps | None = None,
        *,
        decoder: str | None = None,
        step_error: float | None = None,
        causal: bool = False,
        screen: bool = True,
    ) -> Prediction:
        """Segments that cover every frame. Gaps and unknown signals have no activity.

        Args:
          steps: a `Recording`'s own, by default.
          decoder: by default the best on the validation split, with steps if there are any.
          step_error: the share of steps that are wrong; estimated by default.
          causal: whether the decoder sees no later window, as in `stream`.
          screen: whether to compare the frames with the training data.
        """
        spec, recording = self.model.spec, self._recording(frames)
        if not len(windows := place_windows(spec, recording)):
            cause = "has too little signal" if windows.grid.gaps else "is too short"
            raise InputError(f"{recording.name} {cause} for a window of {spec.window} frames")
        profile = self.profile if screen else None
        screening = (screen_causally if causal else screen_whole)(profile, windows)
        if screening.misfit:
            raise InputError(
                f"{recording.name} is unlike all the training data: {screening.misfit}"
            )
        for note in screening.notes:
            _log.warning("%s: %s", recording.name, note)
        for note in (*recording.notes, *windows.grid.notes):
            _log.info("%s: %s", recording.name, note)
        recording, reported = self._with_steps(recording, steps, windows)
        logits = self.model.logits(screening.stretches)
        observed = Observations(logits, windows.starts)
        decoded = self.decoders.decode(observed, reported, decoder, step_error, causal)
        return to_prediction(spec, recording, windows, logits, decoded, self.step_names, screening)

    def stream(
        self, decoder: str | None = None, step_error: float | None = None, screen: bool = True
    ) -> Stream:
        """Starts a live recording. Its output is that of `predict(..., causal=True)`."""
        return Stream(
            self.model,
            self.decoders.for_streams(),
            decoder,
            step_error,
            self.profile if screen else None,
        )

    def _recording(self, frames: ArrayLike | Recording) -> Recording:
        if not isinstance(frames, Recording):
            array = as_frames(frames, self.channels)
            return Recording("the input", array, self.channels, rate_hz=self.rate_hz)
        return frames

    def _with_steps(
        self, recording: Recording, steps: FrameSteps | None, windows: Windows
    ) -> tuple[Recording, np.ndarray]:
        """The recording with its steps, and each window's step as the decoders number them."""
        if steps is not None:
            given, length, known = np.asarray(steps), len(recording.frames), len(self.step_names)
            if given.shape not in ((length,), (length, known)):
                problem = f"for {length} frames and {known} known steps"
                raise InputError(f"steps has shape {given.shape}, {problem}")
            if given.ndim == 2:
                if not (np.isfinite(given) & (given >= 0)).all():
                    raise InputError("the steps' probabilities must be finite and not negative")
                return dataclasses.replace(recording, steps=None), windows.at_centres(given)
            by_index = dict(enumerate(self.step_names))
            indices, names = numbered((by_index.get(s, s) for s in given.tolist()), "steps")
            recording = dataclasses.replace(recording, steps=indices, step_names=names)
        if recording.steps is None:
            return recording, np.full(len(windows), -1)
        own = windows.at_centres(recording.steps)
        reported = translate(own, recording.step_names, self.step_names)
        if unknown := int(((reported < 0) & (own >= 0)).sum()):
            problem = "name a step that the decoders never saw, and go without"
            _log.warning("%s: %d windows %s", recording.name, unknown, problem)
        return recording, reported
