"""Fits a workdir's decoders and scores them on a split."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

import tfds_lara
from lara_jax import storage
from lara_jax.decoders import lattice
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders
from lara_jax.decoders.process import read_allowed
from lara_jax.evaluation import experiments, scoring
from lara_jax.evaluation.outputs import UNKNOWN_STEP, Outputs, run_split
from lara_jax.model import Model
from lara_jax.reports.evaluation import write_evaluation_report
from lara_jax.workdir import Run, Workdir
from tfds_lara.dataset import Dataset, describe_splits
from tfds_lara.errors import InputError
from tfds_lara.names import vocabulary

_log = logging.getLogger(__name__)


def evaluate(
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset | None = None,
    split: str = "test",
    *,
    paper: bool = False,
    transitions: Path | None = None,
    classes_by_step: bool = False,
    step_noise: bool = False,
) -> dict[str, Any]:
    """Writes `eval/SPLIT/metrics.json` and `report.html` in the workdir, and returns the metrics.

    The decoders are fitted anew on the data's validation split and stored. Data without one is
    scored with the stored decoders.

    Args:
      data: the data that the run trained on, by default.
      paper: whether to add the 2021 paper's plain decoders.
      transitions: a CSV file of the steps that may follow each other.
      classes_by_step, step_noise: whether to run these experiments.
    """
    directory = Workdir(workdir)
    run = directory.read_run()
    with directory.locked():
        model, identity = directory.read_model(), directory.model_notes()["identity"]
        dataset = _open(run, data)
        if not dataset.split(split):
            raise InputError(f"the data has no {split} recordings")
        decoders, validation = _fit(model, dataset, transitions, paper)
        decoders = decoders or Decoders.load(directory.decoders_file, model.spec, identity)
        outputs, notes = (
            validation
            if split == "validation"
            else run_split(model, dataset, split, decoders.step_names)
        )
        if outputs is None or (outputs.classes < 0).all():
            raise InputError("\n".join([f"the {split} split has no labelled window", *notes]))

        results, predicted = _score(decoders, outputs, classes_by_step, step_noise)
        results |= {"split": split, "data": dataset.kind, "simulated": dataset.simulated}
        results["notes"] = _caveats(run, dataset, split) + notes + results["notes"]
        if validation[0]:
            decoders.save(directory.decoders_file, identity)
        folder = directory.path / "eval" / split
        write_evaluation_report(
            folder, results, outputs.recordings, predicted, directory.read_history()
        )
        storage.write_json(folder / "metrics.json", results)
    _log.info("wrote %s and report.html", folder / "metrics.json")
    return results


def _open(run: Run, data: str | os.PathLike[str] | Dataset | None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    dataset = tfds_lara.prepare(data or run.source, run.modality, run.config.get("split_seed", 0))
    if (dataset.dealt and run.splits) or (run.dealt and dataset.source == run.source):
        # Dealing again could put someone whom the network has seen among the test people.
        return dataset.with_splits({person: splits[0] for person, splits in run.splits.items()})
    return dataset


def _fit(
    model: Model, dataset: Dataset, transitions: Path | None, paper: bool
) -> tuple[Decoders | None, tuple[Outputs | None, list[str]]]:
    seen = [*dataset.split("train"), *dataset.split("validation")]
    steps = vocabulary(
        name for summary in seen for name, frames in summary.step_frames.items() if frames
    )
    allowed = read_allowed(transitions, steps) if transitions else None
    validation = run_split(model, dataset, "validation", steps)
    if validation[0] is None:
        return None, validation
    training, _ = run_split(model, dataset, "train", steps, logits=False)
    decoders = fit_decoders(
        model.spec,
        validation[0].windows,
        training.windows if training else None,
        steps,
        allowed,
        paper,
    )
    return decoders, validation


def _score(
    decoders: Decoders, outputs: Outputs, classes_by_step: bool, step_noise: bool
) -> tuple[dict[str, Any], np.ndarray]:
    """The metrics, and the default decoder's predictions."""
    spec, windows = decoders.spec, outputs.windows
    has_steps = windows.steps >= 0
    if (classes_by_step or step_noise) and not (has_steps & (windows.classes >= 0)).any():
        raise InputError("this experiment needs recordings with process steps")
    evidence = decoders.observe(decoders.weights, windows.logits)
    error = decoders.estimate_step_error(evidence, windows.steps)
    scores, predictions = {}, {}
    for name in decoders.weights:
        reports = decoders.report(name, windows.steps, error)
        [log_probs] = lattice.solve([decoders.lattice(name, evidence, windows.starts, reports)])
        predictions[name] = decoders.class_probabilities(name, log_probs).argmax(axis=1)
        scores[name] = scoring.decoder_scores(spec, outputs, predictions[name])
        scores[name]["validation_accuracy"] = decoders.validation_accuracy.get(name)
        if (steps := decoders.inferred_steps(name, log_probs)) is not None and has_steps.any():
            scores[name]["step_accuracy"] = float((steps == windows.steps)[has_steps].mean())

    default, notes = decoders.choose(None, bool(has_steps.any())), []
    unknown = int((windows.steps == UNKNOWN_STEP).sum())
    if unknown or (decoders.step_names and not has_steps.all()):
        missing = f"{(~has_steps).sum()} of {len(windows)} windows were decoded without a step"
        notes.append(f"{missing}; {unknown} of them name a step that the decoders never saw")
    results = {
        "default_decoder": default,
        "default_decoder_without_steps": decoders.choose(None, with_steps=False),
        "decoders": scores,
        "class_names": list(spec.class_names),
        "attributes": scoring.attribute_scores(spec, outputs),
        "windows": int((outputs.classes >= 0).sum()),
        "windows_without_step": int((~has_steps).sum()),
        "estimated_step_error": error,
        "notes": notes,
    }
    if classes_by_step:
        results["classes_by_step"] = experiments.classes_by_step(decoders, windows)
    if step_noise:
        results["step_noise"] = experiments.step_noise(decoders, outputs, evidence)
    return results, predictions[default]


def _caveats(run: Run, dataset: Dataset, split: str) -> list[str]:
    notes = [
        "The data is simulated: these scores say nothing about real recordings."
    ] * dataset.simulated
    notes += describe_splits(dataset.summaries)
    scored = {summary.person for summary in dataset.split(split)}
    if split != "test":
        notes.append(
            f"the {split} split shaped the model and the decoders, so its scores flatter them"
        )
    elif dataset.source != run.source and (
        seen := sorted(p for p in scored if run.splits.get(p, ["test"]) != ["test"])
    ):
        notes.append(
            f"named in the training data too, so the score is not for new people: {', '.join(seen)}"
        )
    return notes
