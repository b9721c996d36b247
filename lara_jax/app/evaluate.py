"""Scores a workdir on a split of some data, and writes the results into it."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import tfds_lara
from lara_jax.answers.estimate import describe_estimate
from lara_jax.app.pages.evaluation import evaluation_files
from lara_jax.decoders.fitting import with_paper_decoders
from lara_jax.decoders.observations import Observations
from lara_jax.evaluation import experiments
from lara_jax.evaluation.outputs import run_split
from lara_jax.evaluation.scores import Scores
from lara_jax.evaluation.scoring import score
from lara_jax.run import Run
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training.course import read_labels
from lara_jax.training.finishing import decoders_for, known_steps, profile_for
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.names import listing, positions
from tfds_lara.splits import describe_splits
from tfds_lara.tables import read_header, read_table

_log = logging.getLogger(__name__)


def evaluate(
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset | None = None,
    split: str = "test",
    *,
    refit: bool = False,
    live: bool = False,
    paper: bool = False,
    transitions: Path | None = None,
    classes_by_step: bool = False,
    step_noise: bool = False,
) -> Scores:
    """Writes `eval/SPLIT/metrics.json` and `report.html` in the workdir, and returns the scores.

    Args:
      data: the data that the run trained on, by default.
      refit: whether to fit the decoders anew on the data's validation split, and store them.
      live: whether to score the decoders as a stream runs them, into `eval/SPLIT_live`.
      paper: whether to add the 2021 paper's plain decoders.
      transitions: a CSV file of the steps that may follow each other.
      classes_by_step, step_noise: whether to run these experiments.
    """
    directory = Workdir(workdir)
    spec, run = directory.read_run()
    with directory.locked() if refit else contextlib.nullcontext():
        model, identity = directory.read_model(spec)
        dataset, notes = _open(run, data, spec.class_names, fitting=refit)
        decoders = directory.read_decoders(spec, identity, quiet=True)
        if not dataset.split(split):
            notes += [describe_estimate(decoders.estimate)] if decoders.estimate else []
            raise InputError("\n".join([f"the data has no {split} recordings", *notes]))
        if not run.trained_with(dataset.split("validation")):
            model = dataclasses.replace(model, held_out=None)  # These need no stand-in.
        profile = directory.read_profile(spec)
        unfitted = not decoders.is_fitted and dataset.split("validation")
        if refit or transitions or unfitted:
            allowed = _read_allowed(transitions, known_steps(dataset)) if transitions else None
            taught = read_labels(dataset, spec.other).dataset
            decoders = decoders_for(model, taught, allowed or decoders.allowed)
            profile = profile or (profile_for(spec, taught) if refit else None)
            notes += ["these decoders serve this score alone; --refit stores them"] * (not refit)
        if paper:
            if not (
                validation := run_split(
                    model.before_final_fit, dataset, "validation", decoders.step_names
                )
            ):
                raise InputError("--paper needs validation recordings to fit its decoders on")
            decoders = with_paper_decoders(decoders, validation.windows)

        if split == "validation" and model.held_out:
            model = model.held_out
            notes.append("these are the scores of the network before its final fit on this split")
        outputs = run_split(model, dataset, split, decoders.step_names, profile, live)
        if outputs is None or (outputs.classes < 0).all():
            raise InputError(
                f"the {split} split has no window of {spec.window} frames that a person labelled"
            )
        scored = decoders.for_streams() if live else decoders
        scores = score(spec, scored, outputs, causal=live)
        scores = dataclasses.replace(
            scores,
            split=split,
            data=dataset.kind,
            simulated=dataset.simulated,
            notes=[*_caveats(run, dataset, split), *notes, *scores.notes],
            classes_by_step=experiments.classes_by_step(decoders, outputs)
            if classes_by_step
            else None,
            step_noise=experiments.step_noise(decoders, outputs) if step_noise else None,
        )
        if refit:
            directory.write_run(spec, run.refitted(dataset))
            directory.write_profile(profile)
            directory.write_decoders(decoders, identity)

    windows = Observations(outputs.windows.logits, outputs.windows.starts)
    default = outputs.among_labelled(scored[scores.default_decoder])
    path = default.path(windows, outputs.windows.steps, causal=live)
    contents = evaluation_files(scores, outputs.recordings, path, directory.read_history())
    folder = directory.path / "eval" / (split + "_live" * live)
    for name, content in contents.items():
        files.write_bytes(folder / name, content)
    files.write_json(folder / "metrics.json", scores.to_json())
    for pattern in ("confusion_*_table.csv", "classes_by_step_table.csv", "step_noise*"):
        for earlier in folder.glob(pattern):
            if earlier.name not in contents:
                earlier.unlink(missing_ok=True)
    _log.info("wrote %s and report.html", folder / "metrics.json")
    return scores


def _open(
    run: Run,
    data: str | os.PathLike[str] | Dataset | None,
    class_names: Sequence[str],
    fitting: bool,
) -> tuple[Dataset, list[str]]:
    """The data, with all that shaped the model in the split in which it did, and notes on that."""
    if not isinstance(data, Dataset):
        if data is None and run.source is None and not run.downloaded:
            raise InputError("this model names no data of its own: give --data")
        data = tfds_lara.prepare(data or run.source, run.modality, run.split_seed)
    placed = run.placed(data, class_names, fitting)
    lost = {s.name for s in data.split("test")} - {
        s.part_of or s.name for s in placed.split("test")
    }
    note = f"not scored as test data, as they shaped the model: {listing(sorted(lost))}"
    return placed, [note] * bool(lost and not (fitting and data.dealt))


def _read_allowed(path: Path, step_names: Sequence[str]) -> list[tuple[str, ...]]:
    """Reads a CSV file with the columns `from` and `to`: the steps that may follow each other."""
    table = read_table(File(path), read_header(File(path), keys=("from",)))
    columns = [table.header.require(name) for name in ("from", "to")]
    for column in columns:
        unknown = positions(table.text(column), step_names) < 0
        table.refuse(unknown, column, f"is not among the data's steps ({listing(step_names)})")
    return list(zip(*map(table.text, columns), strict=True))


def _caveats(run: Run, dataset: Dataset, split: str) -> list[str]:
    simulated = "The data is simulated: these scores say nothing about real recordings."
    others = run.shaped_by([s for s in dataset.summaries if s.split != split])
    notes = [simulated] * dataset.simulated + describe_splits([*others, *dataset.split(split)])
    if split != "test":
        notes.append(f"the {split} split shaped the model, so its scores flatter it")
    return notes + (run.caveats(dataset.split(split)) if split == "test" else [])
