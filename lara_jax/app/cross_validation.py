"""Trains and scores a config over several seeds, and over folds of people."""

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

import tfds_lara
from lara_jax.app.evaluate import evaluate
from lara_jax.app.pages.score_tables import HEADINGS
from lara_jax.app.pages.tables import Table
from lara_jax.evaluation.scores import DecoderScores
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training.loop import train
from tfds_lara.errors import InputError
from tfds_lara.splits import for_training, never_held_out


@dataclasses.dataclass(frozen=True)
class Spread:
    mean: float
    std: float
    runs: Sequence[float]

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.std:.3f}"


@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """What `summary.json` holds: each decoder's scores over the runs."""

    seeds: int
    folds: int
    simulated: bool
    decoders: Mapping[str, Mapping[str, Spread]]

    def text(self) -> str:
        title = f"Mean ± standard deviation, {self.seeds} seed(s), {self.folds or 1} fold(s)"
        rows = [[name, *map(str, scores.values())] for name, scores in self.decoders.items()]
        columns = dict.fromkeys(["decoder", *HEADINGS.values()], "")
        return Table("summary", title + " (simulated data)" * self.simulated, columns, rows).text()


def cross_validate(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | None,
    seeds: int = 1,
    folds: int = 0,
    paper: bool = False,
) -> CrossValidation:
    """Without `folds` every run uses the data's own splits. Finished runs are not trained again."""
    dataset, root = (
        tfds_lara.prepare(data, config.modality, config.split_seed),
        Workdir(workdir).path,
    )
    people = sorted({summary.person for summary in dataset.summaries})
    taught = dict.fromkeys(never_held_out(dataset.summaries), "train")
    people = [person for person in people if person not in taught]
    found: dict[str, list[DecoderScores]] = {}
    for fold, splits in enumerate(
        deal_folds(people, folds, config.split_seed) if folds else [None]
    ):
        for seed in range(config.seed, config.seed + seeds):
            directory = root / (f"fold{fold}_" * bool(folds) + f"seed{seed}")
            seeded, part = (
                copy.deepcopy(config),
                dataset.with_splits(splits | taught) if splits else dataset,
            )
            seeded.seed, part = seed, for_training(part, config.split_seed)
            train(seeded, directory, part)
            scores = evaluate(directory, part, paper=paper)
            step_free = scores.decoders[scores.default_decoder_without_steps]
            defaults = {"default": scores.default, "default, no steps": step_free}
            for name, own in {**defaults, **scores.decoders}.items():
                found.setdefault(name, []).append(own)

    def spread(runs: list[float]) -> Spread:
        return Spread(float(np.mean(runs)), float(np.std(runs, ddof=len(runs) > 1)), runs)

    decoders = {
        name: {key: spread([getattr(run, key) for run in runs]) for key in HEADINGS}
        for name, runs in found.items()
    }
    result = CrossValidation(seeds, folds, dataset.simulated, decoders)
    files.write_json(root / "summary.json", dataclasses.asdict(result))
    return result


def deal_folds(people: Sequence[str], folds: int, seed: int) -> list[dict[str, str]]:
    """Tests everyone once. A fifth of the others validate, and the rest train."""
    order, dealt = np.random.default_rng(seed).permutation(people).tolist(), []
    if not 2 <= folds <= len(people) or len(people) - len(order[::folds]) < 2:
        raise InputError(
            f"{len(people)} people do not make {folds} folds that also train and validate"
        )
    for fold in range(folds):
        tested = order[fold::folds]
        others = [person for person in order[fold:] + order[:fold] if person not in tested]
        validating = dict.fromkeys(others[: max(round(len(others) / 5), 1)], "validation")
        dealt.append(dict.fromkeys(others, "train") | validating | dict.fromkeys(tested, "test"))
    return dealt
