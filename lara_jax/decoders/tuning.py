"""Tunes and calibrates the decoders and chooses the defaults, on windows that they never saw."""

import concurrent.futures
import dataclasses
import functools
import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from lara_jax import metrics
from lara_jax.decoders.calibration import Calibration, Posteriors, fit_calibration
from lara_jax.decoders.decoder import Decoder, Exponents
from lara_jax.decoders.durations import Segmenting
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.record import Record, keep_record
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.table import DESIGNS, Design

# Accuracy counts once, and each score of classes or segments this much.
_OTHER_SCORES = 0.1
# `durations` has the fewest parts that are fitted to the validation split, so it travels best.
_HEAD_START = 0.01
# The edit score takes quadratic time, so long recordings are scored in pieces.
_LONGEST_PIECE = 6000
_WEIGHTS, _BONUSES, _BALANCES = (0.5, 1.0, 2.0, 4.0), (0.0, 0.75, 1.5, 2.0), (0.15, 0.3)


class Trial:
    """Decoders that were fitted without a fold, and that fold."""

    def __init__(self, decoders: Decoders, held_out: Sequences) -> None:
        self.decoders, self.held_out = decoders, held_out
        self.windows = Observations(held_out.logits, held_out.starts)
        self.step_error = decoders.estimate_step_error(self.windows, held_out.steps)
        self.arguments = (self.windows, held_out.steps, self.step_error)

    def decoder(self, name: str, **changes: Any) -> Decoder:
        return dataclasses.replace(self.decoders[name], **changes)


class _Tuned(NamedTuple):
    exponents: Exponents
    calibration: Calibration
    accuracy: float
    record: Record
    merit: float


def tune(trials: Sequence[Trial], eligible: Collection[str]) -> dict[str, Any]:
    """The fields of `Decoders` that the trials decide. The defaults are among the `eligible`."""
    held_out = Sequences.join([trial.held_out.without_logits() for trial in trials])
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        (offline, segmenting), (live, _) = workers.map(
            functools.partial(_tune_all, trials, held_out), (False, True)
        )
    return _fields(offline, eligible) | {
        "live": _fields(live, eligible),
        "records": {name: one.record for name, one in offline.items()},
        "segmenting": segmenting,
        "step_error": float(np.mean([trial.step_error for trial in trials])),
    }


def _tune_all(
    trials: Sequence[Trial], held_out: Sequences, causal: bool
) -> tuple[dict[str, _Tuned], Segmenting]:
    tuned, segmenting = dict[str, _Tuned](), Segmenting()
    for name in trials[0].decoders.names:
        design = DESIGNS[name]
        twin = tuned[design.twin].exponents if design.twin else None
        exponents, posteriors = _best_exponents(trials, held_out, name, twin, causal)
        decoders = [trial.decoder(name, exponents=exponents) for trial in trials]
        if design.durations and not (design.twin or causal):
            segmenting = _best_segmenting(trials, held_out, decoders)
        classes = _classes(trials, decoders, segmenting, causal)
        accuracy = float((classes == held_out.classes)[held_out.classes >= 0].mean())
        # A stream gives each window a confidence of its own.
        starts = held_out.starts | causal
        calibration = fit_calibration(posteriors, classes, held_out.classes, starts)
        score = merit(held_out, classes) + _HEAD_START * (design.durations and not causal)
        record = keep_record(held_out, classes, posteriors.shape[1])
        tuned[name] = _Tuned(exponents, calibration, accuracy, record, score)
    return tuned, segmenting


def merit(truth: Sequences, classes: Int[np.ndarray, " windows"]) -> float:
    """For frames and segments together: accuracy, macro F1, F1@50, edit and the segments' count."""
    count = int(max(truth.classes.max(), classes.max())) + 1
    overall = metrics.overall_scores(metrics.confusion(truth.classes, classes, count))
    cuts = np.union1d(np.flatnonzero(truth.starts), range(0, len(truth), _LONGEST_PIECE))[1:]
    *_, f1, edit = metrics.segment_scores(
        zip(*(np.split(row, cuts) for row in (truth.classes, classes)), strict=True)
    )
    true, found = (
        len(metrics.runs(row[truth.classes >= 0])[0]) for row in (truth.classes, classes)
    )
    miscount = abs(found - true) / max(found, true)
    return overall.accuracy + _OTHER_SCORES * (overall.macro_f1 + f1 + edit - miscount)


def _fields(tuned: Mapping[str, _Tuned], eligible: Collection[str]) -> dict[str, Any]:
    step_free = [name for name in eligible if not DESIGNS[name].twin]
    return {
        "exponents": {name: one.exponents for name, one in tuned.items()},
        "calibrations": {name: one.calibration for name, one in tuned.items()},
        "validation_accuracy": {name: one.accuracy for name, one in tuned.items()},
        "defaults": [max(among, key=lambda n: tuned[n].merit) for among in (step_free, eligible)],
    }


def _best_exponents(
    trials: Sequence[Trial], truth: Sequences, name: str, twin: Exponents | None, causal: bool
) -> tuple[Exponents, Posteriors]:
    """By the Brier score, which is steadier than accuracy."""

    def posteriors(exponents: Exponents) -> Posteriors:
        decoders = (trial.decoder(name, exponents=exponents) for trial in trials)
        parts = (d.posteriors(*t.arguments, causal) for d, t in zip(decoders, trials, strict=True))
        return np.concatenate(list(parts))

    found = ((exponents, posteriors(exponents)) for exponents in _candidates(DESIGNS[name], twin))
    return min(found, key=lambda pair: _brier(pair[1], truth.classes))


def _brier(posteriors: Posteriors, truth: Int[np.ndarray, " windows"]) -> float:
    """The labelled windows' squared error, less a constant."""
    own = posteriors[truth >= 0]
    return float(np.square(own).sum() - 2 * own[np.arange(len(own)), truth[truth >= 0]].sum())


def usual_exponents(design: Design) -> Exponents:
    """From the middle of the candidates."""
    if design.classifiers:
        return Exponents(0.06, 0.2, steps=0.2) if design.chain else Exponents(0.15, 0.9)
    return Exponents(0.4, prior=0.4, steps=0.2) if design.chain else Exponents()


def _candidates(design: Design, twin: Exponents | None) -> list[Exponents]:
    if twin:
        # The other exponents are the step-free twin's, which a window without a step thus gets.
        grid = (0.05, 0.1, 0.2, 0.4, 1.0) if design.chain else (0.5, 1.0, 1.5, 2.0)
        return [twin._replace(steps=power) for power in grid]
    if design.classifiers:
        own = (0.02, 0.06, 0.2, 0.6) if design.chain else (0.05, 0.15, 0.4, 1.0)
        network = (0.05, 0.2, 0.6) if design.chain else (0.0, 0.5, 0.9)
        return list(itertools.starmap(Exponents, itertools.product(own, network)))
    if design.chain:
        # A network with long context has used the prior well, so dividing it out is optional.
        tempering = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
        return [Exponents(own, prior=own * kept) for own in tempering for kept in (0, 1)]
    return [Exponents()]


def _best_segmenting(
    trials: Sequence[Trial], truth: Sequences, decoders: Sequence[Decoder]
) -> Segmenting:
    merits: dict[Segmenting, float] = {}

    def merit_of(segmenting: Segmenting) -> float:
        return merit(truth, _classes(trials, decoders, segmenting, causal=False))

    def best_with(candidates: Sequence[Segmenting]) -> Segmenting:
        # A path keeps one core busy.
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            merits.update(zip(candidates, pool.map(merit_of, candidates), strict=True))
        return max(merits, key=merits.__getitem__)

    best = best_with(list(itertools.starmap(Segmenting, itertools.product(_WEIGHTS, _BONUSES))))
    return best_with([best._replace(balance=balance) for balance in _BALANCES])


def _classes(
    trials: Sequence[Trial], decoders: Sequence[Decoder], segmenting: Segmenting, causal: bool
) -> Int[np.ndarray, " windows"]:
    decoders = [dataclasses.replace(decoder, segmenting=segmenting) for decoder in decoders]
    return np.concatenate(
        [d.path(*t.arguments, causal).classes for d, t in zip(decoders, trials, strict=True)]
    )
