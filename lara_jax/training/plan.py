"""Turns a config and the data's summaries into a model's spec and a step's recipe."""

import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from lara_jax.spec import ModelSpec
from lara_jax.training import codebook
from lara_jax.training.augment import Augmentation, Geometry
from lara_jax.training.objectives import supervised, with_neighbours
from lara_jax.training.optimizers import OPTIMIZERS, SCHEDULES
from lara_jax.training.step import Recipe
from tfds_lara import lara
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, value_key, vocabulary
from tfds_lara.recording import match_columns
from tfds_lara.summary import Summary
from tfds_lara.values import devices

_WINDOWS_A_SECOND = 10
# An axis ends a name or stands alone in it: acc_x, AccX_L, x_wrist.
_AXIS = re.compile(r"(?i:[xyz])$|(?<![A-Za-z])(?i:[xyz])(?![A-Za-z])|(?<=[a-z])[XYZ](?![A-Za-z])")
_EULER_ANGLE = re.compile(r".*_R[XYZ]")


def derive_spec(config: ConfigDict, dataset: Dataset) -> ModelSpec:
    training = dataset.split("train")
    rates = [summary.rate_hz for summary in training if summary.rate_hz]
    rate_hz = config.rate_hz or (statistics.median_low(rates) if rates else None)
    classes = vocabulary(name for summary in training for name in summary.class_frames)
    if set(classes) == set(lara.CLASSES):
        classes = lara.CLASSES
    elif all(map(str.isdecimal, classes)):
        classes = tuple(sorted(classes, key=int))
    if len(classes) == 1 and not config.codebook:
        raise InputError(f"the training split has only the class '{classes[0]}': label another")
    channels, attributes = training[0].channels, training[0].attribute_names
    if config.codebook and not attributes:
        raise InputError("config.codebook needs labels with attribute columns")
    if config.codebook:
        codes, classes = codebook.from_file(Path(config.codebook), classes, attributes)
    else:
        codes = codebook.from_labels(training, classes, attributes)
        if len(np.unique(codes[:, 1:], axis=0)) == 1:  # Such columns tell no classes apart.
            codes, attributes = codebook.from_labels(training, classes, ()), ()
    offset, scale = _scaling(training, channels, config.scaling)
    heads = {"attributes": codes.shape[1] - 1, "classes": len(classes) + config.spare_outputs}
    trained = {value_key(name) for s in training for name, n in s.class_frames.items() if n}
    return ModelSpec(
        network="own" if callable(config.network) else config.network,
        settings=_network_settings(config, rate_hz, channels),
        channels=channels,
        rate_hz=rate_hz,
        class_names=classes,
        attribute_names=attributes,
        heads=heads if config.head == "both" else {config.head: heads[config.head]},
        codes=codes.tolist(),
        untrained=[name for name in classes if value_key(name) not in trained],
        offset=offset.tolist(),
        scale=scale.tolist(),
        labels=config.labels,
        clip=1.0 if config.scaling == "deviations" else None,
    )


def frames_at_rate(spec: ModelSpec, summary: Summary) -> int:
    """About how many frames a recording has at the model's rate."""
    ratio = spec.rate_hz / summary.rate_hz if spec.rate_hz and summary.rate_hz else 1
    return math.ceil(summary.even_frames * ratio)


def count_updates(config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> tuple[int, int]:
    """The updates of the whole run, and those between validations."""
    frames = sum(frames_at_rate(spec, summary) for summary in dataset.split("train"))
    epoch = math.ceil(frames / spec.stride / config.batch_size)
    updates = config.steps or max(config.min_steps, math.ceil(config.epochs * epoch))
    # An annealed run does not stop early, so it needs few looks on the way.
    usual = epoch if config.schedule == "constant" else math.ceil(updates / 4)
    return updates, config.eval_every or usual


def derive_recipe(config: ConfigDict, spec: ModelSpec, updates: int) -> Recipe:
    schedule = SCHEDULES[config.schedule](config.learning_rate, updates)
    automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    offset, scale = np.array([spec.offset, spec.scale], np.float32)
    return Recipe(
        optimizer=OPTIMIZERS[config.optimizer](schedule, config.weight_decay),
        run_length=min(config.run_length, config.batch_size),
        augmentation=Augmentation(**config.augment.to_dict()),
        geometry=Geometry(find_triples(spec.channels), offset, scale),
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


def find_triples(channels: Sequence[str]) -> np.ndarray:
    """The channels whose names differ only in x, y and z. Euler angles are not vectors."""
    groups: dict[tuple[str, str], dict[str, int]] = {}
    for index, name in enumerate(channels):
        if (axis := _AXIS.search(name)) and not _EULER_ANGLE.fullmatch(name):
            group = groups.setdefault((name[: axis.start()], name[axis.end() :]), {})
            group[axis[0].lower()] = index
    triples = [[group[axis] for axis in "xyz"] for group in groups.values() if len(group) == 3]
    return np.array(triples, np.int32).reshape(-1, 3)


def find_limbs(channels: Sequence[str]) -> list[list[int]]:
    """The channels of each of LARa's limbs, or else of each device."""
    for modality in lara.MODALITIES.values():
        if set(map(column_key, channels)) == set(map(column_key, modality.channels)):
            return [match_columns(channels, own, "", "channel") for own in modality.limbs.values()]
    limbs = devices(channels)
    rest = sorted(set(range(len(channels))).difference(*limbs))
    return limbs + [rest] * bool(rest)


def _network_settings(
    config: ConfigDict, rate_hz: float | None, channels: Sequence[str]
) -> dict[str, Any]:
    if rate_hz is None and (config.stride is None or config.look_ahead_seconds):
        raise InputError("this config needs a rate: give rate_hz in recordings.csv or from_arrays")
    rate_hz = rate_hz or _WINDOWS_A_SECOND
    stride = config.stride or max(round(rate_hz / _WINDOWS_A_SECOND), 1)
    settings = {"window": config.window or stride, "stride": stride, "dropout": config.dropout}
    if callable(config.network):
        return {"window": settings["window"], "stride": stride}
    if config.network != "tcn":
        limbs = {"limbs": find_limbs(channels)} if config.network == "tcnn_imu" else {}
        return settings | {"filters": config.filters, "units": [config.units] * 2} | limbs
    seconds = config.look_ahead_seconds
    look_ahead = None if seconds is None else int(seconds * rate_hz / stride + 1e-6)
    return settings | {"width": config.width, "look_ahead": look_ahead}


def _scaling(
    summaries: Sequence[Summary], channels: Sequence[str], kind: str
) -> tuple[np.ndarray, np.ndarray]:
    rows = [
        np.array(summary.statistics)[:, match_columns(summary.channels, channels, "", "channel")]
        for summary in summaries
    ]
    lows, highs, means, variances = np.stack(rows, axis=1)
    weights = [summary.frames for summary in summaries]
    offset, scale = lows.min(axis=0), highs.max(axis=0) - lows.min(axis=0)
    constant = scale == 0
    if kind != "range":
        offset = np.average(means, axis=0, weights=weights)
        scale = np.sqrt(np.average(variances + (means - offset) ** 2, axis=0, weights=weights))
    if kind == "deviations":
        offset, scale = offset - 2 * scale, 4 * scale
    # The network learns nothing from a constant channel, so it must not react if that ever moves.
    return offset, np.where(constant, 1e18, scale)
