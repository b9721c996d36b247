"""The 2021 paper's experiments on process steps: its Table 1 and its Figure 5."""

from collections.abc import Iterator, Sequence

import numpy as np

from lara_jax import metrics
from lara_jax.decoders.emissions import Steps
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.observations import Observations
from lara_jax.evaluation.outputs import Outputs
from lara_jax.evaluation.scores import ClassesByStep, Curve, StepNoise
from lara_jax.evaluation.scoring import frame_scores
from tfds_lara.errors import InputError

NOISE_LEVELS = np.linspace(0, 0.5, 11).round(2).tolist()
REPEATS = 10


def classes_by_step(decoders: Decoders, outputs: Outputs) -> ClassesByStep:
    windows, known = outputs.windows, _with_class_and_step(outputs)
    counts = np.zeros((len(decoders.step_names), len(outputs.class_names)), int)
    np.add.at(counts, (windows.steps[known], windows.classes[known]), 1)
    rows = zip(decoders.step_names, counts, strict=True)
    shares = {name: (row / row.sum()).tolist() for name, row in rows if row.any()}
    return ClassesByStep(shares, *metrics.information(counts))


def corrupt(steps: Steps, count: int, chances: Sequence[float], seed: int) -> Iterator[Steps]:
    """Replaces each known step, with each of these chances, by one of the other steps."""
    rng = np.random.default_rng(seed)
    others, draws = (
        (steps + rng.integers(1, max(count, 2), len(steps))) % count,
        rng.random(len(steps)),
    )
    return (np.where((steps >= 0) & (draws < chance), others, steps) for chance in chances)


def step_noise(decoders: Decoders, outputs: Outputs) -> StepNoise:
    """Each decoder's scores as more and more steps are wrong. No decoder is told how many."""
    _with_class_and_step(outputs)
    windows = Observations(outputs.windows.logits, outputs.windows.starts)
    count, found = len(outputs.class_names), []
    names = [name for name in decoders.names if decoders[name].step_evidence]
    for seed in range(REPEATS):
        for steps in corrupt(outputs.windows.steps, len(decoders.step_names), NOISE_LEVELS, seed):
            error = decoders.estimate_step_error(windows, steps)
            for name in names:
                predicted, shifts = outputs.among_labelled(decoders[name]).path(
                    windows, steps, error
                )
                scores = metrics.overall_scores(
                    metrics.confusion(outputs.classes, predicted, count)
                )
                parts = [one.pieces(predicted, shifts) for one in outputs.recordings]
                frames = frame_scores(parts, predicted, count)
                found.append((scores.weighted_f1, frames.frame_accuracy))
    values = np.reshape(found, (REPEATS, len(NOISE_LEVELS), len(names), 2)).transpose(2, 3, 0, 1)
    curves = {
        name: {
            score: Curve(repeats.mean(axis=0).tolist(), repeats.std(axis=0, ddof=1).tolist())
            for score, repeats in zip(("weighted_f1", "frame_accuracy"), own, strict=True)
        }
        for name, own in zip(names, values, strict=True)
    }
    return StepNoise(NOISE_LEVELS, REPEATS, curves)


def _with_class_and_step(outputs: Outputs) -> np.ndarray:
    if not (known := (outputs.windows.classes >= 0) & (outputs.windows.steps >= 0)).any():
        raise InputError("this experiment needs recordings with process steps")
    return known
