"""Live recognition: frames in as they arrive, activities out after a fixed delay."""

import bisect
import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from lara_jax.decoders.emissions import Logits
from lara_jax.decoders.fitted import Decoders
from lara_jax.model import Model
from lara_jax.networks.live import start_live
from lara_jax.screening.profile import Profile
from lara_jax.screening.watch import Watch
from lara_jax.segments import likeliest_attributes
from lara_jax.windows import centres
from tfds_lara.names import positions
from tfds_lara.recording import as_frames
from tfds_lara.regridder import Piece, Regridder

_FRAME = operator.itemgetter(0)


class Activity(NamedTuple):
    """The result for the window whose centre is `frame`, counted from the stream's start.

    `activity` is None where the model has seen nothing like the signal.
    """

    frame: int
    activity: str | None
    confidence: float
    attributes: tuple[str, ...]
    step: str | None


class Stream:
    """Gives an `Activity` for each of the model's windows. One thread at a time may use it.

    NaN marks a dropout. A short one is bridged once it ends, and a long one starts a new chain.

    Attributes:
      delay_frames: how many frames past a window's centre must arrive before its result, at the
        model's rate.
      unknown_steps: how many windows had a step that the decoders never saw.
      regridder: counts the frames received, the dropouts bridged and the gaps.
    """

    def __init__(
        self,
        model: Model,
        decoders: Decoders,
        decoder: str | None,
        step_error: float | None,
        profile: Profile | None = None,
    ) -> None:
        self._profile = profile
        self._model, self._step_names, self._step_error = model, decoders.step_names, step_error
        spec, ahead = model.spec, model.network.encoder.context[1]
        self.delay_frames, self.unknown_steps = spec.window // 2 + ahead * spec.stride, 0
        self._events: list[tuple[int, str | None]] = [(0, None)]
        self._step_free, self._stepped = (decoders[decoder or name] for name in decoders.defaults)
        self._changes_decoder = not decoder and len(set(decoders.defaults)) > 1
        # Everything compiles here, so that the first frames are served as fast as the rest.
        for warming in dict.fromkeys(decoder or name for name in decoders.defaults):
            self._decoder = decoders[warming]
            self.regridder = Regridder(len(spec.channels), None, None)
            self._restart()
            self.push(np.tile(spec.offset, (spec.window, 1)))
            self.flush()
            if (evidence := self._decoder.step_evidence) and evidence.emission:
                logits = {name: np.zeros((1, size), "f") for name, size in spec.heads.items()}
                evidence.emission.log_probs(logits, np.zeros(1, int))
        self._decoder = self._step_free
        self.regridder = Regridder(len(spec.channels), spec.rate_hz, spec.rate_hz, spec.spares)

    def set_step(self, step: str | None, frame: int | None = None) -> None:
        """Reports a step. It holds from `frame`, by default the next one, until the next report."""
        frame = self.regridder.received if frame is None else frame
        bisect.insort(self._events, (frame, step), key=_FRAME)

    def set_rate(self, rate_hz: float) -> list[Activity]:
        """Says that the frames from now on come at this rate. Like `flush`, it marks a gap."""
        spec, results, before = self._model.spec, self.flush(), self.regridder
        self.regridder = Regridder(len(spec.channels), rate_hz, spec.rate_hz, spec.spares)
        for count in ("received", "bridged", "gaps"):
            setattr(self.regridder, count, getattr(before, count))
        return results

    def push(
        self, frames: ArrayLike, ticks: Float[np.ndarray, " time"] | None = None
    ) -> list[Activity]:
        """Takes any number of unscaled frames, and returns the windows that they complete.

        Args:
          ticks: the frames' times, in periods of their rate; by default none is missing.
        """
        frames = as_frames(frames, self._model.spec.channels)
        return self._recognise(self.regridder.push(frames, ticks))

    def flush(self) -> list[Activity]:
        """Ends the recording, or marks a gap in it, and returns the windows that were waiting."""
        return self._recognise(self.regridder.flush())

    def _restart(self) -> None:
        self._live = start_live(self._model.network, len(self._model.spec.channels))
        self._belief = self._decoder.init()
        self._watch = self._profile and Watch(self._profile)
        self._positions, self._unknown, self._passed = np.empty(0), np.empty(0, bool), 0

    def _recognise(self, pieces: Iterable[Piece]) -> list[Activity]:
        spec, results = self._model.spec, []
        for piece in pieces:
            frames, unknown = piece.frames, np.zeros(len(piece.frames), bool)
            if self._watch:
                frames, unknown = self._watch.push(frames)
            logits = self._live.advance(spec.scaled(frames), last=bool(piece.rows))
            unknown = np.append(self._unknown, unknown)
            positions = np.append(self._positions, piece.positions)
            count = len(next(iter(logits.values())))
            for window, centre in enumerate(centres(spec, positions[self._passed :])[:count]):
                own = {name: head[window : window + 1] for name, head in logits.items()}
                result = self._decode(int(centre), own)
                if unknown[self._passed + window * spec.stride + spec.window // 2]:
                    result = result._replace(activity=None, confidence=0.0, attributes=())
                results.append(result)
            # With a stride longer than the window, the next window may start in a later piece.
            passed = self._passed + count * spec.stride
            self._positions, self._passed = positions[passed:], max(passed - len(positions), 0)
            self._unknown = unknown[passed:]
            if piece.rows:
                self._restart()
        return results

    def _decode(self, frame: int, logits: Logits) -> Activity:
        del self._events[: max(bisect.bisect_right(self._events, frame, key=_FRAME) - 1, 0)]
        spec, step = self._model.spec, self._events[0][1]
        [index] = positions([step], self._step_names) if step else [-1]
        self.unknown_steps += bool(step and index < 0)
        if index >= 0 and self._changes_decoder:
            self._decoder, self._belief = self._stepped, self._stepped.init()
            self._changes_decoder = False
        self._belief, decoded = self._decoder.step(self._belief, logits, index, self._step_error)
        [label], [inferred], [posteriors], _ = decoded
        step = step or [*self._step_names, None][inferred]
        attributes = likeliest_attributes(spec, label, logits, slice(None))
        confidence = min(float(posteriors[label]), 1.0)
        return Activity(frame, spec.class_names[label], confidence, attributes, step)
