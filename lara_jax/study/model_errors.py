"""Intervals that assume the model errs in a study as it did on its validation recordings."""

import numpy as np
import scipy
from jaxtyping import Float

from lara_jax.decoders.record import Record
from lara_jax.study.estimate import TAIL, Estimate, Z, with_margin

_NEARLY_NONE = 1e-9


def mixtures(record: Record) -> Float[np.ndarray, "decoded true"]:
    """What each decoded class's time really was. One more segment had the usual error."""
    confusion, segments = np.transpose(record.confusion), np.c_[record.found]
    accuracy, prior = np.trace(confusion) / confusion.sum(), confusion.sum(axis=0) + 1
    usual = accuracy * np.eye(len(prior)) + (1 - accuracy) * prior / prior.sum()
    return (segments * confusion / confusion.sum(axis=1, keepdims=True).clip(1) + usual) / (
        segments + 1
    )


def shares(
    record: Record,
    decoded: Float[np.ndarray, "parts classes"],
    segments: Float[np.ndarray, "parts classes"],
    members: Float[np.ndarray, "classes groups"],
) -> Estimate:
    """Each group's true share of each part, from the classes' decoded shares and segments.

    Mistakes come by the segment, so both the record's and the part's segments limit the precision.
    """
    mixed = mixtures(record) @ members
    chance = (1 / (np.array(record.found) + 2) + 1 / (segments + 1)).clip(max=0.9)
    mean = (decoded @ mixed).clip(_NEARLY_NONE, 1 - _NEARLY_NONE)
    variance = ((decoded**2 * chance) @ (mixed * (1 - mixed))).clip(_NEARLY_NONE**2)
    size = (mean * (1 - mean) / variance - 1).clip(_NEARLY_NONE)
    ends = (
        scipy.special.betaincinv(mean * size, (1 - mean) * size, end) for end in (TAIL, 1 - TAIL)
    )
    return Estimate(mean, *ends).around(decoded @ members)


def counts(record: Record, decoded: Float[np.ndarray, " classes"]) -> Estimate:
    """Segments are missed and made up at the record's rates. One more of each class was right."""
    true, found, matched = np.array(record[1:])
    wrong = true + found - 2 * matched + 0.5
    # Few people validate, so a class without a slip there may only have been lucky.
    slips = np.maximum(wrong / (found + 1), wrong.sum() / (found + 1).sum())
    margin = Z * np.sqrt(slips * (decoded + decoded**2 / (found + 1)))
    value, low, high = with_margin(decoded * (true + 1) / (found + 1), margin)
    return Estimate(value, np.floor(low.clip(0) + 0.5), np.floor(high + 0.5)).around(decoded)
