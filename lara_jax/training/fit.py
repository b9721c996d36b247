"""From recordings to a model that is ready to use, without a file."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from lara_jax import config as configs
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders
from lara_jax.evaluation.outputs import label_split, run_split
from lara_jax.model import Model
from lara_jax.recognizer import Recognizer
from lara_jax.run import Run, seen_in
from lara_jax.screening.fitting import Taught, fit_profile
from lara_jax.screening.profile import Profile
from lara_jax.spec import ModelSpec
from lara_jax.training import plan
from lara_jax.training.trainer import Trainer
from lara_jax.training.warm_start import continued_spec, warm_state
from tfds_lara.between_labels import Reading, with_other
from tfds_lara.catalog import OWN_RECORDINGS
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.names import listing, vocabulary
from tfds_lara.recording import Recording
from tfds_lara.splits import describe_splits, for_training, splits_by_person

_log = logging.getLogger(__name__)


def fit(
    recordings: Recording | Iterable[Recording],
    config: str | ConfigDict = "tcn",
    init: Recognizer | None = None,
) -> Recognizer:
    """Trains a network and fits its decoders. A fifth of the people, or of the time, validates.

    Args:
      config: a preset's name, the path of a config file, or a config.
      init: a model to start from. Its channels, scaling and network stay, and classes may be added.
    """
    if not isinstance(config, str | ConfigDict) or not isinstance(init, Recognizer | None):
        raise InputError("fit takes recordings, a preset's name or a ConfigDict, and a Recognizer")
    config = configs.load(config) if isinstance(config, str) else configs.checked(config)
    dataset = for_training(Dataset.of(recordings, "train"), config.split_seed)
    taught = read_labels(dataset, config.other)
    spec = plan.derive_spec(config, taught.dataset, taught.has_other)
    spec = continued_spec(init.model.spec, spec) if init else spec
    run, trainer = begin_run(config, spec, dataset), Trainer(config, spec, taught.dataset)
    state, swap = jax.jit(trainer.initial_state)(), False
    if init:
        state = warm_state(state, spec, init.model)
        if init.model.held_out and init.run.trained_with(dataset.split("validation")):
            # Each of its two networks goes on, so that one still has not seen these recordings.
            swap, final = True, state.held_out and (state.weights, state.others)
            state = warm_state(state, spec, init.model.held_out)._replace(held_out=final)
        run = dataclasses.replace(run, seen=[*init.run.seen, *run.seen])
    for progress in trainer.run(state, [], swap):
        if progress.model:
            arrays = {name: array.copy() for name, array in progress.model.arrays().items()}
    model = Model.from_arrays(spec, arrays)
    return Recognizer(
        model, decoders_for(model, taught.dataset), run, profile_for(spec, taught.dataset)
    )


def read_labels(dataset: Dataset, other: bool) -> Reading:
    """What a network and its decoders learn from. If `other`, that has the time between labels."""
    reading = with_other(dataset) if other else Reading(dataset)
    for line in reading.lines:
        _log.info(line)
    return reading


def decoders_for(
    model: Model, dataset: Dataset, allowed: Sequence[Sequence[str]] | None = None
) -> Decoders:
    """Fits a model's decoders on the validation split, with the training split's labels.

    After a final fit, the network from before it gives the outputs.
    """
    steps = known_steps(dataset)
    if not (validation := run_split(model.before_final_fit, dataset, "validation", steps)):
        raise InputError("the data has no validation window to fit decoders on")
    training = label_split(model.spec, dataset, "train", steps)
    stand_in = model.held_out is not None
    return fit_decoders(model.spec.codebook, validation.windows, training, steps, allowed, stand_in)


def profile_for(spec: ModelSpec, dataset: Dataset) -> Profile | None:
    """Of the train and validation splits."""
    return fit_profile(
        spec,
        (
            Taught(one.person, stretch, np.asarray(one.classes)[stretch.nearest_rows()] >= 0)
            for one in map(dataset.read, plan.taught(dataset, final=True))
            for stretch in regrid(one, spec.channels, spec.rate_hz).stretches
        ),
    )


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
        config=configs.stored(config),
        source=dataset.source,
        modality=config.modality,
        seen=seen_in(dataset),
        splits=splits_by_person(dataset.summaries),
        downloaded=dataset.source is None and dataset.kind != OWN_RECORDINGS,
        dealt=dataset.dealt,
        simulated=dataset.simulated,
    )
