"""Fits what a trained network needs beside it: decoders, and the profile of its input."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders, fit_untuned
from lara_jax.evaluation.outputs import label_split, run_split
from lara_jax.model import Model
from lara_jax.screening.fitting import Taught, fit_profile
from lara_jax.screening.profile import Profile
from lara_jax.spec import ModelSpec
from lara_jax.training import plan
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.names import vocabulary

_SAMPLED_RECORDINGS = 24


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


def decoders_from_answers(
    model: Model,
    dataset: Dataset,
    estimate: Sequence[float],
    allowed: Sequence[Sequence[str]] | None = None,
) -> Decoders:
    """Fits them on a teacher's labels, as there is no validation split."""
    steps, spec = known_steps(dataset), model.spec
    usable = [s for s in dataset.split("train") if s.frames_at(spec.rate_hz) >= spec.window]
    some = dataclasses.replace(
        dataset, summaries=tuple(usable[:: len(usable) // _SAMPLED_RECORDINGS + 1])
    )
    sample, labels = (
        run_split(model, some, "train", steps),
        label_split(spec, dataset, "train", steps),
    )
    if not (sample and labels):
        raise InputError("the data has no window to fit decoders on")
    return fit_untuned(spec.codebook, sample.windows, labels, steps, allowed, estimate)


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
    used = plan.taught(dataset, final=True)
    return vocabulary(name for s in used for name, frames in s.step_frames.items() if frames)
