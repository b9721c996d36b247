"""Turns a checkpoint of the LARa authors' PyTorch tCNN into a workdir."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lara_jax.model import Model
from lara_jax.run import Run
from lara_jax.spec import ModelSpec
from lara_jax.store import format_1
from lara_jax.store.workdir import Workdir
from lara_jax.training import codebook as codebooks
from tfds_lara import lara
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.names import column_key, listing
from tfds_lara.tables import read_header, read_table

SCALING_FILE = "pretrained_scaling.csv"
CODEBOOK_FILE = "atts_per_class_lara.txt"

_CONVOLUTIONS = ("conv1_1", "conv1_2", "conv2_1", "conv2_2")
_DENSE = {"fc3": "sliding", "fc4": "hidden", "fc5": "head"}
_SUPPORTED = {
    "network": ("cnn",),
    "output": ("attribute", "softmax"),
    "fully_convolutional": ("FC",),
    "aggregate": ("FC",),
    "reshape_input": (False,),
}
_log = logging.getLogger(__name__)


def import_checkpoint(
    file: Path, workdir: Path, scaling: Path | None = None, codebook: Path | None = None
) -> None:
    """Writes a workdir that `eval` and `Recognizer` use like any other.

    Args:
      scaling: a CSV file of `channel,min,max` in the network's order; by default `SCALING_FILE`
        beside the checkpoint.
      codebook: by default the checkpoint's `att_rep`, or else `CODEBOOK_FILE` beside it.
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
    filters, _, taps, _ = weights["conv1_1.weight"].shape
    settings = {
        "window": int(config["sliding_window_length"]),
        "stride": int(config.get("sliding_window_step", 25 if modality == "mocap" else 12)),
        "filters": filters,
        "taps": taps,
        "units": [len(weights["fc3.bias"]), len(weights["fc4.bias"])],
    }
    spec = ModelSpec(
        network="tcnn",
        settings=settings,
        channels=channels,
        rate_hz=lara.MODALITIES[modality].rate_hz,
        class_names=lara.CLASSES,
        attribute_names=lara.ATTRIBUTES if has_attributes else (),
        heads={"attributes" if has_attributes else "classes": outputs},
        codes=_codebook(file, codebook, codes) if has_attributes else _own_attributes(),
        offset=lowest.tolist(),
        scale=(highest - lowest).tolist(),
        clip=0.99,
    )
    model = Model.from_arrays(spec, _convert(weights, filters, len(channels), file))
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
    wanted = {
        f"{layer}.{part}" for layer in (*_CONVOLUTIONS, *_DENSE) for part in ("weight", "bias")
    }
    if different := sorted(wanted ^ set(content["state_dict"])):
        raise InputError(f"{file} is not the plain cnn: it differs in {listing(different)}")
    weights = {
        name: tensor.detach().float().numpy() for name, tensor in content["state_dict"].items()
    }
    return config, weights, content.get("att_rep")


def _convert(
    weights: Mapping[str, np.ndarray], filters: int, channels: int, file: Path
) -> dict[str, np.ndarray]:
    arrays = {}
    for index, layer in enumerate(_CONVOLUTIONS):
        arrays[f"convolutions/{index}/kernel"] = weights[f"{layer}.weight"][..., 0].T
        arrays[f"convolutions/{index}/bias"] = weights[f"{layer}.bias"]
    for layer, name in _DENSE.items():
        arrays[f"{name}/kernel"], arrays[f"{name}/bias"] = (
            weights[f"{layer}.weight"].T,
            weights[f"{layer}.bias"],
        )
    units, inputs = weights["fc3.weight"].shape
    if inputs % (filters * channels):
        raise InputError(f"{file}: fc3 does not fit {filters} filters on {channels} channels")
    # Their input is flattened as (filter, time, channel), and ours as (channel, time, filter).
    arrays["sliding/kernel"] = weights["fc3.weight"].reshape(units, filters, -1, channels).T
    return {format_1.weight_name(name): array for name, array in arrays.items()}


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
        codes = np.asarray(stored).astype(int)
        if (
            codes.shape[1:] != (1 + len(lara.ATTRIBUTES),)
            or not np.isin(codes[:, 1:], (0, 1)).all()
        ):
            raise InputError(
                f"{file}: att_rep is not a class and {len(lara.ATTRIBUTES)} zeros and ones a row"
            )
        return np.unique(codes[codes[:, 0] < lara.NONE_CLASS], axis=0).tolist()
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
