"""Measures the training recordings: how to scale them, and how long their activities last."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from lara_jax import metrics
from lara_jax.answers.description import drawn_in, lower_quartiles
from lara_jax.networks.cues import Cues, drifts
from lara_jax.padding import ceil_div
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.recording import match_columns
from tfds_lara.summary import Summary

# The network learns nothing from a constant channel, so it must not react if that ever moves.
IGNORED = 1e18
# In deviations. Nothing beyond it reaches the network.
BOUND = 8.0

_MOST_RECORDINGS, _MOST_VALUES, _PIECES = 64, 2**22, 8

Scaling = tuple[Float[np.ndarray, " channels"], Float[np.ndarray, " channels"]]
"""Each channel's offset and scale."""


@dataclasses.dataclass(frozen=True)
class Sample:
    """Pieces from all over the training split, at the model's rate.

    Attributes:
      pieces: unscaled frames, each a whole number of strides.
      durations: the frames of each labelled segment of the recordings that the pieces are from.
    """

    pieces: Sequence[Float[np.ndarray, "_time channels"]]
    durations: Int[np.ndarray, " segments"]

    @property
    def usual_duration(self) -> float:
        """Half of the labelled time is in segments of at least so many frames."""
        if not len(self.durations):
            return 0.0
        weights = self.durations
        return float(np.quantile(self.durations, 0.5, weights=weights, method="inverted_cdf"))


def draw_sample(
    dataset: Dataset, channels: Sequence[str], rate_hz: float | None, stride: int
) -> Sample:
    summaries = dataset.split("train")
    summaries = summaries[:: ceil_div(len(summaries), _MOST_RECORDINGS)]
    share = _MOST_VALUES / len(channels) / max(sum(s.even_frames for s in summaries), 1)
    pieces, durations = [], [np.empty(0, int)]
    for recording in map(dataset.read, summaries):
        for stretch in regrid(recording, channels, rate_hz).stretches:
            pieces += [stretch[rows] for rows in _spread(len(stretch) // stride, share, stride)]
            if recording.classes is not None and len(stretch):
                starts, ends, classes = metrics.runs(recording.classes[stretch.nearest_rows()])
                durations.append((ends - starts)[classes >= 0])
    if not pieces:
        raise InputError(f"no training window of {stride} frames: lower config.window")
    return Sample(pieces, np.concatenate(durations))


def robust_scaling(sample: Sample) -> Scaling:
    """The mean and deviation, with the outermost thousandths of the values drawn in."""
    values = drawn_in(np.concatenate(sample.pieces))
    scale = values.std(axis=0, dtype=float)
    return values.mean(axis=0, dtype=float), np.where(np.ptp(values, axis=0) > 0, scale, IGNORED)


def summary_scaling(summaries: Sequence[Summary], channels: Sequence[str], kind: str) -> Scaling:
    """`range`, `standard` or `deviations`, over all frames."""
    rows = [
        np.array(summary.statistics)[:, match_columns(summary.channels, channels, "", "channel")]
        for summary in summaries
    ]
    lows, highs, means, variances = np.stack(rows, axis=1)
    weights = [summary.frames for summary in summaries]
    offset, scale = lows.min(axis=0), highs.max(axis=0) - lows.min(axis=0)
    constant = scale == 0
    if kind != "range":
        offset = np.average(means, axis=0, weights=weights)
        scale = np.sqrt(np.average(variances + (means - offset) ** 2, axis=0, weights=weights))
    if kind == "deviations":
        offset, scale = offset - 2 * scale, 4 * scale
    return offset, np.where(constant, IGNORED, scale)


def fit_cues(sample: Sample, scaling: Scaling, vectors: np.ndarray, stride: int) -> Cues:
    """A small drift or movement is the lower quartile of those that are not nothing."""
    offset, scale = scaling
    frames = ((np.concatenate(sample.pieces) - offset) / scale).clip(-BOUND, BOUND).astype("f")
    zero, stretch = -offset / scale, np.zeros(len(scale))
    stretch[vectors] = np.where(scale == IGNORED, 0, scale)[vectors]
    lengths = np.linalg.norm(((frames - zero) * stretch)[:, vectors], axis=-1)
    # A vector of one length throughout, as a unit vector, would show only its rounding.
    units = np.maximum(drawn_in(lengths).std(axis=0), 0.01 * lengths.mean(axis=0)) + 1e-30
    stretch[vectors] /= units[:, None]
    usual = lengths.mean(axis=0) / units
    signals = np.hstack([frames, lengths / units - usual], dtype=np.float32)

    counts = [len(piece) // stride for piece in sample.pieces]
    places = np.repeat(np.arange(1, len(counts) + 1, dtype=np.int32), counts)
    windows = (len(places), stride, -1)
    means = signals.reshape(windows).mean(axis=1)
    movements = np.abs(np.diff(signals, axis=0, prepend=signals[:1])).reshape(windows).mean(axis=1)
    drift = lower_quartiles(np.abs(drifts(means[None], places[None], True)[0]))
    movement = lower_quartiles(movements)
    unrest = np.log1p(movements / movement).mean(axis=0)
    return Cues(*(row.tolist() for row in (vectors, zero, stretch, usual, drift, movement, unrest)))


def _spread(windows: int, share: float, stride: int) -> Iterator[slice]:
    """This share of a stretch's frames, in a few pieces that are long enough to show a drift."""
    wanted = min(math.ceil(share * windows), windows)
    count = 1 if wanted == windows else min(ceil_div(wanted, 256), _PIECES)
    for number in range(count * bool(windows)):
        first = (2 * number + 1) * windows // (2 * count) - ceil_div(wanted // count, 2)
        yield slice(max(first, 0) * stride, (max(first, 0) + wanted // count) * stride)
