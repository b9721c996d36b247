"""From recordings to what is ready to use, without a file."""

import logging
from collections.abc import Sequence

import jax
from ml_collections import ConfigDict

from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders
from lara_jax.evaluation.outputs import label_split, run_split
from lara_jax.model import Model
from lara_jax.run import Run
from lara_jax.spec import ModelSpec
from lara_jax.training import plan
from tfds_lara.dataset import Dataset, describe_splits, splits_by_person
from tfds_lara.errors import InputError
from tfds_lara.names import listing, vocabulary

_log = logging.getLogger(__name__)


def decoders_for(
    model: Model, dataset: Dataset, allowed: Sequence[Sequence[str]] | None = None
) -> Decoders:
    """Fits a model's decoders on the validation split, with the training split's labels."""
    steps = known_steps(dataset)
    if not (validation := run_split(model, dataset, "validation", steps)):
        raise InputError("the data has no validation window to fit decoders on")
    training = label_split(model.spec, dataset, "train", steps)
    return fit_decoders(model.spec.codebook, validation.windows, training, steps, allowed)


def known_steps(dataset: Dataset) -> tuple[str, ...]:
    used = [*dataset.split("train"), *dataset.split("validation")]
    return vocabulary(name for s in used for name, frames in s.step_frames.items() if frames)


def begin_run(config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> Run:
    """Logs what is about to be trained on, and records it."""
    lines = ["The data is simulated."] * dataset.simulated + describe_splits(dataset.summaries)
    lines += [f"{s.name}: {note}" for s in dataset.summaries for note in s.notes]
    if short := [s.name for s in dataset.summaries if plan.frames_at_rate(spec, s) < spec.window]:
        lines.append(f"too short for a window of {spec.window} frames: {', '.join(short)}")
    if spec.untrained:
        lines.append(
            f"no training frames, so known by attributes at most: {listing(spec.untrained)}"
        )
    shape = f"windows of {spec.window} x {len(spec.channels)} at stride {spec.stride}"
    lines.append(
        f"{spec.network}, {shape}, on {jax.device_count()} {jax.default_backend()} device(s)"
    )
    _log.info("\n".join(lines))
    return Run(
        config=config.to_dict(),
        source=dataset.source,
        modality=config.modality,
        checksum=plan.data_checksum(dataset),
        splits=splits_by_person(dataset.summaries),
        dealt=dataset.dealt,
        simulated=dataset.simulated,
    )
