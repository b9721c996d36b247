"""Whole commands and the Python API, on simulated files of LARa's size and format."""

import dataclasses
import functools
import os
import shutil
import time
from pathlib import Path

import numpy as np
import polars as pl
from flax import nnx

import tfds_lara
from benchmarks.kernels import labelled_logits
from benchmarks.timing import Row, command, compare, peak_gib, race, timed
from lara_jax import Recognizer, config, metrics
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.fitting import fit_decoders
from lara_jax.decoders.observations import Observations
from lara_jax.decoders.sequences import Sequences
from lara_jax.evaluation import experiments
from lara_jax.evaluation.outputs import Outputs, Truth
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from lara_jax.training import plan
from lara_jax.training.batches import Batches
from lara_jax.windows import Borders
from tfds_lara.simulate import simulate, write_shift, write_v1

FRAMES = 24_000


def prepare(scratch: Path) -> list[Row]:
    folder = scratch / "full_size"
    for person in range(1, 7):
        write_v1(simulate(person, 1, FRAMES), folder, decimals=18)

    def ours() -> None:
        shutil.rmtree(os.environ["TFDS_DATA_DIR"], ignore_errors=True)
        tfds_lara.prepare(folder)

    def loadtxt() -> None:
        for pattern in ("*_norm_data.csv", "*_labels.csv"):
            for path in folder.glob(pattern):
                np.loadtxt(path, delimiter=",", skiprows=1)

    row = compare(
        "prepare 82 MB files with labels", "files/s", 6, ours, {"numpy.loadtxt": loadtxt}, 2
    )
    shutil.rmtree(folder)
    return [dataclasses.replace(row, first_call=None)]


def scale(scratch: Path) -> list[Row]:
    """The same run on 14 recordings and on 140, in a quarter of a GiB for training data."""
    rows, one = [], scratch / "shift1"
    write_shift(one, frames=FRAMES)
    for path in sorted(one.glob("S*/*")):
        for take in range(1, 11):
            link = scratch / "shift10" / path.name.replace("R01", f"R{take:02}")
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path)
    for times in (1, 10):
        data, workdir, size = (
            scratch / f"shift{times}",
            scratch / f"run{times}",
            f"{14 * times} recordings",
        )
        start = time.perf_counter()
        tfds_lara.prepare(data)
        rows.append(
            Row(f"`prepare`, {size}", "s", time.perf_counter() - start, peak_gib=peak_gib())
        )
        fields = ("--config.epochs=3", "--config.min_steps=1", "--config.memory_gib=0.25")
        rows.append(
            command(
                f"`train`, tcn, 3 epochs, {size}",
                "train",
                "--config=tcn",
                f"--data={data}",
                f"--workdir={workdir}",
                *fields,
            )
        )
        rows.append(command(f"`eval`, {size}", "eval", f"--workdir={workdir}"))
    return rows


def predict(scratch: Path) -> list[Row]:
    """Needs the files and the workdir that `scale` leaves."""
    [short], long = (
        (scratch / "shift1" / "S06").glob("*_norm_data.csv"),
        scratch / "eight_hours.csv",
    )
    header, body = pl.read_csv(short).write_csv(float_precision=1).encode().split(b"\n", 1)
    with long.open("wb") as file:
        file.writelines([header + b"\n", *[body] * 240])
    flags = ("predict", f"--workdir={scratch / 'run1'}", f"--out={scratch / 'study'}")
    rows = [
        command("`--help`", "--help"),
        command("first `predict`, tcn, two minutes", *flags, short),
    ]
    rows.append(
        min(
            (command("later `predict`, tcn, two minutes", *flags, short) for _ in range(3)),
            key=lambda row: row.ours,
        )
    )
    rows.append(command("`predict`, tcn, eight hours", *flags, long))
    long.unlink()
    recognizer, frames = Recognizer.load(scratch / "run1"), simulate(6, 1, FRAMES).frames[:]
    seconds = race({"": lambda: recognizer.predict(frames)})[""].best
    rows.append(Row("`Recognizer.predict`, tcn, two minutes", "x real time", 120 / seconds))
    live = config.load("tcn", {"look_ahead_seconds": "1"})
    spec = plan.derive_spec(live, tfds_lara.prepare(scratch / "shift1"))
    return rows + _stream("live tcn", _untrained(spec), frames)


def paper_recipe(scratch: Path) -> list[Row]:
    """The tCNN at full size. Needs the files that `scale` leaves."""
    data, workdir = scratch / "shift1", scratch / "tcnn"
    flags = ("--config=tcnn_attr", f"--data={data}", f"--workdir={workdir}", "--config.steps=2")
    rows = [command("`train`, tcnn_attr, 2 steps, validation, checkpoint", "train", *flags)]
    shutil.rmtree(workdir)
    dataset = tfds_lara.prepare(data)
    for preset in ("tcn", "tcnn_attr"):
        recipe = config.load(preset)
        spec = plan.derive_spec(recipe, dataset)
        batches = Batches(recipe, spec, dataset)
        rows.append(
            Row(
                f"the host's part of a batch, {preset}",
                "ms",
                1e3 * race({"": functools.partial(batches, 1)}, 20)[""].best,
            )
        )
    return rows + _stream("tcnn", _untrained(spec), simulate(6, 1, 3000).frames[:])


def _untrained(spec: ModelSpec) -> Recognizer:
    model = Model(spec, spec.build(nnx.Rngs(0)))
    return Recognizer(model, Decoders.unfitted(spec.codebook, spec.heads))


def decoders(scratch: Path) -> list[Row]:
    """A test split of LARa's size with five steps, from simulated logits."""
    rng = np.random.default_rng(0)
    codebook = Codebook(np.arange(204) % 7, rng.integers(2, size=(204, 19)), np.ones(7, bool))

    def split(seed: int, windows: int) -> Sequences:
        (logits, classes), numbers = labelled_logits(windows, seed), np.arange(windows)
        steps = (classes + np.repeat(rng.integers(4, size=windows // 20 + 1), 20)[:windows]) % 5
        return Sequences(
            {"attributes": logits},
            classes,
            steps,
            numbers % 953 == 0,
            numbers // 953 % 3,
            numbers // 953,
        )

    fitted, test = (
        fit_decoders(codebook, split(1, 10_000), step_names=list("vwxyz")),
        split(2, 82_000),
    )
    borders = Borders(25.0 * np.arange(1, 82_000) - 0.5, np.full(81_999, 25.0))
    frames = Truth(
        "all", "", None, *metrics.runs(test.classes.repeat(25)), slice(0, 82_000), borders
    )

    def everything() -> None:
        windows = Observations(test.logits, test.starts)
        for name in fitted.names:
            fitted[name].decode(windows, test.steps, 0.0)
        outputs = Outputs(
            test,
            test.classes,
            np.empty((82_000, 0), np.uint8),
            test.classes < 0,
            [frames],
            "abcdefg",
        )
        experiments.step_noise(fitted, outputs)

    return [
        Row(
            "every decoder and the step-noise experiment, 82,000 windows",
            "s",
            timed(everything),
            peak_gib=peak_gib(),
        )
    ]


def _stream(name: str, recognizer: Recognizer, frames: np.ndarray) -> list[Row]:
    stream, stride = recognizer.stream(), recognizer.model.spec.stride
    seconds = np.array(
        [timed(functools.partial(stream.push, block)) for block in frames.reshape(-1, stride, 126)]
    )
    median, worst = np.percentile(1e3 * seconds, [50, 99])
    return [
        Row(f"stream, {name}, 200 Hz", "x real time", len(frames) / 200 / seconds.sum()),
        Row(f"stream, {name}, median time for a window", "ms", median),
        Row(f"stream, {name}, 99th percentile", "ms", worst),
    ]
