"""From the stamps that a logger wrote to the true times and rate of its samples."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tfds_lara.clock import DAY, Clock, is_unix
from tfds_lara.errors import InputError
from tfds_lara.regridder import LONGEST_BRIDGE_SECONDS, LONGEST_JITTER
from tfds_lara.settings import UNITS

Seconds = Float[np.ndarray, " rows"]

POSSIBLE_HZ = (0.1, 20_000)

_HOUR = 3600
_SAMPLED = 10_000
_SET_CLOCK = 30 * DAY
_BITS = (8, 16, 24, 31, 32)
_IGNORE_CLOCK = "or give rate_hz and time_column=none in recordings.csv"


class Timing(NamedTuple):
    """`order` puts the rows in the order of the clock, if they were not."""

    clock: Clock
    rate_hz: float | None
    order: Int[np.ndarray, " rows"] | None
    notes: list[str]


class Stated(NamedTuple):
    """What is said about a clock. The user's rate must fit it; a device's may be out of date."""

    unit: float | None = None
    user_hz: float | None = None
    device_hz: float | None = None


def true_timing(stamps: Clock, stated: Stated, place: Callable[[int], str]) -> Timing:
    """`place` names a row for a message."""
    values, order, notes = stamps.seconds, None, list[str]()
    if np.count_nonzero(values[1:] < values[:-1]) > max(
        int(np.count_nonzero(values[1:] > values[:-1])), 1
    ):
        values, order = values[::-1], np.arange(len(values))[::-1]
        notes.append("the rows run newest first, and were reversed")
    unit = 1.0 if stamps.kind != "seconds" else _unit(values, stated, place(0))
    clock = _without_jumps(dataclasses.replace(stamps, seconds=values * unit, unit=unit), notes)
    seconds = clock.seconds
    if len(back := np.flatnonzero(seconds[1:] < seconds[:-1])):
        spacings = np.diff(seconds)
        period, by_time = _rough_period(seconds), np.argsort(seconds, kind="stable")
        if -spacings[back].min() > max(1, 1.5 * period):
            row = int(back[spacings[back].argmin()]) + 1
            raise InputError(f"{place(row)}: time runs backwards; split the file, {_IGNORE_CLOCK}")
        # Rows that are only out of order leave no crowd once sorted. A clock set back does.
        if (np.diff(seconds[by_time]) < period / 2).sum() <= (np.abs(spacings) < period / 2).sum():
            seconds, order = seconds[by_time], by_time if order is None else order[by_time]
            notes.append(f"sorted rows that were out of order, in {len(back)} place(s)")
        seconds = np.maximum.accumulate(seconds)
    seconds, rate_hz = _rate(seconds, stated, place(0), notes)
    return Timing(dataclasses.replace(clock, seconds=seconds), rate_hz, order, notes)


def counted(counter: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"] | None:
    """Each row's number in the sampling, if a packet counter shows that some were lost."""
    spacings = np.diff(counter)
    if not len(spacings) or np.isnan(spacings).any() or spacings.min() == 1 == spacings.max():
        return None
    wrap = 2 ** np.ceil(np.log2(max(float(counter.max()), 1) + 1))
    spacings = np.where(spacings < 0, spacings + wrap, spacings)
    usable = (
        (spacings == 1).any() and spacings.min() >= 1 and 1 < spacings.max() < len(counter) * 100
    )
    return np.append(0, np.cumsum(spacings)) if usable else None


def _rough_period(values: np.ndarray) -> float:
    """Right within a factor of two or so, whatever bursts, gaps and jumps there are."""
    moves = values[1:] != values[:-1]
    distinct = np.arange(len(moves), dtype=np.int32) if moves.all() else np.flatnonzero(moves)
    if len(distinct) < 2:
        return float(np.ptp(values)) / max(len(values) - 1, 1)
    apart = max(min(len(distinct) // 8, 64), 1)
    every = len(distinct) // _SAMPLED + 1
    early, late = distinct[:-apart:every] + 1, distinct[apart::every] + 1
    periods = abs(values[late] - values[early]) / (late - early)
    return float(np.median(periods))


def _unit(values: np.ndarray, stated: Stated, place: str) -> float:
    """From the name, the stated rate, the size of Unix times, or the rates that sensors have."""
    period, rate_hz = _rough_period(values), stated.user_hz or stated.device_hz
    if stated.unit or not period:
        return stated.unit or next((u for u in UNITS.values() if is_unix(values[-1] * u)), 1.0)
    if rate_hz:
        if (np.diff(values) == 1).all():  # It counts frames.
            return 1 / rate_hz
        return min(UNITS.values(), key=lambda unit: abs(np.log(period * unit * rate_hz)))
    for unit in UNITS.values():
        if is_unix(values[-1] * unit) and POSSIBLE_HZ[0] <= 1 / (period * unit) <= POSSIBLE_HZ[1]:
            return unit
    if abs(np.log10(period) - 3 * round(np.log10(period) / 3)) < 0.01 and period > 0.9:
        advice = "give rate_hz or time_unit in recordings.csv"
        raise InputError(f"{place}: steps of {period:g} may mean 1 Hz or 1000 Hz: {advice}")
    return next((unit for unit in UNITS.values() if period * unit < 1.5), 1.0)


def _without_jumps(clock: Clock, notes: list[str]) -> Clock:
    """Takes out a counter's wraps, changes of summer time, and the setting of the clock."""
    seconds, spacings = clock.seconds, np.diff(clock.seconds)
    suspects = np.flatnonzero((spacings < -0.05) | (spacings > _HOUR - 2))
    period, shifts, was_set = (
        _rough_period(seconds) if len(suspects) else 0,
        np.zeros(len(spacings)),
        False,
    )
    local = clock.kind in ("times of day", "dates without a time zone")
    spans = [2**bits * clock.unit for bits in _BITS] if clock.kind == "seconds" else []
    spans += [_HOUR] * bool(clock.kind == "times of day" and seconds.max() < _HOUR)  # As `59:59.9`.
    for at in suspects.tolist():
        leap, after, slack = spacings[at], seconds[at + 1], max(2, 2 * period)
        wraps = [span for span in spans if 0 < leap + span < span / 20 and seconds[at] < span]
        if wraps:
            shifts[at], cause = -wraps[0], "the time stamps wrap around"
        elif (
            local
            and abs(abs(leap) - _HOUR) < slack
            and after % _HOUR < slack
            and after % DAY < 5 * _HOUR
        ):
            shifts[at], cause = np.sign(leap) * _HOUR, "summer time changes the clock by an hour"
        elif abs(leap) > _SET_CLOCK:
            shifts[at], cause, was_set = leap - period, "the logger's clock was set", True
        else:
            continue
        notes += [f"{cause}, which is no gap"] * (f"{cause}, which is no gap" not in notes)
    if not shifts.any():
        return clock
    totals = np.append(0, np.cumsum(shifts))
    totals -= totals[-1] * was_set  # The time that it was set to is the right one.
    seconds, firsts = seconds - totals, np.append(0, np.flatnonzero(shifts) + 1)
    jumps = tuple(zip(seconds[firsts].tolist(), totals[firsts].tolist(), strict=True))
    return dataclasses.replace(clock, seconds=seconds, jumps=jumps)


def _rate(
    seconds: Seconds, stated: Stated, place: str, notes: list[str]
) -> tuple[Seconds, float | None]:
    spacings, said = np.diff(seconds), stated.user_hz or stated.device_hz
    period, irregular = _rough_period(seconds), False
    if len(seconds) < 2:
        return seconds, said
    if np.ptp(spacings) < period / 10:
        measured = 1 / float(spacings.mean())
    elif not period or (spacings < period / 5).mean() > 0.005:
        seconds, measured = _spread(seconds, said, place)
        notes.append("time stamps repeat or come in bursts, and were spread evenly")
    else:
        fits = said and (abs(spacings * said - 1) < 0.2).mean() > 0.02
        base = 1 / said if said and fits else float(np.quantile(spacings, 0.5, method="lower"))
        periods = np.rint(spacings / base)
        irregular = (np.abs(spacings / base - periods) > 0.2).mean() > 0.2 or (
            periods == 0
        ).mean() > 0.02
        # Lost packets leave whole periods; events and jitter leave only a mean.
        near = spacings <= max(LONGEST_BRIDGE_SECONDS, LONGEST_JITTER * period)
        measured = 1 / float(spacings[near if irregular else periods == 1].mean())
    slack = 3 if irregular else 1.1
    if said and 1 / slack < measured / said < slack:
        return seconds, said
    if stated.user_hz:
        problem = f"the time column gives {measured:.4g} Hz but rate_hz says {said:g}"
        raise InputError(f"{place}: {problem}; correct that, give time_unit, {_IGNORE_CLOCK}")
    if not POSSIBLE_HZ[0] <= measured <= POSSIBLE_HZ[1]:
        problem = f"the time column gives {measured:.3g} Hz, which cannot be right"
        raise InputError(f"{place}: {problem}; give time_unit, {_IGNORE_CLOCK}")
    if said:
        notes.append(f"the file states {said:g} Hz, but its time stamps give {measured:.4g} Hz")
    return seconds, round(measured, 4)


def _spread(seconds: Seconds, said: float | None, place: str) -> tuple[Seconds, float]:
    """Times and a rate for stamps that come in clumps: in packets, or cut to whole seconds."""
    spacings = np.diff(seconds)
    firsts = np.flatnonzero(spacings > _rough_period(seconds) / 2) + 1
    if len(firsts) < 2:
        if not said:
            raise InputError(f"{place}: most rows repeat one time; give rate_hz in recordings.csv")
        return seconds[0] + np.arange(len(seconds)) / said, said
    usual = float(np.quantile(spacings[firsts - 1], 0.75, method="lower"))
    cuts = np.flatnonzero(spacings > usual + max(LONGEST_BRIDGE_SECONDS, usual / 2)) + 1
    # The first clump of a run may be a part of one, so only the later ones mark time.
    spans = list(zip([0, *cuts], [*cuts, len(seconds)], strict=True))
    marks = [firsts[slice(*np.searchsorted(firsts, [start + 1, stop]))] for start, stop in spans]
    lasting = sum(np.ptp(seconds[own]) for own in marks if len(own))
    rate_hz = (
        sum(np.ptp(own) for own in marks if len(own)) / lasting if lasting else said or 1 / usual
    )
    times = np.empty_like(seconds)
    for (start, stop), own in zip(spans, marks, strict=True):
        rows, own = np.arange(start, stop), own if len(own) else np.array([start])
        slope = np.ptp(seconds[own]) / np.ptp(own) if len(own) > 20 else 1 / rate_hz
        offsets = seconds[own] - slope * (own - start)
        steady = np.ptp(offsets) < 2 * usual  # Else the rate drifts, or packets were lost.
        times[rows] = slope * (rows - start) + (
            np.median(offsets) if steady else np.interp(rows, own, offsets)
        )
    return np.maximum.accumulate(times), float(rate_hz)
