"""From each window's probabilities to whole segments, by how long activities last."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels, metrics
from lara_jax.decoders.calibration import sharpened
from lara_jax.decoders.sequences import Sequences
from lara_jax.padding import STATES, padded, widened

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
    """Its states are the classes. `other` has one after each class, which so keeps their order.

    Attributes:
      log_changes: the log probability of each state after a segment of another.
      log_lengths: how usual each length in windows is, against the state's most usual one.
    """

    log_changes: Float[np.ndarray, "states states"]
    log_lengths: Float[np.ndarray, "states lengths"]

    def without_other(self) -> Durations:
        known = len(self.log_changes) // 2
        direct, into = self.log_changes[:known, :known], self.log_changes.diagonal(known)
        changes = np.logaddexp(direct, into[:, None] + self.log_changes[known:, :known])
        np.fill_diagonal(changes, direct.diagonal())
        return Durations(changes, self.log_lengths[:known])

    def path(
        self,
        posteriors: Float[np.ndarray, "windows classes"],
        starts: Bool[np.ndarray, " windows"],
        prior: Float[np.ndarray, " classes"],
        segmenting: Segmenting,
    ) -> Int[np.ndarray, " windows"]:
        gains = widened(padded(self.gains(posteriors, prior, segmenting)), [1, STATES], -np.inf)
        changes, lengths = self.tables(segmenting)
        tables = widened(changes, [STATES, STATES], 0), widened(lengths, [STATES, 1], 0)
        # The padding is one more sequence.
        starts = padded(np.append(starts, True))[: len(gains)]
        best = kernels.hsmm_viterbi(*tables, gains, starts)
        return self.classes(len(prior))[np.asarray(best.path)[: len(posteriors)]]

    def classes(self, count: int) -> Int[np.ndarray, " states"]:
        return np.arange(len(self.log_changes)).clip(max=count - 1)

    def tables(self, segmenting: Segmenting) -> tuple[np.ndarray, np.ndarray]:
        """What a change of state gains, and what a length does."""
        weight, bonus, _ = segmenting
        return weight * (self.log_changes + bonus), weight * self.log_lengths

    def gains(
        self,
        posteriors: Float[np.ndarray, "windows classes"],
        prior: Float[np.ndarray, " classes"],
        segmenting: Segmenting,
    ) -> Float[np.ndarray, "windows states"]:
        """They are probabilities, not logarithms, so a border stays where the network puts it."""
        (weight, _, balance), xp = segmenting, posteriors.__array_namespace__()
        posteriors = sharpened(posteriors, _SOFTENING)
        counts = prior**-balance
        if len(self.log_changes) > len(prior):  # `other` neither gains nor loses by it.
            counts[-1] = np.average(counts[:-1], weights=prior[:-1])
        gains = posteriors * counts
        gains /= gains.sum(axis=1, keepdims=True)
        # Without this, the usual order would insert brief activities that nothing points to.
        against = 0.6 * weight * xp.log(posteriors.clip(_RULED_OUT, _PLAUSIBLE) / _PLAUSIBLE)
        return (gains + against).astype(np.float32)[:, self.classes(len(prior))]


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


def fit_durations(windows: Sequences, classes: int, other: bool = False) -> Durations:
    """Counts labelled segments. A class without any may last any time, and follow any other."""
    chains = np.cumsum(windows.starts)
    starts, ends, _ = metrics.runs(chains * (classes + 1) + windows.classes.clip(-1))
    starts, lengths = (row[windows.classes[starts] >= 0] for row in (starts, ends - starts))
    labels, joined = windows.classes[starts], np.diff(chains[starts]) == 0
    log_lengths = np.array([_log_density(lengths[labels == label]) for label in range(classes)])
    known = classes - other
    kept = np.flatnonzero(labels < known)
    # Counts of one class after another: at once, and across `other`.
    counts, neighbours = np.zeros((2, known, known)), np.diff(chains[starts][kept]) == 0
    across = (np.diff(kept) > 1).astype(int)
    np.add.at(counts, (across, labels[kept[:-1]], labels[kept[1:]]), neighbours)
    counts[..., ~np.isin(range(known), labels)] = counts.mean(axis=2, keepdims=True)
    changes = (counts[0] + _UNSEEN_CHANGE) * (1 - np.eye(known))
    if other:
        pauses = np.bincount(labels[:-1][joined & (labels[1:] == known)], minlength=classes)[:known]
        changes = np.block(
            [
                [changes, np.diag(pauses + 1.0)],
                [counts[1] + counts[0] / 2 + _UNSEEN_CHANGE, np.zeros((known, known))],
            ]
        )
    log_changes = np.log((changes + 1e-9) / (changes + 1e-9).sum(axis=1, keepdims=True))
    log_lengths = log_lengths[np.arange(len(changes)).clip(max=classes - 1)]
    return Durations(log_changes.astype(np.float32), log_lengths.astype(np.float32))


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
