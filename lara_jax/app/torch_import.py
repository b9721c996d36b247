"""Turns a checkpoint of the LARa authors' PyTorch tCNN or tCNN-IMU into a workdir."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lara_jax.model import Model
from lara_jax.run import Run
from lara_jax.spec import ModelSpec
from lara_jax.store.workdir import Workdir
from lara_jax.training import codebook as codebooks
from tfds_lara import lara
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.names import column_key, listing
from tfds_lara.recording import match_columns
from tfds_lara.tables import read_header, read_table

SCALING_FILE = "pretrained_scaling.csv"
CODEBOOK_FILE = "atts_per_class_lara.txt"

_CONVOLUTIONS = ("1_1", "1_2", "2_1", "2_2")
_SUPPORTED = {
    "network": ("cnn", "cnn_imu"),
    "output": ("attribute", "softmax"),
    "fully_convolutional": ("FC",),
    "aggregate": ("FC",),
    "reshape_input": (False,),
}
_log = logging.getLogger(__name__)


def import_checkpoint(
    file: Path,
    workdir: str | Path,
    scaling: Path | None = None,
    codebook: Path | None = None,
    rate_hz: float | None = None,
) -> None:
    """Writes a workdir that `eval` and `Recognizer` use like any other.

    Args:
      scaling: a CSV file of `channel,min,max` in the network's order; by default `SCALING_FILE`
        beside the checkpoint.
      codebook: by default the checkpoint's `att_rep`, or else `CODEBOOK_FILE` beside it.
      rate_hz: that of its training data; needed unless its window is a second of LARa's.
    """
    directory = Workdir(workdir)
    directory.check_new()
    config, weights, codes = _load(file)
    channels, lowest, highest = _read_scaling(scaling or file.with_name(SCALING_FILE), file)
    modality = next(
        (
            name
            for name, kind in lara.MODALITIES.items()
            if set(map(column_key, kind.channels)) == set(map(column_key, channels))
        ),
        None,
    )
    if modality is None or len(channels) != config.get("NB_sensor_channels"):
        raise InputError(
            f"{file} takes {config.get('NB_sensor_channels')} channels: "
            "the scaling file must name just those of LARa"
        )

    has_attributes, outputs = config["output"] == "attribute", len(weights["fc5.bias"])
    if outputs not in (
        (len(lara.ATTRIBUTES),) if has_attributes else (lara.NONE_CLASS, lara.NONE_CLASS + 1)
    ):
        raise InputError(
            f"{file} has {outputs} outputs, which are neither LARa's attributes nor its classes"
        )
    window, usual_hz = int(config["sliding_window_length"]), lara.MODALITIES[modality].rate_hz
    if not (rate_hz or 0) > 0 and (window != usual_hz or rate_hz is not None):
        raise InputError(
            f"{file} has a window of {window} frames and does not hold its rate: give --rate-hz. "
            f"The authors trained such windows at {window} Hz; LARa has {usual_hz:g} Hz"
        )
    limbs = lara.MODALITIES[modality].limbs if config.get("network") == "cnn_imu" else {}
    branches = {
        f"_{limb}": match_columns(channels, own, "", "channel") for limb, own in limbs.items()
    }
    branches = branches or {"": list(range(len(channels)))}
    _check_layers(weights, list(branches), file)
    if limbs and modality == "mocap":
        # On motion capture, their code runs the left arm's first convolution for every limb.
        weights |= {
            f"conv_{limb}_1_1.{part}": weights[f"conv_LA_1_1.{part}"]
            for limb in limbs
            for part in ("weight", "bias")
        }
    first = next(iter(branches))
    filters, _, taps, _ = weights[f"{_convolution(first, '1_1')}.weight"].shape
    settings = {
        "window": window,
        "stride": int(config.get("sliding_window_step", 25 if window == 200 else 12)),
        "filters": filters,
        "taps": taps,
        "units": [len(weights[f"fc3{first}.bias"]), len(weights["fc4.bias"])],
        "limbs": list(branches.values()),
    }
    spec = ModelSpec(
        network="tcnn_imu" if limbs else "tcnn",
        settings=settings,
        channels=channels,
        rate_hz=rate_hz or usual_hz,
        class_names=lara.CLASSES,
        attribute_names=lara.ATTRIBUTES if has_attributes else (),
        heads={"attributes" if has_attributes else "classes": outputs},
        codes=_codebook(file, codebook, codes) if has_attributes else _own_attributes(),
        offset=lowest.tolist(),
        scale=(highest - lowest).tolist(),
        clip=0.99 if modality == "mocap" else 1.0,
    )
    model = Model.from_arrays(spec, _convert(weights, branches, file))
    with directory.locked():
        directory.write_model(model)
        directory.write_run(spec, Run(modality=modality))
    _log.info("imported %s into %s", file, directory.path)


def _load(file: Path) -> tuple[Mapping[str, Any], dict[str, np.ndarray], Any]:
    try:
        import torch
    except ImportError:
        raise InputError(
            "import-torch needs PyTorch: install lara-jax with its torch extra"
        ) from None
    # Only tensors, plain values and NumPy's arrays are rebuilt, so no code from the file runs.
    rebuilders: list[Any] = [np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    allowed = [
        (f, f"numpy.{core}.multiarray.{f.__name__}")
        for f in rebuilders
        for core in ("core", "_core")
    ]
    dtypes = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
    try:
        with torch.serialization.safe_globals([*allowed, np.ndarray, np.dtype, *dtypes]):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception:  # Which one depends on what the file holds instead.
        raise InputError(
            f"{file} is damaged, or holds more than tensors, arrays and plain values"
        ) from None
    if not isinstance(content, dict) or not all(
        isinstance(content.get(k), dict) for k in ("state_dict", "network_config")
    ):
        raise InputError(f"{file} needs a state_dict and a network_config")
    config = content["network_config"]
    for field, supported in _SUPPORTED.items():
        if field in config and config[field] not in supported:
            raise InputError(
                f"{file} has {field} = {config[field]}; "
                f"only {' or '.join(map(str, supported))} can be imported"
            )
    if missing := [field for field in ("output", "sliding_window_length") if field not in config]:
        raise InputError(f"{file} lacks {listing(missing)} in its network_config")
    weights = {
        name: tensor.detach().float().numpy() for name, tensor in content["state_dict"].items()
    }
    if not {"fc4.bias", "fc5.bias"} <= weights.keys():
        raise InputError(f"{file} lacks the layers fc4 and fc5")
    return config, weights, content.get("att_rep")


def _convolution(branch: str, number: str) -> str:
    return f"conv{branch}_{number}" if branch else f"conv{number}"


def _check_layers(weights: Mapping[str, np.ndarray], branches: list[str], file: Path) -> None:
    layers = ["fc4", "fc5", *(f"fc3{branch}" for branch in branches)]
    layers += [_convolution(branch, number) for branch in branches for number in _CONVOLUTIONS]
    wanted = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    # With three inertial units, their tCNN-IMU may still hold layers for the legs, unused.
    others = {
        name for name in weights.keys() - wanted if not (branches[0] and re.search("_[LR]L", name))
    }
    if different := sorted((wanted - weights.keys()) | others):
        raise InputError(
            f"{file} is not the network that it names: it differs in {listing(different)}"
        )


def _convert(
    weights: Mapping[str, np.ndarray], branches: Mapping[str, list[int]], file: Path
) -> dict[str, np.ndarray]:
    layers = {"fc4": "encoder/hidden", "fc5": "heads/dense"}
    kernels = {layer: weights[f"{layer}.weight"].T for layer in layers}
    for place, (branch, channels) in enumerate(branches.items()):
        for index, number in enumerate(_CONVOLUTIONS):
            layers[layer := _convolution(branch, number)] = (
                f"encoder/branches/{place}/convolutions/{index}"
            )
            kernels[layer] = weights[f"{layer}.weight"][..., 0].T
        dense, filters = weights[f"fc3{branch}.weight"], kernels[layer].shape[-1]
        if dense.shape[1] % (filters * len(channels)):
            raise InputError(
                f"{file}: fc3{branch} does not fit {filters} filters on {len(channels)} channels"
            )
        # Their input is flattened as (filter, time, channel), and ours as (channel, time, filter).
        layers[f"fc3{branch}"] = f"encoder/branches/{place}/sliding"
        kernels[f"fc3{branch}"] = dense.reshape(len(dense), filters, -1, len(channels)).T
    arrays = {f"{name}/kernel": kernels[layer] for layer, name in layers.items()}
    return arrays | {f"{name}/bias": weights[f"{layer}.bias"] for layer, name in layers.items()}


def _read_scaling(path: Path, checkpoint: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    if not path.exists():
        raise InputError(
            f"{path} does not exist. {checkpoint.name} does not hold the limits that its inputs "
            "were scaled with: give them with --scaling, as a CSV file of channel,min,max"
        )
    table = read_table(File(path), read_header(File(path), keys=("channel",)))
    names, low, high = map(table.header.require, ("channel", "min", "max"))
    lowest, highest = table.numbers([low, high]).T
    table.refuse(~(highest > lowest), high, "is not above the minimum")
    return table.text(names), lowest, highest


def _codebook(file: Path, path: Path | None, stored: Any) -> list[list[int]]:
    if path is None and stored is not None:
        codes = np.array(stored, float, ndmin=2)
        # The authors' metrics scale each vector to unit length in place.
        peaks = codes[:, 1:].max(axis=1, keepdims=True, initial=0)
        codes[:, 1:] = (codes[:, 1:] / np.where(peaks > 0, peaks, 1)).round(4)
        if (
            codes.shape[1:] != (1 + len(lara.ATTRIBUTES),)
            or not np.isin(codes[:, 1:], (0, 1)).all()
            or not np.isin(codes[:, 0], range(lara.NONE_CLASS + 1)).all()
        ):
            raise InputError(
                f"{file}: att_rep is not a class and {len(lara.ATTRIBUTES)} zeros and ones a row"
            )
        return np.unique(codes[codes[:, 0] < lara.NONE_CLASS], axis=0).astype(int).tolist()
    if path is None and not file.with_name(CODEBOOK_FILE).exists():
        raise InputError(
            f"{file} has no att_rep: give the authors' {CODEBOOK_FILE} with --codebook"
        )
    return codebooks.from_file(
        path or file.with_name(CODEBOOK_FILE), lara.CLASSES, lara.ATTRIBUTES
    )[0].tolist()


def _own_attributes() -> list[list[int]]:
    return np.column_stack(
        [np.arange(lara.NONE_CLASS), np.eye(lara.NONE_CLASS, dtype=int)]
    ).tolist()
