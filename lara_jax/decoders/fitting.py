"""Fits the decoders that a model and its data allow, also without each of a few folds."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from lara_jax.decoders.calibration import with_mean_confidence
from lara_jax.decoders.chains import pair_chain
from lara_jax.decoders.classifiers import PAPER_TREES
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.decoder import Exponents
from lara_jax.decoders.durations import fit_durations
from lara_jax.decoders.emissions import NetworkView
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.process import fit_process
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.steps import estimate_error
from lara_jax.decoders.table import DESIGNS, Design
from lara_jax.decoders.tuning import Trial, tune, usual_exponents
from lara_jax.threads import on_one_blas_thread
from tfds_lara.names import positions

_FOLDS, _MOST_SAMPLED = 3, 4000
_TREES, _TREES_IN_A_FOLD = 100, 30


@on_one_blas_thread
def fit_decoders(
    codebook: Codebook,
    validation: Sequences,
    training: Sequences | None = None,
    step_names: Sequence[str] = (),
    allowed: Sequence[Sequence[str]] | None = None,
    stand_in: bool = False,
) -> Decoders:
    """Fits every decoder that the model and the data allow; with very few labels, none.

    Args:
      validation: windows that the network was not trained on.
      training: more labels for priors and transitions. Their logits are not used.
      allowed: the pairs of steps that may follow each other, instead of the order in the labels.
      stand_in: whether the logits are another network's than the one that will be decoded. A
        classifier learns that one's quirks, and so is no default.
    """
    if (validation.classes >= 0).sum() < 2 * _FOLDS:
        return Decoders.unfitted(codebook, validation.logits)
    more = [training] if training else []
    names = [n for n, d in DESIGNS.items() if not d.paper and _is_possible(d, validation, more)]

    def fit(windows: Sequences, trees: int) -> Decoders:
        labels = Sequences.join([windows.without_logits(), *more])
        return _with_designs(
            _of_labels(codebook, labels, step_names, allowed), names, windows, trees
        )

    folds = _deal_folds(validation)
    trials = [
        Trial(fit(validation.select(folds != k), _TREES_IN_A_FOLD), validation.select(folds == k))
        for k in range(folds.max() + 1)
    ]
    eligible = [name for name in names if not (stand_in and DESIGNS[name].classifiers)]
    return dataclasses.replace(fit(validation, _TREES), **tune(trials, eligible))


def fit_untuned(
    codebook: Codebook,
    sample: Sequences,
    labels: Sequences,
    step_names: Sequence[str],
    allowed: Sequence[Sequence[str]] | None,
    estimate: Sequence[float],
) -> Decoders:
    """For labels that are guesses, which nothing can be tuned on. The exponents are usual ones.

    Args:
      sample: some of the windows, with their logits.
      estimate: the accuracy, which the confidence is to have as its mean, and its interval.
    """
    names = [n for n, d in DESIGNS.items() if not d.paper and _is_possible(d, sample, [labels])]
    sample = sample.select(np.arange(len(sample)) % (len(sample) // _MOST_SAMPLED + 1) == 0)
    blank = _of_labels(codebook, labels, step_names, allowed)
    decoders = _with_designs(blank, names, sample, _TREES_IN_A_FOLD)
    chances = np.exp(NetworkView(codebook).log_probs(sample.logits, sample.steps))

    def defaults(name: str) -> list[str]:
        return [name, f"{name}+steps" if f"{name}+steps" in names else name]

    return dataclasses.replace(
        decoders,
        exponents={name: usual_exponents(DESIGNS[name]) for name in names},
        calibrations=dict.fromkeys(names, with_mean_confidence(chances, estimate[0])),
        defaults=defaults("durations"),
        live={"defaults": defaults("nethmm")},
        step_error=estimate_error(blank.process, np.log(chances + 1e-9), sample.steps),
        estimate=list(estimate),
    )


def with_paper_decoders(decoders: Decoders, validation: Sequences) -> Decoders:
    """Adds the 2021 paper's plain forms, fitted on the validation windows alone."""
    names = [n for n, d in DESIGNS.items() if d.paper and _is_possible(d, validation, [])]
    sizes = len(decoders.codebook.trained), len(decoders.step_names)
    process = fit_process(validation, *sizes, paper=True)
    return _with_designs(
        dataclasses.replace(decoders, paper_process=process), names, validation, PAPER_TREES
    )


def _of_labels(
    codebook: Codebook,
    labels: Sequences,
    step_names: Sequence[str],
    allowed: Sequence[Sequence[str]] | None,
) -> Decoders:
    """The parts that need no logits, and no decoder yet."""
    classes, order = len(codebook.trained), None
    if allowed is not None:
        order = np.zeros((len(step_names) + 1,) * 2, bool)  # The last takes steps that are gone.
        order[tuple(positions([pair[end] for pair in allowed], step_names) for end in (0, 1))] = 1
        order = order[:-1, :-1]
    return Decoders(
        codebook,
        fit_process(labels, classes, len(step_names), order),
        {},
        (),
        step_names=tuple(step_names),
        allowed=allowed,
        durations=fit_durations(labels, classes, codebook.other),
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
