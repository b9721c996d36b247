"""Work sampling with a model's help: shares from a person's answers at random moments.

A class's share is `s a + (1 - s) b`. The model gives it the share `s` of the time. `a` and `b` are
how often a person finds it within that time and outside it. That holds for any model.
"""

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from lara_jax.study.estimate import TAIL, Estimate, Z

# So many answers must confirm the model's class, and no fewer contradict it, for it to help.
_LEAST_CONFIRMED = 4


def draw_moments(
    seconds: Float[np.ndarray, " recordings"],
    frames: Int[np.ndarray, " recordings"],
    count: int,
    seed: int,
) -> Int[np.ndarray, "count 2"]:
    """Recordings and frames, evenly likely over time. A larger count only adds to the end."""
    edges = np.append(0, np.cumsum(seconds))
    times = np.random.default_rng(seed).random(count) * edges[-1]
    owners = np.searchsorted(edges, times, "right") - 1
    places = (times - edges[owners]) / seconds[owners] * frames[owners]
    return np.column_stack([owners, places.astype(int)])


def shares(
    decoded: Float[np.ndarray, " groups"],
    guessed: Bool[np.ndarray, "checks groups"],
    answered: Bool[np.ndarray, "checks groups"],
) -> Estimate:
    """Each group's share, from its decoded share and from who named it at each moment."""
    inside, confirmed = guessed.sum(axis=0), (guessed & answered).sum(axis=0)
    outside, missed = len(guessed) - inside, answered.sum(axis=0) - confirmed
    # Two exact intervals would together be far wider than they must. Alone, one must be exact.
    exactness = np.where((confirmed >= _LEAST_CONFIRMED) & (2 * confirmed >= inside), 0.5, 1.0)

    def combined(unchecked: float) -> Estimate:
        within = proportion(confirmed, inside, exactness, unchecked).times(decoded)
        return within.plus(proportion(missed, outside, exactness, unchecked).times(1 - decoded))

    value = decoded * np.where(inside, confirmed / inside.clip(1), 1)
    value += (1 - decoded) * missed / outside.clip(1)
    ends = Estimate(value, combined(0).low.clip(0), combined(1).high.clip(max=1))
    return ends.around(value / (value.sum() or 1))


def proportion(
    hits: np.ndarray, trials: np.ndarray, exactness: np.ndarray | float = 1.0, unchecked: float = 0
) -> Estimate:
    """Clopper and Pearson's interval at an `exactness` of 1, and Jeffreys's at 0."""
    less, more, misses = (1 - exactness) / 2, (1 + exactness) / 2, trials - hits
    low = scipy.special.betaincinv(hits.clip(1) + less, misses + more, TAIL)
    high = scipy.special.betaincinv(hits + more, misses.clip(1) + less, 1 - TAIL)
    value = np.where(trials, hits / trials.clip(1), unchecked)
    return Estimate(value, np.where(hits, low, 0), np.where(misses, high, 1))


def checks_needed(
    decoded: Float[np.ndarray, " groups"],
    true: Float[np.ndarray, " groups"],
    both: Float[np.ndarray, " groups"],
    margin: float,
) -> tuple[int, int]:
    """For this margin on every share: with the model, and by plain work sampling.

    `true` and `both` are the expected shares of each group, and of its rightly decoded time.
    """
    inside, outside = both / decoded.clip(1e-9), (true - both) / (1 - decoded).clip(1e-9)
    variances = (both * (1 - inside) + (true - both) * (1 - outside), true * (1 - true))
    # The second term is what small counts add to an exact interval.
    helped, plain = (int(np.ceil(Z**2 * own.max() / margin**2 + 1.5 / margin)) for own in variances)
    return helped, plain
