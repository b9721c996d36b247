"""A recording as a TFDS example, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow_datasets.public_api as tfds

from tfds_lara import errors
from tfds_lara.clock import Clock
from tfds_lara.errors import InputError
from tfds_lara.recording import Recording

_NAMES = ("channels", "class_names", "attribute_names", "step_names")
_TEXTS = ("name", "subject", "modality")


class Matrix(tfds.features.Tensor):
    """A tensor with two open dimensions, which TFDS 4.9.10 itself decodes only with TensorFlow."""

    def decode_example_np(self, example_data: Mapping[str, Any]) -> np.ndarray:
        return np.frombuffer(example_data["value"], self.np_dtype).reshape(example_data["shape"])


def features() -> tfds.features.FeaturesDict:
    """Arrays that a recording lacks are empty, and an unknown rate is 0."""

    def array(dtype: type, rank: int) -> tfds.features.Tensor:
        kind = Matrix if rank == 2 else tfds.features.Tensor
        return kind(shape=(None,) * rank, dtype=dtype, encoding="bytes")

    return tfds.features.FeaturesDict(
        {
            **{name: tfds.features.Text() for name in _TEXTS},
            **{name: tfds.features.Sequence(tfds.features.Text()) for name in _NAMES},
            "rate_hz": array(np.float64, rank=0),
            "frames": array(np.float32, rank=2),
            "times": array(np.float64, rank=1),
            "classes": array(np.int32, rank=1),
            "attributes": array(np.uint8, rank=2),
            "steps": array(np.int32, rank=1),
        }
    )


def to_example(recording: Recording) -> dict[str, Any]:
    frames = recording.frames[:]
    if frames.nbytes > errors.MAX_RECORD_BYTES:
        limit = f"{errors.MAX_RECORD_BYTES / 2**30:g} GiB of frames"
        raise InputError(f"{recording.name} is past the limit of {limit} a recording: split it")
    attributes, steps = recording.attributes, recording.steps
    return {
        **{name: getattr(recording, name) for name in _TEXTS},
        **{name: list(getattr(recording, name)) for name in _NAMES},
        "rate_hz": np.array(recording.rate_hz or 0, np.float64),
        "frames": frames,
        "times": recording.clock.seconds if recording.clock else np.empty(0),
        "classes": recording.classes,
        "attributes": np.empty((len(frames), 0), np.uint8) if attributes is None else attributes,
        "steps": np.empty(0, np.int32) if steps is None else steps,
    }


def from_example(example: Mapping[str, Any]) -> Recording:
    text: dict[str, Any] = {name: example[name].decode() for name in _TEXTS}
    text |= {name: tuple(item.decode() for item in example[name]) for name in _NAMES}
    return Recording(
        **text,
        rate_hz=float(example["rate_hz"]) or None,
        frames=example["frames"],
        clock=Clock(example["times"]) if example["times"].size else None,
        classes=example["classes"],
        attributes=example["attributes"] if example["attributes"].size else None,
        steps=example["steps"] if example["steps"].size else None,
    )
