"""Fits the decoders, tunes their exponents and chooses the default, by cross-validation."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int

from lara_jax.decoders.chains import pair_chain
from lara_jax.decoders.classifiers import TREES
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.decoder import Exponents
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.process import fit_process
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.table import DESIGNS, Design
from tfds_lara.names import positions

_FOLDS = 3
# Without a chain, flicker multiplies the segments that a time study counts.
_CHAIN_BONUS = 0.01
_TREES_IN_A_FOLD = 60


def fit_decoders(
    codebook: Codebook,
    validation: Sequences,
    training: Sequences | None = None,
    step_names: Sequence[str] = (),
    allowed: Sequence[Sequence[str]] | None = None,
) -> Decoders:
    """Fits every decoder that the model and the data allow; with very few labels, none.

    Args:
      validation: windows that the network was not trained on.
      training: more labels for priors and transitions. Their logits are not used.
      allowed: the pairs of steps that may follow each other, instead of the order in the labels.
    """
    if (labelled := int((validation.classes >= 0).sum())) < 2 * _FOLDS:
        return Decoders.unfitted(codebook, validation.logits)
    more = [training] if training else []
    names = [n for n, d in DESIGNS.items() if not d.paper and _is_possible(d, validation, more)]
    order = None
    if allowed is not None:
        order = np.zeros((len(step_names) + 1,) * 2, bool)  # The last takes steps that are gone.
        order[tuple(positions([pair[end] for pair in allowed], step_names) for end in (0, 1))] = 1
        order = order[:-1, :-1]

    def fit(windows: Sequences, trees: int) -> Decoders:
        labels = Sequences.join([windows.without_logits(), *more])
        process = fit_process(labels, len(codebook.trained), len(step_names), order)
        blank = Decoders(codebook, process, {}, (), step_names=tuple(step_names), allowed=allowed)
        return _with_designs(blank, names, windows, trees)

    folds = _deal_folds(validation)
    trials = [
        _Trial(fit(validation.select(folds != k), _TREES_IN_A_FOLD), validation.select(folds == k))
        for k in range(folds.max() + 1)
    ]
    exponents: dict[str, Exponents] = {}
    accuracy = {}
    for name in names:
        candidates = _candidates(DESIGNS[name], exponents)
        losses, hits = np.stack([trial.score(name, candidates) for trial in trials], axis=1)
        exponents[name] = candidates[losses.sum(axis=0).argmin()]
        # A fold is scored with the exponents that the other folds prefer.
        chosen = (losses.sum(axis=0) - losses).argmin(axis=1)
        accuracy[name] = float(hits[np.arange(len(hits)), chosen].sum()) / labelled

    merit = {name: accuracy[name] + _CHAIN_BONUS * bool(DESIGNS[name].chain) for name in names}
    step_free = [name for name in names if not DESIGNS[name].twin]
    return dataclasses.replace(
        fit(validation, TREES),
        exponents=exponents,
        defaults=[max(among, key=merit.__getitem__) for among in (step_free, names)],
        step_error=float(np.mean([trial.step_error for trial in trials])),
        validation_accuracy=accuracy,
    )


def with_paper_decoders(decoders: Decoders, validation: Sequences) -> Decoders:
    """Adds the 2021 paper's plain forms, fitted on the validation windows alone."""
    names = [n for n, d in DESIGNS.items() if d.paper and _is_possible(d, validation, [])]
    sizes = len(decoders.codebook.trained), len(decoders.step_names)
    process = fit_process(validation, *sizes, paper=True)
    return _with_designs(
        dataclasses.replace(decoders, paper_process=process), names, validation, TREES
    )


def _is_possible(design: Design, validation: Sequences, more: Sequence[Sequences]) -> bool:
    parts = [validation] if design.stepped else [validation, *more]
    stepped = any(((part.steps >= 0) & (part.classes >= 0)).any() for part in parts)
    needs_steps = design.twin or design.chain is pair_chain
    return design.head in (None, *validation.logits) and (stepped or not needs_steps)


def _with_designs(
    decoders: Decoders, names: Sequence[str], windows: Sequences, trees: int
) -> Decoders:
    """Adds these decoders, untuned. The paper's take steps in their emission or chain alone."""
    labelled, steps = windows.select(windows.classes >= 0), len(decoders.step_names)
    classifiers = {
        name: kind.fit(decoders.codebook, labelled, steps * on_steps, paper, trees)
        for name, kind, paper, on_steps in {c: 0 for n in names for c in DESIGNS[n].classifiers}
    }
    exponents = {name: Exponents(steps=float(not DESIGNS[name].paper)) for name in names}
    return dataclasses.replace(
        decoders,
        classifiers={**decoders.classifiers, **classifiers},
        exponents={**decoders.exponents, **exponents},
    )


def _deal_folds(windows: Sequences) -> Int[np.ndarray, " windows"]:
    """Folds by person; by recording if there is one person; by time if there is one recording."""
    labelled = windows.classes >= 0
    for groups in (windows.people, windows.recordings):
        if len(distinct := np.unique(groups[labelled])) > 1:
            return np.searchsorted(distinct, groups) % min(len(distinct), _FOLDS)
    return (np.cumsum(labelled) - 1).clip(0) * _FOLDS // labelled.sum()


def _candidates(design: Design, tuned: Mapping[str, Exponents]) -> list[Exponents]:
    if design.twin:
        # The other exponents are the step-free twin's, which a window without a step thus gets.
        grid = (0.05, 0.1, 0.2, 0.4, 1.0) if design.chain else (0.5, 1.0, 1.5, 2.0)
        return [tuned[design.twin]._replace(steps=power) for power in grid]
    if design.classifiers:
        own = (0.02, 0.06, 0.2, 0.6) if design.chain else (0.05, 0.15, 0.4, 1.0)
        network = (0.05, 0.2, 0.6) if design.chain else (0.0, 0.5, 0.9)
        return list(itertools.starmap(Exponents, itertools.product(own, network)))
    if design.chain:
        # A network with long context has used the prior well, so dividing it out is optional.
        tempering = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
        return [Exponents(own, prior=own * kept) for own in tempering for kept in (0, 1)]
    return [Exponents()]


class _Trial:
    """Decoders that were fitted without a fold, and that fold."""

    def __init__(self, decoders: Decoders, held_out: Sequences) -> None:
        self._decoders, self._held_out = decoders, held_out
        self._windows = Observations(held_out.logits, held_out.starts)
        self.step_error = decoders.estimate_step_error(self._windows, held_out.steps)

    def score(self, name: str, candidates: Sequence[Exponents]) -> np.ndarray:
        """The Brier score, which is steadier than accuracy, and the hits of each candidate."""
        truth, results = self._held_out.classes, []
        for exponents in candidates:
            decoder = dataclasses.replace(self._decoders[name], exponents=exponents)
            decoded = decoder.decode(self._windows, self._held_out.steps, self.step_error)
            errors = decoded.posteriors - (truth[:, None] == np.arange(len(decoder.prior)))
            results.append((np.square(errors[truth >= 0]).sum(), (decoded.classes == truth).sum()))
        return np.transpose(results)
