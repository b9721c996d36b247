"""Simulated recording folders, tiny configs, and the command line in a process of its own."""

import contextlib
import csv
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from lara_jax import config
from tfds_lara import InputError

ROOT = Path(__file__).parent.parent
CLASSES = ("<b>x</b>", "=1+1", "None")
STEPS = ("fetch", "pack")
CHANNELS = ("acc_x", "acc_y", "acc_z", "constant")
SPLITS = ("train", "train", "train", "validation", "validation", "test")
TINY = {
    "tcn": {
        "width": 16,
        "blocks": 3,
        "steps": 60,
        "batch_size": 256,
        "run_length": 64,
        "optimizer": "adamw",
        "other": False,
    },
    "tcnn_custom": {
        "window": 22,
        "stride": 3,
        "filters": 4,
        "units": 8,
        "steps": 60,
        "batch_size": 24,
        "labels": "majority",
        "augment.speed": 0,
        "augment.rotation": 0,
        "learning_rate": 0.01,
    },
}


def tiny(preset, **fields):
    return config.load(
        preset, {name: str(value) for name, value in (TINY[preset] | fields).items()}
    )


def tiny_flags(preset, **fields):
    return [
        f"--config={preset}",
        *(f"--config.{k}={v}" for k, v in (TINY[preset] | fields).items()),
    ]


def refused(message):
    return pytest.raises(InputError, match=message)


def activities(segments):
    """One for each frame."""
    return np.repeat(
        [s.activity for s in segments], [s.end_frame - s.start_frame for s in segments]
    )


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return path


def write_folder(path, splits=SPLITS, frames=800, constant=True):
    """At 20 Hz. The second class happens only while fetching and the third only while packing."""
    path.mkdir(parents=True)
    index = [(f"r{n}", f"person{n}", split, 20) for n, split in enumerate(splits)]
    write_rows(path / "recordings.csv", [("recording", "subject", "split", "rate_hz"), *index])
    for number in range(len(splits)):
        rng = np.random.default_rng(number)
        values, labels, steps = rng.normal(0, 1.5, (frames, 4)), [], []
        for count, start in enumerate(range(0, frames, 50)):
            end, step = min(start + 50, frames), count // 4 % 2
            label = int(rng.integers(2)) * (1 + step)
            values[start:end, label] += 2
            labels.append((start, end, CLASSES[label], int(label > 0), int(label == 2)))
            steps.append((start, end, STEPS[step]))
        if constant:
            values[:, 3] = 7
        del labels[1]
        write_rows(path / f"r{number}.csv", [CHANNELS, *values.round(3)])
        write_rows(
            path / f"r{number}_labels.csv",
            [("start_frame", "end_frame", "class", "moving", "low"), *labels],
        )
        write_rows(path / f"r{number}_steps.csv", [("start_frame", "end_frame", "step"), *steps])
    return path


def start(*arguments, devices=1, **options):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, **pipes, **options
    )


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


@contextlib.contextmanager
def log_compiles():
    """Like `jax.log_compiles`, but also in the threads that run the network."""
    jax.config.update("jax_log_compiles", True)
    try:
        yield
    finally:
        jax.config.update("jax_log_compiles", False)


def as_on_an_accelerator(function):
    """Takes the branches that are not the CPU's. Nothing in it may have been traced before."""

    def other(*arguments, default, **_):
        return default(*arguments)

    function = mock.patch("jax.default_backend", mock.Mock(return_value="gpu"))(function)
    return mock.patch("jax.lax.platform_dependent", other)(function)
