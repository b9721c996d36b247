"""Makes room in fitted decoders for a class that they have no window of, with no data at hand."""

import dataclasses
from typing import Any

import numpy as np

from lara_jax.decoders.classifiers import QDA, Classifier
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.durations import Durations
from lara_jax.decoders.emissions import NEVER
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.process import Process, opened
from lara_jax.decoders.record import Record
from lara_jax.decoders.table import CLASSIFIERS, DESIGNS
from lara_jax.kernels import Gaussians


def with_new_class(decoders: Decoders, codebook: Codebook, at: int) -> Decoders:
    """For a codebook with a new class at this place. The paper's plain decoders cannot, and go."""
    classifiers = {
        name: _classifier(one, codebook, at)
        for name, one in decoders.classifiers.items()
        if not CLASSIFIERS[name].paper
    }
    return dataclasses.replace(
        decoders,
        codebook=codebook,
        process=_process(decoders.process, at),
        paper_process=None,
        exponents={
            name: one for name, one in decoders.exponents.items() if not DESIGNS[name].paper
        },
        classifiers=classifiers,
        durations=decoders.durations and _durations(decoders.durations, at, codebook.other),
        records={name: _record(one, at) for name, one in decoders.records.items()},
    )


def _process(process: Process, at: int) -> Process:
    """The new class is as common as the mean class, in any step."""
    count, pairs = len(process.prior), len(process.pairs)
    prior, new = _with_share(process.prior, at, count), np.arange(count + 1) == at
    changing = 1 - process.prior @ process.transitions[-1].diagonal()
    transitions = opened(_with_zeros(process.transitions, at), new, prior, changing)
    process = process._replace(
        prior=prior,
        class_given_step=_with_share(process.class_given_step, at, count),
        transitions=transitions,
    )
    if not pairs:
        return process
    steps = np.arange(-1, len(process.step_prior))
    added, margin = np.column_stack([steps, np.full_like(steps, at)]), (0, len(steps))
    pair_prior = np.append(count * process.pair_prior, [1 / len(steps)] * len(steps)) / (count + 1)
    moves, last = np.pad(process.pair_transitions, margin), np.arange(len(pair_prior)) >= pairs
    return process._replace(
        pairs=np.vstack([process.pairs + (process.pairs >= at) * [0, 1], added]),
        pair_prior=pair_prior,
        pair_transitions=opened(moves, last, pair_prior, changing),
    )


def _durations(durations: Durations, at: int, other: bool) -> Durations:
    """It lasts as the other classes do, may follow any state, and be followed by any class."""
    changes, lengths = np.exp(durations.log_changes), durations.log_lengths
    usual = np.log(np.exp(lengths[:at]).mean(axis=0))
    changes = _with_zeros(changes, at)
    changes[:, at], changes[at, :at], changes[at, at] = 1 / at, 1, 0
    lengths = np.insert(lengths, at, usual - usual.max(), axis=0)
    if other:  # It needs the state of `other` that comes after it.
        changes = _with_zeros(changes, len(changes))
        changes[at, -1] = changes[-1, : at + 1] = 1
        lengths = np.vstack([lengths, lengths[-1]])
    changes += 1e-9
    return Durations(np.log(changes / changes.sum(axis=1, keepdims=True)), lengths)


def _classifier(classifier: Classifier, codebook: Codebook, at: int) -> Classifier:
    """It has nothing to say about the new class, and does not read that class's score."""
    arrays: dict[str, Any] = {name: np.asarray(one) for name, one in classifier.arrays.items()}
    if isinstance(classifier, QDA):
        arrays |= {
            name: np.insert(arrays[name], at, arrays[name][0], 0) for name in Gaussians._fields
        }
    by_class = "log_priors" if isinstance(classifier, QDA) else "probabilities"
    arrays[by_class] = np.insert(arrays[by_class], at, 0, axis=1)
    arrays["log_prior"] = np.insert(classifier.log_prior, at, NEVER)
    arrays["read"] = np.insert(classifier.read, at, False)
    return type(classifier)(codebook, arrays, classifier.paper)


def _record(record: Record, at: int) -> Record:
    confusion = _with_zeros(np.array(record.confusion), at)
    return Record(confusion.tolist(), *(np.insert(row, at, 0).tolist() for row in record[1:]))


def _with_share(shares: np.ndarray, at: int, classes: int) -> np.ndarray:
    return np.insert(shares * classes, at, 1, axis=-1) / (classes + 1)


def _with_zeros(matrices: np.ndarray, at: int) -> np.ndarray:
    return np.insert(np.insert(matrices, at, 0, axis=-1), at, 0, axis=-2)
