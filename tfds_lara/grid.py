"""Turns a recording into unbroken stretches of evenly spaced frames at a model's rate."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from jaxtyping import Bool, Float, Int

from tfds_lara.errors import InputError
from tfds_lara.recording import Recording, match_columns
from tfds_lara.signals import LONGEST_JITTER

LONGEST_BRIDGE_SECONDS = 0.5
_LONGEST_BRIDGE_FRAMES = 3
_SAME_RATE = 0.01
_MOST_RESAMPLING = 100
_ROWS_AT_ONCE = 2**16


def longest_bridge(rate_hz: float | None) -> float:
    """The longest dropout that is bridged, in frames. A longer one is a gap."""
    return max(_LONGEST_BRIDGE_FRAMES, LONGEST_BRIDGE_SECONDS * (rate_hz or 0))


def same_rate(rate_hz: float | None, other_hz: float | None) -> bool:
    """Whether two rates are too close to resample. An unknown rate matches any."""
    return not (rate_hz and other_hz) or abs(rate_hz / other_hz - 1) <= _SAME_RATE


class Stretch:
    """The frames between two gaps. Slicing computes only what is asked for.

    Attributes:
      rows: the rows of the recording that it covers.
    """

    def __init__(
        self,
        recording: Recording,
        columns: Sequence[int],
        rows: slice,
        ticks: Float[np.ndarray, " rows"],
        complete: Bool[np.ndarray, " rows"],
        ratio: Fraction,
    ) -> None:
        self.rows, self._frames, self._ratio = rows, recording.frames, ratio
        in_order = list(columns) == list(range(len(recording.channels)))
        self._columns = slice(None) if in_order else list(columns)
        self._complete = np.flatnonzero(complete)
        line = np.linspace(ticks[0], ticks[-1], len(ticks))
        # Jitter is in the stamps, not in the sampling: interpolating would only blur the signal.
        self._even = bool(
            (np.diff(ticks) <= LONGEST_JITTER).all()
            and np.abs(ticks - line).max() < 1
            and abs(ticks[-1] - ticks[0] - len(ticks) + 1) <= 1 + _SAME_RATE * len(ticks)
        )
        self._ticks = np.arange(len(ticks), dtype=float) if self._even else ticks - ticks[0]
        self._native_length = round(self._ticks[-1]) + 1

    def __len__(self) -> int:
        return int((self._native_length - 1) * self._ratio) + 1

    def __getitem__(self, frames: slice) -> Float[np.ndarray, "frames channels"]:
        start, stop, _ = frames.indices(len(self))
        if self._ratio == 1:
            return self._native(start, stop)
        from scipy.signal import resample_poly  # A second to import, and rarely needed.

        up, down = self._ratio.numerator, self._ratio.denominator
        # Whole periods of the two rates, with room for the filter's ten lobes on each side.
        margin = -(-10 // min(up, down)) + 1
        first, last = max(start // up - margin, 0), -(-stop // up) + margin
        native = self._native(first * down, min(last * down, self._native_length))
        # The filter's phases differ slightly in gain, which would put a ripple on an offset.
        gain = resample_poly(np.ones((len(native), 1)), up, down, padtype="edge")
        resampled = resample_poly(native, up, down, padtype="edge") / gain
        return resampled[start - first * up : stop - first * up].astype(np.float32)

    def source_positions(self, frames: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """Where these frames lie in the recording, in rows."""
        rows = np.arange(self.rows.start, self.rows.stop)
        return np.interp(frames / float(self._ratio), self._ticks, rows)

    def source_rows(self) -> Int[np.ndarray, " frames"]:
        """The row of the recording that is nearest to each frame."""
        return np.rint(self.source_positions(np.arange(len(self), dtype=float))).astype(np.int64)

    def _native(self, start: int, stop: int) -> Float[np.ndarray, "frames channels"]:
        """Evenly spaced frames at the recording's own rate, with dropouts bridged."""
        if self._even and len(self._complete) == len(self._ticks):
            return self._read(start, stop)
        before, after = np.searchsorted(self._ticks[self._complete], [start, stop])
        first = self._complete[before - 1] if before else 0
        last = self._complete[after] + 1 if after < len(self._complete) else len(self._ticks)
        ticks, wanted = self._ticks[first:last], np.arange(start, stop)
        columns = (
            np.interp(wanted, ticks[~np.isnan(values)], values[~np.isnan(values)])
            for values in self._read(first, last).T
        )
        return np.stack(list(columns), axis=1, dtype=np.float32)

    def _read(self, start: int, stop: int) -> Float[np.ndarray, "rows channels"]:
        return self._frames[self.rows.start + start : self.rows.start + stop][:, self._columns]


@dataclasses.dataclass(frozen=True)
class Grid:
    """A recording's stretches, and how many dropouts were bridged and gaps left."""

    stretches: tuple[Stretch, ...]
    bridged: int
    gaps: int

    @property
    def notes(self) -> list[str]:
        counts = {"short dropouts bridged": self.bridged, "long gaps": self.gaps}
        return [f"{what}: {count}" for what, count in counts.items() if count]


def regrid(recording: Recording, channels: Sequence[str], rate_hz: float | None) -> Grid:
    """Picks `channels` by name, bridges short dropouts, splits at gaps and resamples."""
    columns = match_columns(recording.channels, channels, recording.name, "channel")
    length = len(recording.frames)
    complete = np.ones(length, bool)
    for start in range(0, length, _ROWS_AT_ONCE):
        finite = np.isfinite(recording.frames[start : start + _ROWS_AT_ONCE])
        if not finite.all():
            complete[start : start + _ROWS_AT_ONCE] = finite[:, columns].all(axis=1)
    if not complete.any():
        return Grid((), bridged=0, gaps=1)

    # A tick is one period of the recording's rate. LARa's stamps tell arrival, not sampling.
    ticks = np.arange(length, dtype=float)
    if recording.clock and recording.rate_hz and not recording.modality:
        ticks = (recording.clock.seconds - recording.clock.seconds[0]) * recording.rate_hz
    rows = np.flatnonzero(complete)
    steps = np.diff(ticks[rows], prepend=ticks[0] - 1, append=ticks[-1] + 1)
    is_gap = steps > longest_bridge(recording.rate_hz) + 1.001
    cuts = np.flatnonzero(is_gap[1:-1])
    starts = [rows[0] if is_gap[0] else 0, *rows[cuts + 1]]
    stops = [*rows[cuts] + 1, rows[-1] + 1 if is_gap[-1] else length]

    ratio = _ratio(recording, rate_hz)
    spans = (slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
    return Grid(
        tuple(Stretch(recording, columns, s, ticks[s], complete[s], ratio) for s in spans),
        bridged=int(((steps > LONGEST_JITTER) & ~is_gap).sum()),
        gaps=int(is_gap.sum()),
    )


def _ratio(recording: Recording, rate_hz: float | None) -> Fraction:
    if not (rate_hz and recording.rate_hz) or same_rate(rate_hz, recording.rate_hz):
        return Fraction(1)
    if not 1 / _MOST_RESAMPLING <= rate_hz / recording.rate_hz <= _MOST_RESAMPLING:
        raise InputError(
            f"{recording.name} has {recording.rate_hz:g} Hz, too far from the model's {rate_hz:g}; "
            "times count seconds unless the column is named like time_ms"
        )
    return Fraction(rate_hz / recording.rate_hz).limit_denominator(200)
