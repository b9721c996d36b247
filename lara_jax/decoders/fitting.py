"""Fits the decoders, tunes their weights and chooses the default, by cross-validation."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Int

from lara_jax.decoders import lattice
from lara_jax.decoders.fitted import Decoders, sources_of
from lara_jax.decoders.lattice import Weights
from lara_jax.decoders.process import fit_process
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.sources import SOURCES, TREES
from lara_jax.decoders.table import DECODERS, Recipe
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError

_FOLDS = 3
# Without a chain, flicker multiplies the segments that a time study counts.
_CHAIN_BONUS = 0.01
_TREES_IN_A_FOLD = 60


def fit_decoders(
    spec: ModelSpec,
    validation: Sequences,
    training: Sequences | None = None,
    step_names: Sequence[str] = (),
    allowed: Bool[np.ndarray, "steps steps"] | None = None,
    paper: bool = False,
) -> Decoders:
    """Fits every decoder that the model and the data allow.

    Args:
      validation: windows that the network was not trained on.
      training: more labels for priors and transitions. Their logits are not used.
      allowed: which step may follow which, instead of the order in the labels.
      paper: whether to add the paper's plain forms.
    """
    if (validation.classes >= 0).sum() < 2 * _FOLDS:
        raise InputError("the validation split has too few labelled windows to fit decoders")
    sizes = (len(spec.class_names), len(step_names))
    labels = [validation.without_logits(), *([training] if training else [])]
    names = [name for name, recipe in DECODERS.items() if _is_possible(recipe, spec, labels, paper)]
    tuned = [name for name in names if not DECODERS[name].paper]

    folds = _deal_folds(validation)
    trials = []
    for fold in range(folds.max() + 1):
        others = validation.select(folds != fold)
        seen = [others.without_logits(), *labels[1:]]
        decoders = _fit(spec, tuned, others, seen, step_names, allowed, _TREES_IN_A_FOLD)
        trials.append(_Trial(decoders, tuned, validation.select(folds == fold)))
    weights, hits = _cross_validate(trials, tuned)
    accuracy = {name: hits[name] / int((validation.classes >= 0).sum()) for name in tuned}

    fitted = _fit(spec, names, validation, labels, step_names, allowed, TREES)
    paper_process = (
        {"paper_process": fit_process(validation, *sizes, paper=True)._asdict()} if paper else {}
    )
    merit = {name: accuracy[name] + _CHAIN_BONUS * bool(DECODERS[name].chain) for name in tuned}
    step_free = [name for name in tuned if not DECODERS[name].steps]
    return dataclasses.replace(
        fitted,
        weights={name: weights.get(name) or _paper_weights(DECODERS[name]) for name in names},
        parts={**fitted.parts, **paper_process},
        defaults=[max(among, key=merit.__getitem__) for among in (step_free, tuned)],
        step_error=float(np.mean([trial.step_error for trial in trials])),
        validation_accuracy=accuracy,
    )


def _is_possible(recipe: Recipe, spec: ModelSpec, labels: Sequence[Sequences], paper: bool) -> bool:
    stepped = [((part.steps >= 0) & (part.classes >= 0)).any() for part in labels]
    heads = {
        "softmax": spec.class_outputs,
        "gdap": spec.attribute_outputs,
        "nearest": spec.attribute_outputs,
    }
    if not heads.get(recipe.source, True) or (recipe.paper and not paper):
        return False
    if recipe.steps and (recipe.paper or SOURCES[recipe.source].step_free):
        return bool(stepped[0])
    return any(stepped) or not (recipe.steps or recipe.chain == "pairs")


def _fit(
    spec: ModelSpec,
    names: Sequence[str],
    windows: Sequences,
    labels: Sequence[Sequences],
    step_names: Sequence[str],
    allowed: np.ndarray | None,
    trees: int,
) -> Decoders:
    """Decoders with their sources and process, but no weights yet."""
    labelled, steps = windows.select(windows.classes >= 0), len(step_names)
    fits = {source: SOURCES[source].fit for source in sources_of(names)}
    parts = {source: fit(spec, labelled, steps, trees) for source, fit in fits.items() if fit}
    parts["process"] = fit_process(
        Sequences.join(labels), len(spec.class_names), steps, allowed
    )._asdict()
    return Decoders(spec, {}, parts, (), tuple(step_names))


def _deal_folds(windows: Sequences) -> Int[np.ndarray, " windows"]:
    """Folds by person; by recording if there is one person; by time if there is one recording."""
    labelled = windows.classes >= 0
    for groups in (windows.people, windows.recordings):
        if len(distinct := np.unique(groups[labelled])) > 1:
            return np.searchsorted(distinct, groups) % min(len(distinct), _FOLDS)
    return (np.cumsum(labelled) - 1).clip(0) * _FOLDS // labelled.sum()


def _candidates(name: str, tuned: Mapping[str, Weights]) -> list[Weights]:
    recipe = DECODERS[name]
    if recipe.steps:
        # The other weights are the step-free twin's, which a window without a step thus gets.
        twin = tuned[name.removesuffix("+steps")]
        grid = (0.05, 0.1, 0.2, 0.4, 1.0) if recipe.chain else (0.5, 1.0, 1.5, 2.0)
        return [twin._replace(steps=weight) for weight in grid]
    if SOURCES[recipe.source].fit:
        own = (0.02, 0.06, 0.2, 0.6) if recipe.chain else (0.05, 0.15, 0.4, 1.0)
        network = (0.05, 0.2, 0.6) if recipe.chain else (0.0, 0.5, 0.9)
        return list(itertools.starmap(Weights, itertools.product(own, network)))
    if recipe.chain:
        # A network with long context has used the prior well, so dividing it out is optional.
        tempering = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
        return [Weights(own, prior=own * kept) for own in tempering for kept in (0, 1)]
    return [Weights()]


def _paper_weights(recipe: Recipe) -> Weights:
    """Only the paper's QDA takes steps as a prior; its HMM and its forest have their own ways."""
    return Weights(steps=float(not (recipe.chain or SOURCES[recipe.source].step_free)))


class _Trial:
    """Decoders that were fitted without a fold, and that fold."""

    def __init__(self, decoders: Decoders, names: Sequence[str], held_out: Sequences) -> None:
        self._decoders, self._windows = decoders, held_out
        self._evidence = decoders.observe(names, held_out.logits)
        self.step_error = decoders.estimate_step_error(self._evidence, held_out.steps)

    def score(self, name: str, candidates: Sequence[Weights]) -> np.ndarray:
        """The Brier score, which is steadier than accuracy, and the hits of each candidate."""
        decoders, windows = self._decoders, self._windows
        reports = decoders.report(name, windows.steps, self.step_error)
        lattices = [
            decoders.lattice(name, self._evidence, windows.starts, reports, w) for w in candidates
        ]
        labelled = windows.classes >= 0
        probabilities = decoders.class_probabilities(name, lattice.solve(lattices))[:, labelled]
        truth = windows.classes[labelled]
        errors = probabilities - np.eye(probabilities.shape[-1], dtype=np.float32)[truth]
        return np.stack(
            [np.square(errors).sum(axis=(1, 2)), (probabilities.argmax(-1) == truth).sum(1)]
        )


def _cross_validate(
    trials: Sequence[_Trial], names: Sequence[str]
) -> tuple[dict[str, Weights], dict[str, float]]:
    """Each decoder's best weights, and its hits on the held-out folds."""
    weights: dict[str, Weights] = {}
    right = {}
    for name in names:
        candidates = _candidates(name, weights)
        losses, hits = np.stack([trial.score(name, candidates) for trial in trials], axis=1)
        weights[name] = candidates[losses.sum(axis=0).argmin()]
        # A fold is scored with the weights that the other folds prefer.
        chosen = (losses.sum(axis=0) - losses).argmin(axis=1)
        right[name] = float(hits[np.arange(len(hits)), chosen].sum())
    return weights, right
