"""Screens a whole recording."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from lara_jax.networks.inference import Sliceable
from lara_jax.screening.blocked import Blocked
from lara_jax.screening.causes import likely_cause
from lara_jax.screening.placement import find_repairs
from lara_jax.screening.profile import Profile
from lara_jax.screening.units import find_units
from lara_jax.screening.verdicts import judge
from lara_jax.spec import ModelSpec
from lara_jax.windows import Windows

# A recording fits nowhere if this much of it is unknown.
_NEARLY_ALL = 0.9


class Screening(NamedTuple):
    """Attributes:
    stretches: the recording's, as the network should see them.
    notes: what was converted, repaired or done without.
    misfit: the likely cause, if it fits nowhere.
    """

    stretches: Sequence[Sliceable]
    unknown: Bool[np.ndarray, " windows"]
    notes: Sequence[str] = ()
    misfit: str = ""


def screen_whole(profile: Profile | None, windows: Windows) -> Screening:
    """Converts units, undoes turns and swaps, and then judges what is left."""
    stretches = windows.grid.stretches
    if not (profile and len(blocked := Blocked(profile, stretches))):
        notes = ["no stretch is long enough to compare with the training data"] * bool(profile)
        return Screening(stretches, np.zeros(len(windows), bool), notes)
    spec, changes = profile.spec, blocked.changes
    units, notes = find_units(profile, blocked.sample(slice(None)))
    changes.factors[:] = units
    repairs = list(find_repairs(profile, traits := blocked.traits(), blocked.sample))
    for ways, way, blocks in repairs:
        changes.sources[blocks, ways.columns] = ways.sources[way]
        changes.factors[blocks, ways.columns] = units[ways.sources[way]] * ways.signs[way]
    dropped, unknown = judge(profile, traits := blocked.traits() if repairs else traits)

    repaired = collections.Counter[str]()
    for ways, _, blocks in repairs:
        names = " and ".join(profile.sensors[n].name for n in ways.sensors)
        fault = "seem swapped" if len(ways.sensors) > 1 else "seems turned"
        used = ~(unknown | dropped[ways.sensors].any(axis=0))[blocks]
        repaired[f"{names} {fault}"] += len(used) * int(used.mean() > 0.5)
    for fault, count in (+repaired).items():
        notes.append(f"{fault} {_how_long(count / len(blocked))}, which was undone")
    for sensor, rows in zip(profile.sensors, dropped, strict=True):
        cells = np.ix_(rows, sensor.columns)
        changes.factors[cells], changes.shifts[cells] = 0, np.take(spec.offset, sensor.columns)
        fault = f"{sensor.name} is missing, dead or unlike the training data"
        notes += [f"{fault} {_how_long(rows.mean())}, and was left out then"] * bool(rows.any())
    flags = [unknown[one.blocks(middles(spec, len(one)))] for one in blocked.stretches]
    misfit = likely_cause(profile, traits) if unknown.mean() >= _NEARLY_ALL else ""
    return Screening(blocked.stretches, np.concatenate(flags), notes, misfit)


def middles(spec: ModelSpec, frames: int) -> Int[np.ndarray, " windows"]:
    """The frame that stands for each window of so many frames."""
    return np.arange(0, frames - spec.window + 1, spec.stride) + spec.window // 2


def _how_long(share: float) -> str:
    return f"{'all' if share == 1 else format(min(max(share, 0.01), 0.99), '.0%')} of the time"
