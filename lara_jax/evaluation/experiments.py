"""The 2021 paper's experiments on process steps: its Table 1 and its Figure 5."""

from typing import Any

import numpy as np
from jaxtyping import Int

from lara_jax.decoders import lattice
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.lattice import Evidence
from lara_jax.decoders.sequences import Sequences
from lara_jax.decoders.table import DECODERS
from lara_jax.evaluation import metrics, scoring
from lara_jax.evaluation.outputs import Outputs

NOISE_LEVELS = np.linspace(0, 0.5, 11).round(2)
REPEATS = 10
NOISE_SCORES = ("weighted_f1", "frame_accuracy")


def classes_by_step(decoders: Decoders, windows: Sequences) -> dict[str, Any]:
    """Each step's distribution of classes, and the information that the step gives."""
    known = (windows.classes >= 0) & (windows.steps >= 0)
    counts = np.zeros((len(decoders.step_names), len(decoders.spec.class_names)), int)
    np.add.at(counts, (windows.steps[known], windows.classes[known]), 1)
    shares = {
        name: (row / row.sum()).tolist()
        for name, row in zip(decoders.step_names, counts, strict=True)
        if row.any()
    }
    return {"shares": shares, **metrics.information(counts)}


def corrupt(
    steps: Int[np.ndarray, " windows"], count: int, chance: float, rng: np.random.Generator
) -> Int[np.ndarray, " windows"]:
    """Replaces each known step, with this chance, by one of the other steps."""
    others = (steps + rng.integers(1, max(count, 2), len(steps))) % count
    return np.where((steps >= 0) & (rng.random(len(steps)) < chance), others, steps)


def step_noise(
    decoders: Decoders, outputs: Outputs, evidence: Evidence, seed: int = 0
) -> dict[str, Any]:
    """Each decoder's scores as more and more steps are wrong. No decoder is told how many."""
    windows, rng = outputs.windows, np.random.default_rng(seed)
    names = [name for name in decoders.weights if DECODERS[name].steps]
    results: dict[str, list[list[dict[str, float]]]] = {name: [] for name in names}
    for _ in range(REPEATS):
        versions = [corrupt(windows.steps, len(decoders.step_names), p, rng) for p in NOISE_LEVELS]
        errors = [decoders.estimate_step_error(evidence, steps) for steps in versions]
        for name in names:
            reports = (
                decoders.report(name, *version) for version in zip(versions, errors, strict=True)
            )
            lattices = [
                decoders.lattice(name, evidence, windows.starts, report) for report in reports
            ]
            predicted = decoders.class_probabilities(name, lattice.solve(lattices)).argmax(axis=-1)
            results[name].append(
                [
                    scoring.headline(outputs, row, len(decoders.spec.class_names))
                    for row in predicted
                ]
            )

    def summary(name: str, score: str) -> dict[str, list[float]]:
        values = np.array([[level[score] for level in repeat] for repeat in results[name]])
        return {"mean": values.mean(axis=0).tolist(), "std": values.std(axis=0, ddof=1).tolist()}

    curves = {name: {score: summary(name, score) for score in NOISE_SCORES} for name in names}
    return {"levels": NOISE_LEVELS.tolist(), "repeats": REPEATS, "decoders": curves}
