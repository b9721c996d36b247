"""Turns a config and the data's summaries into a model's spec and a step's recipe."""

import copy
import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from lara_jax.spec import ModelSpec
from lara_jax.training import codebook, survey
from lara_jax.training.augment import Augmentation, Geometry
from lara_jax.training.objectives import supervised, with_neighbours
from lara_jax.training.optimizers import OPTIMIZERS, SCHEDULES
from lara_jax.training.step import Recipe
from tfds_lara import lara
from tfds_lara.channels import devices, find_triples
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, positions, value_key, vocabulary
from tfds_lara.recording import OTHER, match_columns
from tfds_lara.summary import Summary, attribute_names, labelled_classes, usual_rate

_WINDOWS_A_SECOND = 10
_LONG_ACTIVITY = 40
_FIRST_ROUNDS, _SHORT_RUN, _LIGHTER, _GENTLER = 4, 128, 0.3, 0.25


def derive_spec(
    config: ConfigDict,
    dataset: Dataset,
    other: bool = False,
    earlier: ModelSpec | None = None,
    kept: Sequence[str] = (),
) -> ModelSpec:
    """Args:
    other: whether the labels' `other` stands for the time between the rest.
    earlier: the model that is continued. Its inputs, network and attribute vectors stay.
    kept: those of its classes that stay, with or without labels.
    """
    training = taught(dataset, final=final_share(config) > 0)
    named = [*kept, *(name for summary in training for name in summary.class_frames)]
    spelt = [n for n in earlier.class_names if positions([n], named)[0] >= 0] if earlier else []
    classes = vocabulary([*spelt, *named])
    last = tuple(name for name in classes if other and value_key(name) == OTHER)
    classes = tuple(name for name in classes if name not in last)
    if set(classes) == set(lara.CLASSES):
        classes = lara.CLASSES
    elif all(map(str.isdecimal, classes)):
        classes = tuple(sorted(classes, key=int))
    if not classes + last:
        raise InputError("nothing is labelled yet: `lara-jax suggest` says where to begin")
    if len(classes) + len(last) == 1 and not config.codebook:
        only = (classes + last)[0]
        raise InputError(f"the training split has only the class '{only}': label another")
    attributes = attribute_names(training) or (earlier.attribute_names if earlier else ())
    if config.codebook and not attributes:
        raise InputError("config.codebook needs labels with attribute columns")
    if config.codebook:
        codes, classes = codebook.from_file(Path(config.codebook), classes, attributes)
        if last and (last[0] not in classes):
            codes = np.vstack([codes, [len(classes), *[0] * len(attributes)]])
        classes += tuple(name for name in last if name not in classes)
    else:
        classes += last
        codes = codebook.from_labels(training, classes, attributes, earlier)
        if len(np.unique(codes[:, 1:], axis=0)) == 1:  # Such columns tell no classes apart.
            codes, attributes = codebook.from_labels(training, classes, ()), ()
    heads = {"attributes": codes.shape[1] - 1, "classes": len(classes) + config.spare_outputs}
    trained = set(map(value_key, labelled_classes(training)))
    trained |= {value_key(name) for name in kept if earlier and name not in earlier.untrained}
    head_starts = earlier.head_starts.items() if earlier else ()
    return ModelSpec(
        head_starts={name: lead for name, lead in head_starts if value_key(name) not in trained},
        class_names=classes,
        attribute_names=attributes,
        heads=heads if config.head == "both" else {config.head: heads[config.head]},
        codes=codes.tolist(),
        untrained=[name for name in classes if value_key(name) not in trained],
        labels=config.labels,
        other=bool(last) and value_key(classes[-1]) == OTHER,
        **(_as_before(config, earlier) if earlier else _inputs_and_network(config, dataset)),
    )


def for_answers(config: ConfigDict, init: bool, gently: bool) -> ConfigDict:
    """The config for a short run on a teacher's labels, with nothing to validate on.

    Those labels are many and hold no more than the answers, so little needs to guard against them.
    If `gently`, the model already knows more than these answers, and only has to keep that.
    """
    config = copy.deepcopy(config)
    config.schedule, config.patience, config.final_fit = "anneal", 0, 0.0
    if config.round_steps:
        config.steps = config.steps or config.round_steps * (1 if init else _FIRST_ROUNDS)
        config.run_length = config.run_length or _SHORT_RUN
        config.long_context, config.neighbours = False, 0
    if gently:
        config.learning_rate *= _GENTLER
    elif config.round_steps:
        config.dropout = config.input_dropout = 0.0
        for name, strength in config.augment.items():
            config.augment[name] = _LIGHTER * strength
    return config


def keeps_latest(config: ConfigDict) -> bool:
    """A run that anneals to its end is at its best there; an earlier, higher score is noise."""
    return config.schedule == "anneal" and not config.patience


def final_share(config: ConfigDict) -> float:
    """A run that chooses its weights on the validation split cannot also learn from it."""
    return config.final_fit if keeps_latest(config) else 0.0


def taught(dataset: Dataset, final: bool) -> list[Summary]:
    """The recordings that the network learns from, before or in its final fit."""
    return dataset.split("train") + dataset.split("validation") * final


def run_length(config: ConfigDict, spec: ModelSpec) -> int:
    """By default about as long as the network sees each way."""
    return min(config.run_length or 64 * max(spec.settings.get("pool", 1), 4), config.batch_size)


class Updates(NamedTuple):
    """How many the whole run has, how many come before the final fit, and between validations."""

    total: int
    held_out: int
    validate_every: int


def count_updates(config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> Updates:
    frames = sum(summary.frames_at(spec.rate_hz) for summary in dataset.split("train"))
    epoch = math.ceil(frames / spec.stride / config.batch_size)
    segments = sum(summary.segments for summary in dataset.split("train"))
    wanted = min(config.epochs * epoch, (config.steps_a_segment or math.inf) * max(segments, 1))
    total = config.steps or max(config.min_steps, math.ceil(wanted))
    held_out = total - int(final_share(config) * total)
    # An annealed run does not stop early, so it needs few looks on the way.
    usual = epoch if config.schedule == "constant" else math.ceil(total / 4)
    return Updates(total, held_out, config.eval_every or usual)


def derive_recipe(config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> Recipe:
    updates = count_updates(config, spec, dataset)
    cycles = (updates.held_out, updates.total - updates.held_out)
    schedule = optax.join_schedules(
        [SCHEDULES[config.schedule](config.learning_rate, n) for n in cycles if n], cycles[:1]
    )
    automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    offset, scale = np.array([spec.offset, spec.scale], np.float32)
    # Three channels that are never negative are amounts, or places far from where a turn pivots.
    triples, (lowest, _) = (
        find_triples(spec.channels),
        survey.summary_scaling(dataset.split("train"), spec.channels, "range"),
    )
    return Recipe(
        optimizer=OPTIMIZERS[config.optimizer](schedule, config.weight_decay),
        run_length=run_length(config, spec),
        augmentation=Augmentation(**config.augment.to_dict()),
        geometry=Geometry(triples[(lowest[triples] < 0).any(axis=1)], offset, scale, spec.sensors),
        dtype=automatic if config.precision == "auto" else config.precision,
        seed=config.seed,
        objective=with_neighbours(_neighbours(config)) if config.neighbours else supervised,
    )


def training_heads(config: ConfigDict, spec: ModelSpec) -> dict[str, int]:
    """The heads that serve training alone."""
    size = len(_neighbours(config)) * (1 + len(spec.class_names))
    return {"neighbours": size} if config.neighbours else {}


def _neighbours(config: ConfigDict) -> list[int]:
    far, near = config.neighbours, math.ceil(3 * config.neighbours / 10)
    return [-far, far, -near, near]


def find_limbs(channels: Sequence[str]) -> list[list[int]]:
    """The channels of each of LARa's limbs, or else of each device."""
    for modality in lara.MODALITIES.values():
        if set(map(column_key, channels)) == set(map(column_key, modality.channels)):
            return [match_columns(channels, own, "", "channel") for own in modality.limbs.values()]
    limbs = devices(channels)
    rest = sorted(set(range(len(channels))).difference(*limbs))
    return limbs + [rest] * bool(rest)


def _strides(config: ConfigDict, rate_hz: float | None) -> dict[str, int]:
    if rate_hz is None and (config.stride is None or config.look_ahead_seconds):
        raise InputError("this config needs a rate: give rate_hz in recordings.csv or from_arrays")
    stride = config.stride or max(round((rate_hz or 0) / _WINDOWS_A_SECOND), 1)
    return {"window": config.window or stride, "stride": stride}


def _network_name(config: ConfigDict) -> str:
    return "own" if callable(config.network) else config.network


def _as_before(config: ConfigDict, earlier: ModelSpec) -> dict[str, Any]:
    """The earlier model's inputs and network, with the config's dropout."""
    if earlier.network != (network := _network_name(config)):
        raise InputError(f"init is a {earlier.network} network, and the config a {network}")
    kept = ("network", "channels", "rate_hz", "offset", "scale", "clip", "bound", "sensors")
    rates = {
        name: config[name] for name in ("dropout", "input_dropout") if name in earlier.settings
    }
    return {"settings": {**earlier.settings, **rates}} | {n: getattr(earlier, n) for n in kept}


def _inputs_and_network(config: ConfigDict, dataset: Dataset) -> dict[str, Any]:
    """The spec's fields that do not follow from the classes."""
    channels = dataset.split("train")[0].channels
    rate_hz, sensors = config.rate_hz or usual_rate(dataset.split("train")), devices(channels)
    settings: dict[str, Any] = _strides(config, rate_hz)
    stride, robust = settings["stride"], config.scaling == "robust"
    sample = functools.cache(lambda: survey.draw_sample(dataset, channels, rate_hz, stride))
    if robust:
        offset, scale = survey.robust_scaling(sample())
    else:
        offset, scale = survey.summary_scaling(dataset.split("train"), channels, config.scaling)
    if config.network == "tcn":
        seconds = config.look_ahead_seconds
        ahead = None if seconds is None else int(seconds * (rate_hz or 0) / stride + 1e-6)
        settings |= {"width": config.width, "look_ahead": ahead}
        settings |= {"dropout": config.dropout, "input_dropout": config.input_dropout}
        if config.cues:
            cues = survey.fit_cues(sample(), (offset, scale), find_triples(channels), stride)
            settings["cues"] = dataclasses.asdict(cues)
        if config.blocks:
            settings["dilations"] = [2**number for number in range(config.blocks)]
        elif config.long_context and seconds is None:
            settings |= _context(sample().usual_duration / stride)
    elif not callable(config.network):
        settings |= {"dropout": config.dropout, "filters": config.filters}
        settings |= {"units": [config.units] * 2}
        settings |= {"limbs": find_limbs(channels)} if config.network == "tcnn_imu" else {}
    return {
        "network": _network_name(config),
        "channels": channels,
        "rate_hz": rate_hz,
        "sensors": sensors if len(sensors) > 1 and config.augment.sensor_dropout else [],
        "settings": settings,
        "offset": offset.tolist(),
        "scale": scale.tolist(),
        "clip": 1.0 if config.scaling == "deviations" else None,
        "bound": survey.BOUND if robust else None,
    }


def _context(windows: float) -> dict[str, Any]:
    """Where activities last so many windows. If they are short, minutes only teach the script."""
    if windows < _LONG_ACTIVITY:
        return {}
    pool = 8 if windows < 10 * _LONG_ACTIVITY else 16
    return {
        "dilations": [1, 2, 4, 8],
        "slow": [1, 2, 4, 8, 16, 32],
        "late": [1, 2, 4],
        "pool": pool,
    }
