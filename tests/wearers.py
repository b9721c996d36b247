"""Simulated people who repeat a round of work, with three inertial sensors."""

import numpy as np

from tfds_lara import Recording

RATE = 20
WORK = ("fetch", "pack", "seal", "carry")
SENSORS = ("wrist", "arm", "hip")
CHANNELS = [f"{s}_{q}_{axis}" for s in SENSORS for q in ("acc", "gyro") for axis in "xyz"]


def shift(seed, rounds=8):
    """A round takes 30 s: each activity for 6 s, the first three with 2 s after them unlabelled."""
    style, rng = np.random.default_rng(0), np.random.default_rng(seed)
    down = np.eye(3) + style.normal(0, 0.3, (3, 3)) + style.normal(0, 0.25, (5, 3, 3))
    down /= np.linalg.norm(down, axis=2, keepdims=True)
    means = np.concatenate([down, 0 * down], axis=2).reshape(5, -1)
    units = np.tile(np.repeat([0.2, 40.0], 3), 3)
    sizes, phases = units * np.exp(style.normal(0, 0.5, (5, 18))), style.uniform(0, 6.3, (5, 18))
    classes = np.tile(np.repeat([0, 4, 1, 4, 2, 4, 3], [120, 40] * 3 + [120]), rounds)
    angles = np.cumsum(np.array([0.3, 0.45, 0.6, 0.75, 0.2])[classes])[:, None] + phases[classes]
    waves = np.sin(angles) + rng.normal(0, 0.1, angles.shape)
    frames = means[classes] + sizes[classes] * waves * rng.normal(1, 0.05, 18)
    labels = np.array([*WORK, None])[classes]
    return Recording.from_arrays(frames, labels, RATE, CHANNELS, subject=f"worker{seed}")
