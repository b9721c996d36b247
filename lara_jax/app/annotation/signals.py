"""A recording's signals, read once and then mapped from a cache, to be drawn at any zoom."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float

from lara_jax.app.compilations import cache_home, prune
from lara_jax.store import files
from tfds_lara.catalog import Entry
from tfds_lara.clock import Clock
from tfds_lara.reading import read_signals
from tfds_lara.recording import Recording
from tfds_lara.shards import READER, digest
from tfds_lara.skeleton import Joint, Skeleton
from tfds_lara.spill import blocks_of, gathered

_BIN, _MOST_BYTES = 64, 2**33

Envelope = Float[np.ndarray, "columns 2 channels"]
"""The lowest and the highest value; NaN where there is none."""


@dataclasses.dataclass(frozen=True)
class Signals:
    """`bins` is the envelope of every 64 frames."""

    recording: Recording
    bins: Envelope

    @classmethod
    def of(cls, entry: Entry) -> Self:
        (cache := cache_home() / "lara-jax-signals").mkdir(0o700, parents=True, exist_ok=True)
        frames, rest = (cache / f"{signals_key(entry)}.{kind}" for kind in ("f32", "npz"))
        if not (frames.exists() and rest.exists()):
            prune(cache, _MOST_BYTES)
            _store(read_signals(entry, True, []), frames, rest)
        arrays, fields = files.read_arrays(rest)
        if clock := fields.pop("clock"):
            jumps = tuple(map(tuple, clock.pop("jumps")))
            clock = Clock(arrays["seconds"], **clock, jumps=jumps)
        if joints := fields.pop("joints"):
            fields["skeleton"] = Skeleton(tuple(Joint(*joint) for joint in joints))
        values = np.asarray(np.memmap(frames, "f", "r")).reshape(-1, len(fields["channels"]))
        fields |= {name: tuple(fields[name]) for name in ("channels", "notes")}
        return cls(Recording(entry.name, values, clock=clock, **fields), arrays["bins"])

    def envelope(self, start: int, step: int, count: int, channels: list[int]) -> Envelope:
        """Of `count` columns of `step` frames. Past 64 frames, both are rounded down to bins."""
        if step < _BIN:
            values = self.recording.frames[start : start + step * count][:, channels]
            return _envelope(values, values, step)
        first, step = start // _BIN, step // _BIN
        lows, highs = self.bins[first : first + step * count][..., channels].swapaxes(0, 1)
        return _envelope(lows, highs, step)

    def ranges(self) -> Float[np.ndarray, "channels 2"]:
        """Where each channel stays, but for its rarest peaks."""
        some = np.ma.masked_invalid(self.bins[:: len(self.bins) // 2000 + 1])
        some = some.filled(some.mean(axis=(0, 1)).filled(0))
        return np.stack([np.quantile(some[:, n], q, axis=0) for n, q in ((0, 0.01), (1, 0.99))], 1)


def signals_key(entry: Entry) -> str:
    """Changes with anything that changes how the signals are read."""
    stamps = [file.stamp for file in entry.signals]
    return digest(repr((READER, str(entry.path), stamps, entry.settings)))


def _store(recording: Recording, frames: Path, rest: Path) -> None:
    with files.replacing(frames) as stream:
        for block in blocks_of(len(recording.frames)):
            stream.write(np.ascontiguousarray(recording.frames[block], np.float32).data)
    arrays = {"bins": gathered(recording.frames, lambda rows: _envelope(rows, rows, _BIN))}
    fields = {n: getattr(recording, n) for n in ("channels", "rate_hz", "modality", "notes")}
    if clock := recording.clock and dict(vars(recording.clock)):
        arrays["seconds"] = clock.pop("seconds")
    joints = recording.skeleton and list(map(dataclasses.astuple, recording.skeleton.joints))
    files.write_arrays(rest, arrays, fields | {"clock": clock, "joints": joints})


def _envelope(lows: np.ndarray, highs: np.ndarray, step: int) -> Envelope:
    starts = np.arange(0, len(lows), step)
    return np.stack([np.fmin.reduceat(lows, starts), np.fmax.reduceat(highs, starts)], axis=1)
