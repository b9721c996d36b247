"""Trains and scores a config over several seeds, and over folds of people."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

import tfds_lara
from lara_jax import storage
from lara_jax.evaluation.evaluate import evaluate
from lara_jax.training.loop import train
from tfds_lara.errors import InputError

SCORES = (
    "frame_accuracy",
    "frame_weighted_f1",
    "accuracy",
    "weighted_f1",
    "f1_at_10",
    "f1_at_25",
    "f1_at_50",
    "edit",
)


def cross_validate(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | None,
    seeds: int = 1,
    folds: int = 0,
    paper: bool = False,
) -> dict[str, Any]:
    """Writes and returns `summary.json`: each decoder's mean and standard deviation over the runs.

    Without `folds` every run uses the data's own splits. Finished runs are not trained again.
    """
    dataset = tfds_lara.prepare(data, config.modality, config.split_seed)
    people = sorted({summary.person for summary in dataset.summaries})
    splits = deal_folds(people, folds, config.split_seed) if folds else [None]
    rows: dict[str, list[dict[str, Any]]] = {}
    for fold, split in enumerate(splits):
        for seed in range(config.seed, config.seed + seeds):
            directory = Path(workdir, f"fold{fold}_seed{seed}" if folds else f"seed{seed}")
            seeded, part = copy.deepcopy(config), dataset.with_splits(split) if split else dataset
            seeded.seed = seed
            train(seeded, directory, part)
            results = evaluate(directory, part, paper=paper)
            defaults = {
                "default": results["default_decoder"],
                "default, no steps": results["default_decoder_without_steps"],
            }
            for label, name in (defaults | {name: name for name in results["decoders"]}).items():
                rows.setdefault(label, []).append(results["decoders"][name])

    def spread(values: list[float]) -> dict[str, Any]:
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
        return {"mean": float(np.mean(values)), "std": deviation, "runs": values}

    decoders = {
        label: {s: spread([run[s] for run in runs]) for s in SCORES} for label, runs in rows.items()
    }
    summary = {"seeds": seeds, "folds": folds, "simulated": dataset.simulated, "decoders": decoders}
    storage.write_json(Path(workdir, "summary.json"), summary)
    return summary


def deal_folds(people: Sequence[str], folds: int, seed: int) -> list[dict[str, str]]:
    """Tests everyone once. A fifth of the others validate, and the rest train."""
    if not 2 <= folds <= len(people) or len(people) - -(-len(people) // folds) < 2:
        raise InputError(
            f"{len(people)} people do not make {folds} folds that also train and validate"
        )
    order, dealt = np.random.default_rng(seed).permutation(people).tolist(), []
    for fold in range(folds):
        tested = order[fold::folds]
        others = [person for person in order[fold:] + order[:fold] if person not in tested]
        validating = others[: max(round(len(others) / 5), 1)]
        dealt.append(
            dict.fromkeys(others, "train")
            | dict.fromkeys(validating, "validation")
            | dict.fromkeys(tested, "test")
        )
    return dealt
