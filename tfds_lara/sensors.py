"""Joins the files of several sensors into one recording, on one grid."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tfds_lara.clock import Clock, conversion
from tfds_lara.errors import InputError
from tfds_lara.grid import Stretch, regrid
from tfds_lara.names import column_key
from tfds_lara.recording import Recording
from tfds_lara.settings import Settings
from tfds_lara.spill import assembled

_DATE = (
    r"(?<!\d)(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
    r"([T_ -]+[0-2]\d([-_.:]?[0-5]\d){1,2}([._]\d{3}(?!\w))?(\.\d+)?Z?)?"
)
_OF_ONE_RECORDING = re.compile(
    rf"{_DATE}|(?<![\d.])1\d{{9}}(\d{{3}})?(?!\d)|[\d.]+ ?Hz|_\d+\.\d+\.\d+$", re.IGNORECASE
)
_ADDRESS = re.compile(r"(?<![0-9A-Z])[0-9A-F]{12}(?![0-9A-Z])")
_SAME_TICK = 0.01


def stems(names: Sequence[str], recording: str) -> list[str]:
    """The sensors' names from their files': less what differs from one recording to the next."""
    own = re.compile(rf"^{re.escape(recording)}(?=[\W_])", re.IGNORECASE)
    plain = [own.sub("", name) for name in names]
    dated = [re.search(_DATE, name) for name in plain]
    # What stands before the date in all of them names the recording, as in MetaBase's exports.
    heads = {
        name[: date.start()] if date else None for name, date in zip(plain, dated, strict=True)
    }
    headless = [
        name[date.start() :] if date and len(heads) == 1 else name
        for name, date in zip(plain, dated, strict=True)
    ]
    for kept in ([_ADDRESS.sub("", n) for n in headless], headless, plain):
        found = [
            re.sub(r"[\W_]+", "_", _OF_ONE_RECORDING.sub("", name)).strip("_") for name in kept
        ]
        if all(found) and len(set(map(column_key, found))) == len(found):
            return found
    return list(names)


def align(
    sensors: Mapping[str, Recording], settings: Settings, name: str, spill: bool
) -> Recording:
    """The grid is that of the commonest rate. It runs wherever any sensor has a signal."""
    rates: collections.Counter[float] = collections.Counter()
    for stem, sensor in sensors.items():
        if not sensor.rate_hz:
            raise InputError(
                f"{name}: {stem} has no time column: give rate_hz as {stem}=RATE in recordings.csv"
            )
        rates[float(f"{sensor.rate_hz:.2g}")] += len(sensor.channels)
    usual = settings.rate_hz or max(rates, key=lambda rate: (rates[rate], rate))
    first = min(
        sensors.values(),
        key=lambda s: (not s.clock, round(abs(np.log((s.rate_hz or 1) / usual)), 2)),
    )
    rate_hz = float(settings.rate_hz or first.rate_hz or usual)
    clock = first.clock or Clock(np.zeros(1))
    runs = {stem: _runs(stem, sensor, clock, settings, rate_hz) for stem, sensor in sensors.items()}
    spans = {stem: (own[0].positions[0], own[-1].positions[-1]) for stem, own in runs.items()}
    late, early = max(spans, key=lambda s: spans[s][0]), min(spans, key=lambda s: spans[s][1])
    if (apart := spans[late][0] - spans[early][1]) > 0:
        advice = f"if a clock is wrong, give offset as {late}=SECONDS in recordings.csv"
        raise InputError(f"{name}: {late} starts {apart:.0f} s after {early} ends; {advice}")

    leading = next(stem for stem in sensors if sensors[stem] is first)
    longest = max((run.positions for run in runs[leading]), key=len)
    period = np.ptp(longest) / max(len(longest) - 1, 1)
    period = period if abs(period * rate_hz - 1) < 0.01 else 1 / rate_hz
    edges = np.array([run.positions[[0, -1]] for own in runs.values() for run in own]) - longest[0]
    ticks = _covered(
        np.ceil(edges[:, 0] / period - _SAME_TICK), np.floor(edges[:, 1] / period + _SAME_TICK)
    )
    seconds = longest[0] + ticks * period

    def block(rows: slice) -> np.ndarray:
        return np.hstack(
            [_sampled(runs[s], seconds[rows], len(one.channels)) for s, one in sensors.items()]
        )

    channels = tuple(
        f"{stem}_{channel}" for stem, one in sensors.items() for channel in one.channels
    )
    notes = [f"{stem}: {note}" for stem, sensor in sensors.items() for note in sensor.notes]
    if (partial := spans[late][0] - seconds[0] + seconds[-1] - spans[early][1]) > 1:
        notes.append(f"for {partial:.0f} s at the ends, only some of the sensors were recording")
    clock = dataclasses.replace(clock, seconds=seconds)
    return Recording(
        name, assembled(len(seconds), block, spill), channels, "", rate_hz, clock
    ).noted(*notes)


def _runs(
    stem: str, sensor: Recording, clock: Clock, settings: Settings, rate_hz: float
) -> list[Stretch]:
    """Stretches whose positions are times on `clock`. A faster sensor is low-passed first."""
    assert sensor.rate_hz
    own = sensor.clock or Clock(np.arange(len(sensor.frames)) / sensor.rate_hz)
    offset, shift = (
        settings.sensors.get(column_key(stem), {}).get("offset"),
        conversion(own, clock, settings.utc_offset),
    )
    if offset is not None and (
        not sensor.clock or (shift is None and own.kind == "seconds" and not own.is_utc)
    ):
        shift = clock.seconds[0] - own.seconds[0] + offset
    if shift is None:
        advice = (
            f"give utc_offset or, if it has no date, offset as {stem}=SECONDS in recordings.csv"
        )
        raise InputError(
            f"the clock of {stem} cannot be compared with the other sensors': {advice}"
        )
    faster, runs = rate_hz < 0.8 * sensor.rate_hz, []
    for stretch in regrid(sensor, sensor.channels, rate_hz if faster else None).stretches:
        times = np.interp(stretch.positions, np.arange(len(own.seconds)), own.seconds) + shift
        line = np.linspace(times[0], times[-1], len(times))
        steady = np.abs(times - line).max() < 1 / sensor.rate_hz  # The rest is the stamps' jitter.
        runs.append(dataclasses.replace(stretch, positions=line if steady else times))
    if not runs:
        raise InputError(f"{stem} has no signal at all: leave it out with ignore in recordings.csv")
    return runs


def _covered(firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """The whole numbers in any of these ranges."""
    parts, done = [], -np.inf
    for first, last in sorted(zip(firsts, lasts, strict=True)):
        parts.append(np.arange(max(first, done + 1), last + 1))
        done = max(done, last)
    return np.concatenate(parts)


def _sampled(runs: Sequence[Stretch], wanted: np.ndarray, channels: int) -> np.ndarray:
    """A sensor's values at these times, and NaN where it has none."""
    values = np.full((len(wanted), channels), np.nan, np.float32)
    for stretch in runs:
        times = stretch.positions
        slack = _SAME_TICK * np.ptp(times[:2])
        inside = slice(*np.searchsorted(wanted, [times[0] - slack, times[-1] + slack]))
        if inside.start < inside.stop:
            first, last = np.searchsorted(times, wanted[[inside.start, inside.stop - 1]])
            near = slice(max(first - 1, 0), last + 1)
            frames = stretch[near]
            places = np.interp(wanted[inside], times[near], np.arange(len(frames)))
            ticks = places.round()
            places = np.where(abs(places - ticks) < _SAME_TICK, ticks, places)
            before, late = places.astype(int), (places % 1).astype(np.float32)[:, None]
            after = np.minimum(before + 1, len(frames) - 1)
            values[inside] = frames[before] + late * (frames[after] - frames[before])
    return values
