"""Live recognition: frames in as they arrive, activities out after a fixed delay."""

import bisect
import collections
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from lara_jax import kernels
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.sources import log_softmax
from lara_jax.model import Model
from lara_jax.networks.inference import advance
from lara_jax.prediction.segments import likeliest_attributes
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError
from tfds_lara.grid import longest_bridge
from tfds_lara.names import positions

Frames = Float[np.ndarray, "time channels"]


class Activity(NamedTuple):
    """The result for the window whose centre is `frame`, counted from the stream's start."""

    frame: int
    activity: str
    confidence: float
    attributes: tuple[str, ...]
    step: str | None


def as_frames(frames: ArrayLike, spec: ModelSpec) -> Frames:
    try:
        array = np.asarray(frames, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"frames must be an array of numbers ({error})") from None
    if array.ndim != 2 or array.shape[1] != len(spec.channels):
        raise InputError(
            f"frames have shape {array.shape}, not [time, {len(spec.channels)} channels]"
        )
    return np.where(np.isinf(array), np.nan, array) if np.isinf(array).any() else array


class Stream:
    """Gives an `Activity` for every `stride` frames, from frames at the model's rate.

    NaN marks a dropout. A short one is bridged once it ends, and a long one starts a new chain.

    Attributes:
      delay_frames: how many frames past a window's centre must arrive before its result.
      unknown_steps: how many windows had a step that the decoders never saw.
    """

    def __init__(
        self, model: Model, decoders: Decoders, decoder: str, step_error: float | None
    ) -> None:
        self._spec, self._network = model.spec, model.network
        self._decoders, self._decoder, self._step_error = decoders, decoder, step_error
        self._ahead = model.network.context[1]
        self.delay_frames = self._spec.window // 2 + self._ahead * self._spec.stride
        self.unknown_steps = self._received = 0
        self._events: list[tuple[int, str | None]] = [(0, None)]
        self._dropout_length: float = 0
        self._restart()
        # Everything compiles here, so that the first frames are served as fast as the rest.
        self.push(np.tile(self._spec.offset, (self._spec.window, 1)))
        self.flush()
        self._received = 0

    def set_step(self, step: str | None, frame: int | None = None) -> None:
        """Reports a step. It holds from `frame`, by default the next one, until the next report."""
        bisect.insort(self._events, (self._received if frame is None else frame, step), key=_frame)

    def push(self, frames: ArrayLike) -> list[Activity]:
        """Takes any number of unscaled frames, and returns the windows that they complete."""
        frames = as_frames(frames, self._spec)
        complete, results = ~np.isnan(frames).any(axis=1), []
        cuts = np.flatnonzero(complete[1:] != complete[:-1]) + 1
        for run in filter(len, np.split(frames, cuts)):
            if np.isnan(run[0]).any():
                self._dropout_length += len(run)
                self._dropout.append(run)
                if self._dropout_length > longest_bridge(self._spec.rate_hz):
                    results += self.flush()
                    self._dropout_length = np.inf
            else:
                results += self._feed(self._bridge(run))
            self._received += len(run)
        return results

    def flush(self) -> list[Activity]:
        """Ends the recording, or marks a gap in it, and returns the windows that were waiting."""
        results = self._feed(self._bridge(self._last[:0]))
        while self._waiting:
            results += self._advance(
                np.zeros((self._spec.stride, len(self._spec.channels)), np.float32), False
            )
        self._restart()
        return results

    def _restart(self) -> None:
        spec = self._spec
        self._state = self._network.initial_state()
        self._belief: np.ndarray | None = None
        # Leading zeros make every window end with a stride.
        self._buffer = np.zeros((-spec.window % spec.stride, len(spec.channels)), np.float32)
        self._consumed = -len(self._buffer)
        self._origin: int | None = None
        self._last = self._buffer[:0]
        self._dropout: list[Frames] = []
        self._dropout_length = 0
        self._waiting: collections.deque[int] = collections.deque()
        self._until_result = self._ahead

    def _bridge(self, run: Frames) -> Frames:
        """Puts the dropout before `run` in front of it, filled in from the frames on both sides."""
        dropout, short = self._dropout, self._dropout_length <= longest_bridge(self._spec.rate_hz)
        self._dropout, self._dropout_length = [], 0
        if dropout and short and len(self._last) + len(run):
            block = np.concatenate([self._last, *dropout, run[:1]])
            rows = np.arange(len(block))
            filled = np.stack(
                [np.interp(rows, rows[~np.isnan(c)], c[~np.isnan(c)]) for c in block.T], axis=1
            )
            joined = np.concatenate([filled[len(self._last) :], run[1:]], dtype=np.float32)
        else:
            joined = run
        if self._origin is None:
            self._origin = self._received - (len(joined) - len(run))
        self._last = run[-1:].copy()
        return joined

    def _feed(self, frames: Frames) -> list[Activity]:
        spec, results = self._spec, []
        pending = np.concatenate([self._buffer, spec.scaled(frames)])
        whole = len(pending) - len(pending) % spec.stride
        self._buffer = pending[whole:]
        for block in pending[:whole].reshape(-1, spec.stride, pending.shape[1]):
            self._consumed += spec.stride
            if present := self._consumed >= spec.window:
                assert self._origin is not None
                self._waiting.append(self._origin + self._consumed - spec.window // 2 - 1)
            results += self._advance(block, present)
        return results

    def _advance(self, block: Frames, present: bool) -> list[Activity]:
        self._state, logits = advance(self._network, self._state, block, np.bool_(present))
        if not self._waiting:
            return []
        if self._until_result:
            self._until_result -= 1
            return []
        return [self._decode(self._waiting.popleft(), np.asarray(logits)[None])]

    def _decode(self, frame: int, logits: np.ndarray) -> Activity:
        decoders, name = self._decoders, self._decoder
        del self._events[: max(bisect.bisect_right(self._events, frame, key=_frame) - 1, 0)]
        step = self._events[0][1]
        index = positions([step or ""], decoders.step_names)
        self.unknown_steps += bool(step and index[0] < 0)
        reports = decoders.report(name, index, self._step_error)
        starts = np.array([self._belief is None])
        scores, matrices, into = decoders.lattice(
            name, decoders.observe([name], logits), starts, reports
        )
        if matrices is None or into is None:
            log_probs = log_softmax(scores[0])
        else:
            before = matrices[-1, 0] if self._belief is None else self._belief
            posterior = kernels.hmm_filter_step(
                before, matrices[into[0]], scores[0].astype(np.float32)
            )
            self._belief = log_probs = np.asarray(posterior.log_probs)
        probabilities, inferred = (
            decoders.class_probabilities(name, log_probs),
            decoders.inferred_steps(name, log_probs),
        )
        if step is None and inferred is not None and inferred >= 0:
            step = decoders.step_names[int(inferred)]
        label = int(probabilities.argmax())
        attributes = likeliest_attributes(self._spec, label, logits)
        return Activity(
            frame,
            self._spec.class_names[label],
            min(float(probabilities[label]), 1.0),
            attributes,
            step,
        )


def _frame(event: tuple[int, str | None]) -> int:
    return event[0]
