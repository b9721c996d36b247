"""A random order of all frames that follows from the recordings alone.

`suggest` asks some of its questions in this order. Training can so tell those answers from the
chosen ones, with nothing noted anywhere, and they are a fair sample to estimate accuracy from.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from lara_jax.answers.moments import Moments, nearest
from tfds_lara.summary import Summary

_DRAWS = 1000
# The order has been followed as far as this share of it is answered.
_FOLLOWED = 0.3


def draws(
    moments: Moments, summaries: Sequence[Summary]
) -> tuple[Int[np.ndarray, " draws"], Int[np.ndarray, " draws"]]:
    """The first frames of the order that have a signal and no interval, and their moments.

    Each recording's draws arrive by a Poisson process of its own, so others can come and go.
    """
    found = [np.empty((3, 0))]
    for number, summary in enumerate(summaries):
        if len(own := moments.frames[rows := moments.rows_of(number)]):
            rng = np.random.default_rng(list(summary.fingerprint[:1]))
            arrivals = rng.exponential((summary.rate_hz or 1) / summary.frames, _DRAWS).cumsum()
            frames = rng.integers(summary.frames, size=_DRAWS)
            at, spacing = nearest(own, frames), np.sort(np.diff(own, prepend=0))[len(own) // 2]
            near = abs(own[at] - frames) <= spacing
            found.append(np.array([arrivals, frames, rows.start + at])[:, near])
    arrivals, frames, places = np.hstack(found)
    order = np.argsort(arrivals)[:_DRAWS]
    frames, places = frames[order].astype(int), places[order].astype(int)
    intervals = np.pad(moments.checked & ~moments.answered, 1)
    kept = ~(intervals[places] | intervals[places + 1] | intervals[places + 2])
    return frames[kept], places[kept]


def drawn_answers(moments: Moments, summaries: Sequence[Summary]) -> Bool[np.ndarray, " moments"]:
    frames, places = draws(moments, summaries)
    answered = moments.answered[places] & (moments.frames[places] == frames)
    followed = np.cumsum([0, *(answered - _FOLLOWED)]).argmax()
    return np.isin(np.arange(len(moments)), places[:followed][answered[:followed]])
