"""From each window's probabilities to whole segments, by how long activities last."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels, metrics
from lara_jax.decoders.calibration import sharpened
from lara_jax.decoders.sequences import Sequences
from lara_jax.padding import padded

_LONGEST = 192
# On people whom it has not seen, a network is surer than it should be.
_SOFTENING = 0.7
_RULED_OUT, _PLAUSIBLE = 1e-4, 0.05
# Added to the counts of changes, and to the densities of log durations: anything can happen.
_UNSEEN_CHANGE, _UNSEEN_DURATION = 0.1, 0.01


class Segmenting(NamedTuple):
    """What a path gains: one for each window that is right, and a score for each segment.

    Attributes:
      weight: of a segment's score, in windows.
      bonus: is added to that score, and so favours more segments.
      balance: the exponent by which a window of a rare class counts for more.
    """

    weight: float = 1.0
    bonus: float = 0.5
    balance: float = 0.0


class Durations(NamedTuple):
    """Attributes:
    log_changes: the log probability of each class after a segment of another.
    log_lengths: how usual each length in windows is, against the class's most usual one.
    """

    log_changes: Float[np.ndarray, "classes classes"]
    log_lengths: Float[np.ndarray, "classes lengths"]

    def path(
        self,
        posteriors: Float[np.ndarray, "windows classes"],
        starts: Bool[np.ndarray, " windows"],
        prior: Float[np.ndarray, " classes"],
        segmenting: Segmenting,
    ) -> Int[np.ndarray, " windows"]:
        """Gains are probabilities, not logarithms, so a border stays where the network puts it."""
        weight, bonus, balance = segmenting
        posteriors = sharpened(posteriors, _SOFTENING)
        gains = posteriors * prior**-balance
        gains /= gains.sum(axis=1, keepdims=True)
        # Without this, the usual order would insert brief activities that nothing points to.
        against = 0.6 * weight * np.log(posteriors.clip(_RULED_OUT, _PLAUSIBLE) / _PLAUSIBLE)
        gains = (gains + against).astype(np.float32)
        scores = (weight * (self.log_changes + bonus), weight * self.log_lengths)
        best = kernels.hsmm_viterbi(*scores, padded(gains), padded(starts, True))
        return np.asarray(best.path)[: len(gains)]


def crossings(
    posteriors: Float[np.ndarray, "windows classes"], path: Int[np.ndarray, " windows"]
) -> Float[np.ndarray, " windows"]:
    """Where two classes' odds are even, from -0.5 at one window's centre to 0.5 at the next."""
    changes, shifts = np.flatnonzero(np.diff(path)) + 1, np.zeros(len(path))
    old, new = path[changes - 1], path[changes]
    before, after = (
        np.log((posteriors[at, new] + 1e-9) / (posteriors[at, old] + 1e-9))
        for at in (changes - 1, changes)
    )
    crossed = (before < 0) & (after > 0)
    # Short of the centres, so that each window keeps a frame.
    shifts[changes[crossed]] = (before[crossed] / (before - after)[crossed] - 0.5).clip(-0.4, 0.4)
    return shifts


def fit_durations(windows: Sequences, classes: int) -> Durations:
    """Counts labelled segments. A class without any may last any time, and follow any other."""
    chains = np.cumsum(windows.starts)
    starts, ends, _ = metrics.runs(chains * (classes + 1) + windows.classes.clip(-1))
    starts, lengths = (row[windows.classes[starts] >= 0] for row in (starts, ends - starts))
    labels, changes = windows.classes[starts], np.zeros((classes, classes))
    np.add.at(changes, (labels[:-1], labels[1:]), np.diff(chains[starts]) == 0)
    changes[:, ~np.isin(range(classes), labels)] = changes.mean(axis=1, keepdims=True)
    changes = (changes + _UNSEEN_CHANGE) * (1 - np.eye(classes)) + 1e-9
    log_lengths = [_log_density(lengths[labels == label]) for label in range(classes)]
    log_changes = np.log(changes / changes.sum(axis=1, keepdims=True))
    return Durations(log_changes.astype(np.float32), np.array(log_lengths, np.float32))


def _log_density(lengths: Int[np.ndarray, " segments"]) -> Float[np.ndarray, " lengths"]:
    """A kernel estimate over log lengths, the wider the fewer there are. Its peak is 0."""
    if not len(lengths):
        return np.zeros(_LONGEST)
    seen, counts = np.unique(lengths, return_counts=True)
    width = 0.25 + 0.6 / np.sqrt(len(lengths))
    candidates = np.append(np.arange(1, _LONGEST), seen.clip(_LONGEST)[:: len(seen) // 64 + 1])
    distances = (np.log(candidates)[:, None] - np.log(seen)) / width
    density = np.exp(-(distances**2) / 2) @ counts / len(lengths) / width + _UNSEEN_DURATION
    # The last entry stands for all lengths from there on.
    density = np.append(density[: _LONGEST - 1], density[_LONGEST - 1 :].max())
    return np.log(density / density.max())
