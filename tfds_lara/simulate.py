"""A simulated warehouse shift in the files of LARa v1, for the demo, tests and benchmarks."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from tfds_lara import lara
from tfds_lara.catalog import SIMULATED_MARK
from tfds_lara.recording import Recording

_MOCAP = lara.MODALITIES["mocap"]

# How often each of LARa's classes occurs in each step of an order.
_STEPS = {
    "Fetch boxes": (1, 5, 0, 1, 3, 0, 0),
    "Move cart": (1, 0, 8, 0, 1, 0, 0),
    "Pick articles": (1, 0, 0, 4, 3, 4, 0),
    "Pack": (3, 0, 0, 0, 7, 1, 0),
    "Hand over": (2, 4, 0, 2, 0, 0, 2),
}
# For each class, the attributes that its legs, upper body, hands and item are drawn from.
_CHOICES = (
    ((2, 1), (6,), (10, 8), (16, 12)),
    ((0,), (6,), (10,), (16, 11)),
    ((0, 1), (6,), (8, 9), (14,)),
    ((2, 1), (3,), (8, 9), (11, 12)),
    ((2, 1), (4,), (8, 9), (11, 12, 13, 15)),
    ((2, 1), (5,), (8, 9), (11, 12)),
    ((2,), (3,), (8,), (16,)),
)
_GAIT, _NONE = 0, lara.ATTRIBUTES.index("V-A_None")

# In millimetres from the lower back: forwards, to the segment's own side, and up.
_REST = {
    "head": (0, 0, 430),
    "head end": (0, 0, 560),
    "collar": (0, 20, 310),
    "humerus": (0, 180, 330),
    "elbow": (0, 260, 60),
    "wrist": (120, 280, -150),
    "wrist end": (180, 280, -220),
    "root": (0, 0, -110),
    "femur": (0, 110, -110),
    "tibia": (20, 140, -550),
    "foot": (0, 150, -960),
    "toe": (170, 160, -990),
}


def write_shift(folder: Path, people: int = 14, frames: int = 12_000, takes: int = 1) -> None:
    """Writes `takes` recordings of each person. The folder appears only once it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for person in range(1, people + 1):
        for take in range(1, takes + 1):
            write_v1(simulate(person, take, frames), partial / f"S{person:02}")
    (partial / SIMULATED_MARK).write_text("These recordings are simulated. They are not LARa's.\n")
    partial.replace(folder)


def simulate(person: int, take: int, frames: int) -> Recording:
    """Each attribute moves the body its own way, which differs from one person to the next."""
    shared, own, rng = (
        np.random.default_rng(seed) for seed in ([0], [1, person], [2, person, take])
    )
    classes, attributes, steps = _script(rng, frames)
    shape = (len(lara.ATTRIBUTES) + 1, len(_MOCAP.channels))
    body = shared.normal(size=(8, shape[1]))
    effects = (shared.normal(size=(shape[0], 8)) + 0.45 * own.normal(size=(shape[0], 8))) @ body

    phase = 2 * np.pi * own.uniform(0.8, 1.1) * np.arange(frames) / _MOCAP.rate_hz
    causes = np.column_stack([attributes, attributes[:, _GAIT] * np.sin(phase)])
    # Fidgeting moves the body as work does, which makes single windows ambiguous.
    causes = _smoothed(causes, 60) + 4 * _smoothed(rng.normal(size=causes.shape), 150)
    pose = np.array(list(map(_at_rest, _MOCAP.channels))) + 2 * own.normal(size=shape[1])
    values = pose + 4 * causes @ effects + rng.standard_normal((frames, shape[1]), np.float32)
    return Recording(
        name=f"L01_S{person:02}_R{take:02}_A01_N01",
        frames=values.astype(np.float32),
        channels=_MOCAP.channels,
        subject=f"S{person:02}",
        rate_hz=_MOCAP.rate_hz,
        classes=classes,
        class_names=lara.CLASSES,
        attributes=attributes,
        attribute_names=lara.ATTRIBUTES,
        steps=steps,
        step_names=tuple(_STEPS),
        modality="mocap",
    )


def write_v1(recording: Recording, folder: Path, decimals: int = 4) -> None:
    """Writes `_norm_data.csv`, `_labels.csv` and `_steps.csv`. LARa's files have 18 decimals."""
    assert recording.classes is not None
    assert recording.steps is not None
    folder.mkdir(parents=True, exist_ok=True)
    classes = np.where(recording.classes < 0, lara.NONE_CLASS, recording.classes)
    values = dict(zip(recording.channels, recording.frames[:].T, strict=True))
    names = [f"{segment}_{axis}" for segment in lara.SEGMENTS for axis in lara.AXES]
    signal = {"sample": np.arange(len(classes)), "label": classes}
    signal |= {name: values.get(name, np.zeros(len(classes))) for name in names}
    labels = {"class": classes} | dict(
        zip(lara.ATTRIBUTES, np.asarray(recording.attributes).T, strict=True)
    )
    for suffix, columns in (("norm_data", signal), ("labels", labels)):
        table = pl.DataFrame(columns).cast(pl.Float64)
        table.write_csv(
            folder / f"{recording.name}_{suffix}.csv",
            float_scientific=True,
            float_precision=decimals,
        )
    starts = np.flatnonzero(np.diff(recording.steps, prepend=-1))
    steps = {"start_frame": starts, "end_frame": np.append(starts[1:], len(classes))}
    steps["step"] = np.array(recording.step_names)[recording.steps[starts]]
    pl.DataFrame(steps).write_csv(folder / f"{recording.name}_steps.csv")


def _at_rest(channel: str) -> float:
    segment, axis = channel.split("_")
    forwards, outwards, up = _REST[segment.removeprefix("L ").removeprefix("R ")]
    return {"TX": forwards, "TY": -outwards if segment[0] == "R" else outwards, "TZ": up}.get(
        axis, 0
    )


def _script(rng: np.random.Generator, frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classes, steps = np.zeros((2, frames), np.int32)
    attributes = np.zeros((frames, len(lara.ATTRIBUTES)), np.uint8)
    start, step, chances = 0, int(rng.integers(len(_STEPS))), np.array(list(_STEPS.values()), float)
    while start < frames:
        for label in rng.choice(
            len(lara.CLASSES), rng.integers(2, 5), p=chances[step] / chances[step].sum()
        ):
            span = slice(start, start := start + int(rng.uniform(0.8, 2.8) * _MOCAP.rate_hz))
            unlabelled = rng.random() < 0.02
            classes[span], steps[span] = -1 if unlabelled else label, step
            attributes[
                span, [_NONE] if unlabelled else [rng.choice(group) for group in _CHOICES[label]]
            ] = 1
        step = (step + 1) % len(_STEPS)
    return classes, attributes, steps


def _smoothed(values: np.ndarray, length: int) -> np.ndarray:
    """A centred moving average along time."""
    totals = np.cumsum(
        np.pad(values, ((length // 2, length - length // 2), (0, 0)), "edge"), axis=0
    )
    return (totals[length:] - totals[:-length]) / length
