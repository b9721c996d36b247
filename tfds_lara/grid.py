"""A whole recording as unbroken stretches of evenly spaced frames at a model's rate."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from tfds_lara.recording import Recording
from tfds_lara.regridder import LONGEST_JITTER, Piece, Regridder, longest_step, resampling
from tfds_lara.spill import Frames, SpilledFrames, blocks_of
from tfds_lara.stand_ins import Spares, match_sparing


@dataclasses.dataclass(frozen=True)
class Stretch:
    """The frames between two gaps, sliced like an array. They lie in `source`, from `offset` on.

    Attributes:
      rows: the rows of the recording that it covers.
      positions: where each frame lies in the recording, in rows.
    """

    rows: slice
    positions: Float[np.ndarray, " frames"]
    source: Frames
    offset: int = 0
    columns: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, frames: slice) -> Float[np.ndarray, "frames channels"]:
        start, stop, _ = frames.indices(len(self))
        values = self.source[self.offset + start : self.offset + stop]
        return values if self.columns is None else values[:, self.columns]

    def nearest_rows(self) -> Int[np.ndarray, " frames"]:
        return np.rint(self.positions).astype(np.int64)


@dataclasses.dataclass(frozen=True)
class Grid:
    """A recording's stretches, and the counts of its dropouts, gaps and missing channels."""

    stretches: tuple[Stretch, ...]
    bridged: int = 0
    gaps: int = 0
    absent: int = 0

    @property
    def notes(self) -> list[str]:
        counts = {
            "short dropouts bridged": self.bridged,
            "long gaps": self.gaps,
            "missing channels": self.absent,
        }
        return [f"{what}: {count}" for what, count in counts.items() if count]


def regrid(
    recording: Recording,
    channels: Sequence[str],
    rate_hz: float | None,
    spares: Spares | None = None,
) -> Grid:
    """Picks `channels` by name, bridges short dropouts, splits at gaps and resamples."""
    columns, absent = match_sparing(recording.channels, channels, spares, recording.name)
    length, in_order = len(recording.frames), columns == list(range(len(recording.channels)))
    rows = np.arange(length, dtype=float)
    whole = Stretch(slice(0, length), rows, recording.frames, 0, None if in_order else columns)
    # LARa's stamps tell arrival, not sampling.
    clock, own_hz = None if recording.modality else recording.clock, recording.rate_hz
    ticks = to_ticks(clock.seconds, own_hz) if clock and own_hz else rows
    blocks = blocks_of(length)
    as_wanted = resampling(own_hz, rate_hz) == 1 and np.array_equal(ticks, rows)
    if as_wanted and not absent and all(np.isfinite(whole[block]).all() for block in blocks):
        return Grid((whole,))

    regridder = Regridder(len(columns), own_hz, rate_hz, spares)
    lacking = np.isin(range(len(channels)), absent)
    positions: list[np.ndarray] = []
    places: list[tuple[slice, np.ndarray]] = []

    def noted(pieces: list[Piece]) -> Iterator[np.ndarray]:
        for piece in pieces:
            positions.append(piece.positions)
            if piece.rows:
                places.append((piece.rows, np.concatenate(positions)))
                positions.clear()
            yield piece.frames

    def frames() -> Iterator[np.ndarray]:
        yield whole[:0]
        for block in blocks:
            values = np.where(lacking, np.float32(np.nan), whole[block]) if absent else whole[block]
            yield from noted(regridder.push(values, ticks[block]))
        yield from noted(regridder.flush())

    spilled = isinstance(recording.frames, SpilledFrames)
    source = SpilledFrames(frames()) if spilled else np.concatenate(list(frames()))
    offsets = np.cumsum([0, *(len(own) for _, own in places)]).tolist()
    stretches = (Stretch(*place, source, at) for place, at in zip(places, offsets, strict=False))
    return Grid(tuple(stretches), regridder.bridged, regridder.gaps, len(absent))


def to_ticks(seconds: Float[np.ndarray, " rows"], rate_hz: float) -> Float[np.ndarray, " rows"]:
    """Each row's time in periods, whole wherever the rows fit an even sampling.

    Jitter is in the stamps, not in the sampling: interpolating would only blur the signal.
    """
    exact = (seconds - seconds[:1]) * rate_hz
    spacings = np.diff(exact, prepend=-1)
    whole = np.where(spacings <= LONGEST_JITTER, 1, np.rint(spacings))
    cuts = np.flatnonzero(spacings > longest_step(rate_hz))
    for start, stop in zip([0, *cuts], [*cuts, len(spacings)], strict=True):
        drift = np.cumsum((spacings - whole)[start + 1 : stop])
        if len(drift) and (
            abs(drift[-1]) > 1 + 0.01 * len(drift)
            or np.abs(drift - np.linspace(0, drift[-1], len(drift) + 1)[1:]).max() >= 1
        ):
            whole[start + 1 : stop] = spacings[start + 1 : stop]
    return np.cumsum(whole) - 1
