"""The fields of a training config, presets by name, and overrides from the command line."""

import copy
import runpy
from collections.abc import Mapping
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict, config_dict, config_flags

from tfds_lara.errors import InputError

_PACKAGE = Path(__file__).parent
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_CHOICES = {
    "network": ("tcnn", "tcnn_imu", "tcn"),
    "head": ("attributes", "classes", "both"),
    "scaling": ("range", "standard", "deviations", "robust"),
    "labels": ("majority", "centre", "authors"),
    "modality": ("mocap", "mbientlab", "motionminers"),
    "optimizer": ("rmsprop", "adamw", "muon"),
    "stop_by": ("network", "nn"),
    "schedule": ("constant", "anneal"),
    "precision": ("auto", "float32", "bfloat16"),
}
_POSITIVE = (
    *("window", "stride", "rate_hz", "steps", "batch_size", "run_length", "learning_rate"),
    *("round_steps", "eval_every", "memory_gib", "shares", "filters", "units", "width", "blocks"),
)
_MOST_BLOCKS = 12
_DERIVED = ("window", "stride", "run_length")
_BELOW_ONE = (
    *("dropout", "input_dropout", "final_fit"),
    *("augment.channel_dropout", "augment.sensor_dropout"),
)


def defaults() -> ConfigDict:
    """The 2020 paper's network and optimizer, which presets change. See docs/training.md."""
    return ConfigDict(
        {
            "seed": 0,
            "modality": "mocap",
            "split_seed": 0,
            "rate_hz": config_dict.placeholder(float),
            "window": config_dict.FieldReference(200),
            "stride": config_dict.FieldReference(25),
            "labels": "majority",
            "other": False,
            "scaling": "range",
            "codebook": "",
            "network": config_dict.FieldReference("tcnn", field_type=object),
            "head": "attributes",
            "spare_outputs": 0,
            "filters": 64,
            "units": 128,
            "width": 64,
            "blocks": config_dict.placeholder(int),
            "look_ahead_seconds": config_dict.placeholder(float),
            "cues": False,
            "long_context": False,
            "dropout": 0.5,
            "input_dropout": 0.0,
            "neighbours": 0,
            "augment": {
                "noise": 0.01,
                "gain": 0.0,
                "offset": 0.0,
                "channel_dropout": 0.0,
                "sensor_dropout": 0.0,
                "rotation": 0.0,
                "speed": 0.0,
            },
            "optimizer": "rmsprop",
            "learning_rate": 1e-5,
            "schedule": "constant",
            "weight_decay": 0.0,
            "batch_size": 400,
            "run_length": config_dict.FieldReference(16),
            "steps": config_dict.placeholder(int),
            "epochs": 30.0,
            "steps_a_segment": config_dict.placeholder(float),
            "min_steps": 1,
            "round_steps": config_dict.placeholder(int),
            "final_fit": 0.0,
            "eval_every": config_dict.placeholder(int),
            "patience": 5,
            "stop_by": "network",
            "precision": "auto",
            "checkpoint_seconds": 300.0,
            "memory_gib": 4.0,
            "shares": config_dict.placeholder(int),
        }
    ).lock()


def load(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """Runs `get_config()` of a preset or a Python file, then sets the fields in `overrides`."""
    path = Path(name) if Path(name).is_file() else PRESETS / f"{name}.py"
    if not path.is_file():
        presets = ", ".join(sorted(preset.stem for preset in PRESETS.glob("*.py")))
        raise InputError(f"no config file or preset '{name}'; the presets are {presets}")
    try:
        config = ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:
        raise InputError(f"{path}: get_config() failed with {error!r}") from None
    return _overridden(config, overrides or {})


def checked(config: ConfigDict) -> ConfigDict:
    """The config, locked, if every field is known and in range."""
    fields, known = flatten(config.to_dict()), flatten(defaults().to_dict())
    if different := sorted(fields.keys() ^ known.keys()):
        problem = "unknown" if different[0] in fields else "missing"
        raise InputError(f"config field '{different[0]}' is {problem}; start from defaults()")
    for field, value in fields.items():
        if (
            field in _CHOICES
            and value not in _CHOICES[field]
            and not (field == "network" and callable(value))
        ):
            raise InputError(
                f"config.{field} is '{value}', not one of {', '.join(_CHOICES[field])}"
            )
        if value is None and known[field] is not None and field not in _DERIVED:
            raise InputError(f"config.{field} needs a value")
        if isinstance(value, int | float):
            if not 0 <= value < 2**31 or (value == 0 and field in _POSITIVE):
                least = "above 0" if field in _POSITIVE else "0 or more"
                raise InputError(f"config.{field} is {value}; it must be {least}, and below 2^31")
            if field == "blocks" and value > _MOST_BLOCKS:
                raise InputError(f"config.blocks is {value}; it must be at most {_MOST_BLOCKS}")
            if value >= 1 and field in _BELOW_ONE:
                raise InputError(f"config.{field} is {value}; it must be below 1")
    return config.lock()


def stored(config: ConfigDict) -> dict[str, object]:
    """The fields as plain values. A network of the user's own is known by its name."""
    network = getattr(config.network, "func", config.network)  # Through `functools.partial`.
    return config.to_dict() | {"network": getattr(network, "__name__", str(network))}


def restored(fields: Mapping[str, object], overrides: Mapping[str, str]) -> ConfigDict:
    """Undoes `stored`, then sets `overrides`. `steps` was that run's own, and is unset.

    Fields that came later are as in today's preset.
    """
    if fields.get("network") not in _CHOICES["network"]:
        raise InputError("that model was imported, or has a network of your own: give --config")
    config = load("tcn") if fields["network"] == "tcn" else defaults()
    config.update_from_flattened_dict(flatten(fields) | {"steps": None})
    return _overridden(config, overrides)


def as_begun(config: ConfigDict, began: Mapping[str, object]) -> ConfigDict:
    """For a run that an earlier `tcn` preset began: that preset's values in place of today's."""
    before, preset = flatten(began), flatten(load("tcn").to_dict())
    if config.network != "tcn" or before.keys() >= preset.keys():
        return config
    before, now = flatten(defaults().to_dict()) | before, flatten(config.to_dict())
    config = copy.deepcopy(config)
    config.update_from_flattened_dict({f: before[f] for f in now if now[f] == preset[f]})
    return config


def flatten(fields: Mapping[str, object]) -> dict[str, object]:
    """Nested fields by their dotted names."""
    flat: dict[str, object] = {}
    for name, value in fields.items():
        inner = flatten(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{key}".rstrip("."): item for key, item in inner.items()}
    return flat


def _overridden(config: ConfigDict, overrides: Mapping[str, str]) -> ConfigDict:
    for field, text in overrides.items():
        _override(config, field, text)
    return checked(config)


def _override(config: ConfigDict, field: str, text: str) -> None:
    fields = flatten(config.to_dict())
    if field not in fields:
        raise InputError(f"unknown config field '{field}'; the fields are {', '.join(fields)}")
    if text == "None" and not isinstance(fields[field], str):  # absl's numbers cannot be unset.
        config.update_from_flattened_dict({field: None})
        return
    values, argv = flags.FlagValues(), ["", f"--config.{field}={text}"]
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        values(argv)
    except flags.Error:
        kinds: dict[type, str] = {int: "a whole number", bool: "true or false"}
        kind = kinds.get(config.get_type(field.split(".")[0]), "a number")
        raise InputError(f"config.{field} takes {kind}, not '{text}'") from None
