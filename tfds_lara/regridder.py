"""Turns rows, as they come, into evenly spaced frames at a model's rate. For files and streams."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tfds_lara.errors import InputError
from tfds_lara.stand_ins import Spares, StandIns

LONGEST_BRIDGE_SECONDS = 0.5
# A dropped sample doubles the step between two stamps; jitter stays below that.
LONGEST_JITTER = 1.9

_LONGEST_BRIDGE_FRAMES = 3
_SAME_RATE = 0.01
_MOST_RESAMPLING = 100
_FILTER_LOBES = 10


class Piece(NamedTuple):
    """The next frames of a stretch, and where each lies among the rows.

    Attributes:
      rows: on a stretch's last piece, the rows that the whole stretch covers.
    """

    frames: Float[np.ndarray, "time channels"]
    positions: Float[np.ndarray, " time"]
    rows: slice | None = None


def longest_step(rate_hz: float | None) -> float:
    """The most periods from one whole row to the next that are bridged. More are a gap."""
    return max(_LONGEST_BRIDGE_FRAMES, LONGEST_BRIDGE_SECONDS * (rate_hz or 0)) + 1.001


def resampling(rate_hz: float | None, wanted_hz: float | None) -> Fraction:
    """Frames out for each row in. Rates that are close, or unknown, count as the same."""
    if not (rate_hz and wanted_hz) or abs(wanted_hz / rate_hz - 1) <= _SAME_RATE:
        return Fraction(1)
    if not 1 / _MOST_RESAMPLING <= wanted_hz / rate_hz <= _MOST_RESAMPLING:
        raise InputError(f"{rate_hz:g} Hz is too far from the model's {wanted_hz:g} Hz")
    return Fraction(wanted_hz / rate_hz).limit_denominator(200)


class Regridder:
    """Bridges short dropouts, ends a stretch at a long one, and resamples.

    A row is a dropout if a value is not finite. With `spares`, a long dropout of one sensor ends
    no stretch. A tick is one period of the rows' own rate.

    Attributes:
      bridged, gaps: how many short and long dropouts there were.
    """

    def __init__(
        self,
        channels: int,
        rate_hz: float | None,
        wanted_hz: float | None,
        spares: Spares | None = None,
    ) -> None:
        self._ratio, self._limit = resampling(rate_hz, wanted_hz), longest_step(rate_hz)
        self._stand_ins = spares and StandIns(spares, int(self._limit) - 1)
        self.received = self.bridged = self.gaps = 0
        self._nothing = np.empty((0, channels), np.float32)
        self._restart()

    def _restart(self) -> None:
        # The last whole row, and the dropouts since.
        self._frames, self._ticks, self._tick = self._nothing, np.empty(0), -1.0
        self._whole_tick: float | None = None
        self._stretch: _Stretch | None = None
        self._in_gap = False

    def push(
        self, frames: np.ndarray, ticks: Float[np.ndarray, " rows"] | None = None
    ) -> list[Piece]:
        """Takes rows at these ticks, by default one after another."""
        if not len(frames):
            return []
        frames = self._stand_ins.fill(frames) if self._stand_ins else frames
        ticks = self._tick + 1 + np.arange(len(frames)) if ticks is None else ticks
        if self._whole_tick is None:
            self._whole_tick = ticks[0] - 1
        held, self._tick = len(self._ticks), ticks[-1]
        rows = np.arange(self.received - held, self.received + len(frames))
        self.received += len(frames)
        whole = held + np.flatnonzero(np.isfinite(frames).all(axis=1))
        frames, ticks = np.concatenate([self._frames, frames]), np.append(self._ticks, ticks)
        spacings = np.diff(ticks[whole], prepend=self._whole_tick)
        after_gap = spacings > self._limit
        self.bridged += int(((spacings > LONGEST_JITTER) & ~after_gap).sum())

        pieces = []
        for number, run in enumerate(np.split(whole, np.flatnonzero(after_gap))):
            if number:
                pieces += self._gap()
            if len(run):
                span = slice(run[0] if number else 0, run[-1] + 1)
                pieces.append(self._extend(frames[span], ticks[span], rows[span]))
                self._whole_tick = ticks[run[-1]]
        kept = whole[-1] if len(whole) else 0
        if ticks[-1] + 1 - self._whole_tick > self._limit:
            pieces, kept = pieces + self._gap(), len(ticks)
        self._frames, self._ticks = frames[kept:].copy(), ticks[kept:]
        return pieces

    def flush(self) -> list[Piece]:
        """Ends the stretch. A short dropout at its end holds the last values."""
        pieces = []
        if self._stretch and len(self._ticks) > 1:
            rows = np.arange(self.received - len(self._ticks), self.received)
            pieces.append(self._extend(self._frames, self._ticks, rows))
            self.bridged += 1
        pieces += [self._stretch.end()] if self._stretch else []
        self._restart()
        return pieces

    def _extend(self, frames: np.ndarray, ticks: np.ndarray, rows: np.ndarray) -> Piece:
        self._stretch = self._stretch or _Stretch(self._nothing, self._ratio, ticks[0], rows[0])
        self._in_gap = False
        return self._stretch.extend(frames, ticks, rows)

    def _gap(self) -> list[Piece]:
        stretch, self._stretch = self._stretch, None
        self.gaps, self._in_gap = self.gaps + (not self._in_gap), True
        return [stretch.end()] if stretch else []


class _Stretch:
    """Interpolates rows at whole ticks, and passes those through a polyphase filter."""

    def __init__(self, nothing: np.ndarray, ratio: Fraction, tick: float, row: int) -> None:
        self._ratio, self._origin, self._rows = ratio, tick, slice(int(row), int(row))
        self._frames, self._positions = nothing, np.empty(0)
        self._taken = self._dropped = self._given = 0

    def extend(self, frames: np.ndarray, ticks: np.ndarray, rows: np.ndarray) -> Piece:
        ticks = ticks - self._origin
        wanted = np.arange(self._taken, math.floor(ticks[-1] + 1e-6) + 1)
        self._taken += len(wanted)
        self._rows = slice(self._rows.start, int(rows[-1]) + 1)
        finite, last = np.isfinite(frames), slice(len(ticks) - len(wanted), None)
        if np.array_equal(ticks[last], wanted) and finite.all():
            even = frames[last]
        else:
            columns = zip(frames.T, finite.T, strict=True)
            filled = [np.interp(wanted, ticks[known], values[known]) for values, known in columns]
            even = np.stack(filled, axis=1, dtype=np.float32)
        piece = Piece(even, np.interp(wanted, ticks, rows))
        if self._ratio == 1:
            return piece
        self._frames = np.concatenate([self._frames, piece.frames])
        self._positions = np.append(self._positions, piece.positions)
        return self._resampled(self._taken - self._reach)

    def end(self) -> Piece:
        rest = self._resampled(self._taken) if self._ratio != 1 else (self._frames, self._positions)
        return Piece(rest[0], rest[1], self._rows)

    @property
    def _reach(self) -> int:
        """How many frames the filter sees on each side."""
        return math.ceil(_FILTER_LOBES * max(1.0, float(1 / self._ratio))) + 1

    def _resampled(self, final: int) -> Piece:
        """The new frames that lie among the first `final` at the rows' own rate."""
        wanted = np.arange(self._given, math.floor((final - 1) * self._ratio) + 1)
        if not len(wanted):
            return Piece(self._frames[:0], self._positions[:0])
        from scipy.signal import resample_poly  # A second to import, and rarely needed.

        up, down = self._ratio.numerator, self._ratio.denominator
        # The filter's phases differ slightly in gain, which would put a ripple on an offset.
        gain = resample_poly(np.ones((len(self._frames), 1)), up, down, padtype="edge")
        frames = resample_poly(self._frames, up, down, padtype="edge") / gain
        own = wanted - self._dropped // down * up
        positions = np.interp(own * down / up, np.arange(len(self._frames)), self._positions)
        # Only whole periods of the two rates are forgotten, which keeps the filter's phase.
        spare = max(final - 1 - self._reach - self._dropped, 0) // down * down
        self._frames, self._positions = self._frames[spare:], self._positions[spare:]
        self._dropped, self._given = self._dropped + spare, self._given + len(wanted)
        return Piece(frames[own].astype(np.float32), positions)
