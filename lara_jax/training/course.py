"""What a run learns from and starts from, and what makes its network ready to use."""

import copy
import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
from ml_collections import ConfigDict

from lara_jax import config as configs
from lara_jax.answers.estimate import NO_ESTIMATE
from lara_jax.decoders.fitted import Decoders
from lara_jax.memory import Piece, remember, with_memory
from lara_jax.model import Model
from lara_jax.recognizer import Recognizer
from lara_jax.run import Run, seen_in
from lara_jax.spec import ModelSpec
from lara_jax.training import plan
from lara_jax.training.finishing import decoders_for, decoders_from_answers
from lara_jax.training.spreading import spread
from lara_jax.training.step import TrainState
from lara_jax.training.trainer import Trainer
from lara_jax.training.warm_start import warm_state
from tfds_lara.between_labels import Reading, with_other
from tfds_lara.catalog import OWN_RECORDINGS
from tfds_lara.dataset import Dataset
from tfds_lara.names import listing, positions
from tfds_lara.recording import match_columns
from tfds_lara.splits import describe_splits, splits_by_person
from tfds_lara.summary import Summary, labelled_classes, likely_slips, mostly_answers

_SHARE_WITH_INIT = 1 / 3
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Course:
    """Attributes:
    dataset: the user's, with `other`, the earlier model's memory, and the answers spread.
    estimate: of the accuracy, with its interval, if it learns from answers and cannot validate.
    swap: see `Trainer.run`.
    """

    spec: ModelSpec
    run: Run
    dataset: Dataset
    trainer: Trainer
    init: Recognizer | None
    estimate: Sequence[float]
    swap: bool

    @classmethod
    def of(
        cls,
        config: ConfigDict,
        dataset: Dataset,
        init: Recognizer | None = None,
        spec: ModelSpec | None = None,
    ) -> Self:
        """For a data set that is split for training. A run that resumes brings its `spec`."""
        own = plan.taught(dataset, final=True)
        sparse, run = mostly_answers(own), _record(config, dataset, init)
        taught, other, _ = read_labels(dataset, config.other)
        earlier, kept = init.model.spec if init else None, list[str]()
        if init and earlier:
            match_columns(own[0].channels, earlier.channels, own[0].name, "earlier model's channel")
            taught, other = with_memory(taught, init.memory), other or earlier.other
            kept = _kept_classes(init, taught)
        if sparse:
            config = plan.for_answers(config, bool(init), _knows_more(init, taught))
        spec = spec or plan.derive_spec(config, taught, other, earlier, kept)
        _announce(spec, dataset)
        for doubt in likely_slips(own, init.class_names if init else ()):
            _log.warning(doubt)
        estimate: Sequence[float] = ()
        if sparse or any(s.moments and s.checked < s.frames for s in dataset.split("train")):
            taught, estimate = spread(taught, spec.class_names, init, everywhere=sparse)
        if init and not (sparse or config.steps) and plan.keeps_latest(config):
            config = copy.deepcopy(config)
            config.steps = math.ceil(
                _SHARE_WITH_INIT * plan.count_updates(config, spec, taught).total
            )
        _log.info("%d steps at most", plan.count_updates(config, spec, taught).total)
        familiar = bool(init and init.run.trained_with(dataset.split("validation")))
        swap = bool(familiar and init and init.model.held_out)
        if familiar and not swap:
            _log.warning("init has seen the validation recordings, so their scores flatter it")
        return cls(spec, run, taught, Trainer(config, spec, taught), init, estimate, swap)

    def first_state(self) -> TrainState:
        state = jax.jit(self.trainer.initial_state)()
        if not self.init:
            return state
        state, held_out = warm_state(state, self.spec, self.init.model), self.init.model.held_out
        if not (self.swap and held_out):
            return state
        # Each of its two networks goes on, so that one still has not seen the validation split.
        final = state.held_out and (state.weights, state.others)
        return warm_state(state, self.spec, held_out)._replace(held_out=final)

    def decoders(self, model: Model, allowed: Sequence[Sequence[str]] | None = None) -> Decoders:
        allowed = allowed or (self.init.decoders.allowed if self.init else None)
        if not self.estimate:
            return decoders_for(model, self.dataset, allowed)
        decoders = decoders_from_answers(model, self.dataset, self.estimate, allowed)
        if self.estimate != NO_ESTIMATE:
            return decoders
        earlier = self.init.decoders.calibrations if self.init else {}
        return dataclasses.replace(decoders, calibrations=earlier)

    def memory(self) -> list[Piece]:
        return remember(self.spec, self.dataset, plan.taught(self.dataset, final=True))


def read_labels(dataset: Dataset, other: bool) -> Reading:
    """What a network and its decoders learn from. If `other`, that has the time between labels."""
    reading = with_other(dataset) if other else Reading(dataset)
    for line in reading.lines:
        _log.info(line)
    return reading


def _knows_more(init: Recognizer | None, dataset: Dataset) -> bool:
    """Whether it learnt from whole intervals, or rehearses some."""
    rehearsed = [summary for summary in dataset.summaries if summary.rehearsals]
    dense = sum(s.intervals for s in rehearsed) > sum(s.moments for s in rehearsed)
    return init is not None and (dense or not init.decoders.estimate)


def _kept_classes(init: Recognizer, dataset: Dataset) -> list[str]:
    """A class goes only if its recordings are there without it, as after a change of name."""
    names, untrained = np.array(init.class_names, object), ~init.model.spec.codebook.trained

    def labelled(summaries: Sequence[Summary]) -> np.ndarray:
        return positions(names, labelled_classes(summaries)) >= 0

    # What is remembered of a test recording is not rehearsed.
    lacking = ~labelled(plan.taught(dataset, final=True))
    lacking &= labelled(dataset.split("test")) | (not init.memory)
    if at_risk := names[lacking & ~untrained].tolist():
        _log.warning("there is nothing to rehearse, so it may forget: %s", listing(at_risk))
    return names[untrained | lacking].tolist()


def _announce(spec: ModelSpec, dataset: Dataset) -> None:
    lines = ["The data is simulated."] * dataset.simulated + describe_splits(dataset.summaries)
    lines += [f"{s.name}: {note}" for s in dataset.summaries for note in s.notes]
    if short := [s.name for s in dataset.summaries if s.frames_at(spec.rate_hz) < spec.window]:
        lines.append(f"too short for a window of {spec.window} frames: {', '.join(short)}")
    if spec.untrained:
        lines.append(
            f"no training frames, so known by attributes at most: {listing(spec.untrained)}"
        )
    shape = f"windows of {spec.window} x {len(spec.channels)} at stride {spec.stride}"
    lines.append(
        f"{spec.network}, {shape}, on {jax.device_count()} {jax.default_backend()} device(s)"
    )
    _log.info("\n".join(lines))


def _record(config: ConfigDict, dataset: Dataset, init: Recognizer | None) -> Run:
    run = Run(
        config=configs.stored(config),
        source=dataset.source,
        modality=config.modality,
        seen=seen_in(dataset),
        splits=splits_by_person(dataset.summaries),
        downloaded=dataset.source is None and dataset.kind != OWN_RECORDINGS,
        dealt=dataset.dealt,
        simulated=dataset.simulated,
    )
    return run.after(init.run) if init else run
