"""Finds values that are no measurement: corrupt spikes, and sensors that stuck or slept.

Both are told from real extremes and real stillness by a wide gap: real values, and real pauses of
a coarse sensor, come in all sizes up to the largest.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfds_lara.channels import devices
from tfds_lara.names import listing
from tfds_lara.recording import Recording
from tfds_lara.spill import SpilledFrames, assembled, blocks_of, gathered

_SPIKE_GAP, _HOLD_GAP = 30, 8
_MOST_SPIKES, _FEW_SPIKES = 0.01, 5
_SHORTEST_HOLD_SECONDS, _SHORTEST_HOLD_ROWS = 2.0, 10


class _Fault(NamedTuple):
    rows: slice
    columns: Sequence[int]


class Survey:
    """What can be gathered cheaply while blocks are read, so that a clean file is read once."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.units = devices(channels)
        self.low, self.high = np.full((2, len(channels)), np.nan, np.float32)
        self.missing, self.repeats = np.zeros(len(channels), int), False
        self.samples: list[np.ndarray] = []

    def add(self, block: np.ndarray) -> np.ndarray:
        low, high = block.min(axis=0), block.max(axis=0)
        if np.isnan(low).any():
            low, high = np.fmin.reduce(block), np.fmax.reduce(block)
            self.missing += np.isnan(block).sum(axis=0)
        self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)
        self.samples.append(block[:: len(block) // 256 + 1].copy())
        sparse = block[:: _SHORTEST_HOLD_ROWS // 2]
        same = sparse[1:] == sparse[:-1]
        self.repeats = self.repeats or any(same[:, unit].all(axis=1).any() for unit in self.units)
        return block


def cleaned(
    recording: Recording, survey: Survey, lines: np.ndarray, keep_suspects: bool
) -> Recording:
    """Drops empty channels, fills those of a slower sensor, and blanks what is no measurement.

    `lines` has each row's number for the notes.
    """
    frames, names, notes = recording.frames, np.array(recording.channels, object), []
    filled = survey.missing < len(frames)
    if not filled.all():
        notes.append(f"left out empty columns: {listing(names[~filled].tolist())}")
    slow = dict(_slow_channels(recording, survey))
    if slow:
        notes.append(
            f"interpolated channels at a lower rate: {listing(names[list(slow)].tolist())}"
        )
    faults = []
    for what, find in (("corrupt spikes", _spikes), ("a stuck or sleeping sensor", _holds)):
        if (
            found := []
            if keep_suspects
            else sorted(find(recording, survey), key=lambda f: f.rows.start)
        ):
            ends = dict.fromkeys((lines[f.rows.start], lines[f.rows.stop - 1]) for f in found)
            spans = [f"{first}" if first == last else f"{first} to {last}" for first, last in ends]
            columns = names[sorted({column for fault in found for column in fault.columns})]
            place = f"rows {listing(spans, 5)} ({listing(columns.tolist(), 3)})"
            notes.append(f"{what} in {place}, treated as no signal; suspect_values=keep keeps them")
            faults += found
    if not notes:
        return recording

    def mended(rows: slice) -> np.ndarray:
        block = frames[rows].copy()
        for column, (known, values) in slow.items():
            own = np.arange(rows.start, rows.stop)
            after = np.searchsorted(known, own).clip(1, len(known) - 1)
            near = np.minimum(abs(known[after] - own), abs(known[after - 1] - own))
            usual = np.median(np.diff(known))
            block[:, column] = np.where(near <= 2 * usual, np.interp(own, known, values), np.nan)
        for span, columns in faults:
            block[max(span.start - rows.start, 0) : max(span.stop - rows.start, 0), columns] = (
                np.nan
            )
        return block[:, filled]

    frames = assembled(len(frames), mended, isinstance(frames, SpilledFrames))
    return dataclasses.replace(recording, frames=frames, channels=tuple(names[filled])).noted(
        *notes
    )


def _slow_channels(
    recording: Recording, survey: Survey
) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray]]]:
    """The rows and values of each channel that has a value only every so many rows."""
    length = len(recording.frames)
    for column in np.flatnonzero((survey.missing > 0.45 * length) & (survey.missing < length - 1)):
        values = gathered(recording.frames, lambda block, at=column: block[:, at].copy())  # type: ignore[misc]
        known = np.flatnonzero(~np.isnan(values))
        if np.median(np.diff(known)) > 1:
            yield int(column), (known, values[known])


def _spikes(recording: Recording, survey: Survey) -> Iterator[_Fault]:
    sample = np.sort(np.concatenate(survey.samples), axis=0)
    counts, columns = (~np.isnan(sample)).sum(axis=0), np.arange(sample.shape[1])
    low, middle, high = (
        sample[(share * counts).astype(int), columns] for share in (0.05, 0.5, 0.95)
    )
    spreads = np.nan_to_num(np.maximum(high - low, np.abs(middle)))
    # A channel that is nearly always at rest is judged by the others.
    floors = np.where(spreads > 0, spreads, np.nanmax(survey.high - survey.low, initial=0))
    reach = np.fmax(survey.high - middle, middle - survey.low)
    for column in np.flatnonzero(reach > _SPIKE_GAP * floors).tolist():
        values = gathered(recording.frames, lambda block, at=column: block[:, at].copy())  # type: ignore[misc]
        sizes = np.nan_to_num(np.abs(values - middle[column])).clip(floors[column])
        most = min(max(int(_MOST_SPIKES * len(sizes)), _FEW_SPIKES), len(sizes) // 10)
        largest = np.sort(sizes)[-most - 1 :]
        if len(gaps := np.flatnonzero(largest[1:] > _SPIKE_GAP * largest[:-1])):
            for start, stop in _runs(sizes > largest[gaps[0]]):
                yield _Fault(slice(start, stop), [column])


def _holds(recording: Recording, survey: Survey) -> Iterator[_Fault]:
    frames = recording.frames
    shortest = max(_SHORTEST_HOLD_ROWS, _SHORTEST_HOLD_SECONDS * (recording.rate_hz or 50))
    if not survey.repeats or len(frames) < shortest:
        return
    moving = survey.high > survey.low
    units = [unit for unit in survey.units if moving[unit].any() or not moving.any()]

    def repeats(rows: slice) -> np.ndarray:
        block = frames[max(rows.start - 1, 0) : rows.stop]
        same = (block[1:] == block[:-1]) | (survey.missing > 0.45 * len(frames))
        return np.stack([same[:, unit].all(axis=1) for unit in units], axis=1)

    held = (
        np.concatenate([repeats(rows) for rows in blocks_of(len(frames))])
        if units
        else np.empty((0, 0), bool)
    )
    awake = held[~held.all(axis=1)]
    if len(units) > 1 and len(awake) and (awake.mean(axis=0) > 0.25).mean() > 0.5:
        return  # Most of these sensors give one value whenever they rest.
    for unit, same in zip(units, held.T, strict=True):
        runs = np.reshape(_runs(same), (-1, 2)) + np.array([0, 1])
        lengths = np.diff(runs)[:, 0]
        sizes = np.unique([1, *lengths])
        beyond = sizes[1:][(sizes[1:] > _HOLD_GAP * sizes[:-1]) & (sizes[1:] >= shortest)]
        # A sensor that hardly ever repeats itself for a moment does not do so for seconds.
        noisy = (lengths[lengths < shortest] - 1).sum() < 0.005 * (~same).sum()
        for start, stop in runs[
            lengths >= (shortest if noisy else beyond.min(initial=2**62))
        ].tolist():
            yield _Fault(slice(start, stop), unit)


def _runs(flags: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
