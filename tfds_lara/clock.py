"""A recording's clock."""

import bisect
import dataclasses
import datetime
from typing import Literal

import numpy as np
from jaxtyping import Float

Kind = Literal["seconds", "times of day", "dates without a time zone", "dates with a time zone"]

DAY = 86400
# 1984 to 2100.
_UNIX_SECONDS = (4.5e8, 4.1e9)


@dataclasses.dataclass(frozen=True, eq=False)
class Clock:
    """A time for each row. Dates count from 1970, in UTC if they have a zone.

    Attributes:
      unit: the seconds in one of the file's own numbers.
      jumps: where a clock wrapped or was set: from each of these times on, the file's stamps are
        so much later than `seconds`.
    """

    seconds: Float[np.ndarray, " rows"]
    kind: Kind = "seconds"
    utc_offset: int | None = None
    unit: float = 1.0
    jumps: tuple[tuple[float, float], ...] = ()

    @property
    def is_utc(self) -> bool:
        unix = self.kind == "seconds" and len(self.seconds) > 0 and is_unix(self.seconds[-1])
        return unix or self.kind == "dates with a time zone"

    def format(self, seconds: float) -> str:
        """Spells a time as the file would, so that it reads back."""
        if self.jumps:
            seconds += self.jumps[max(bisect.bisect(self.jumps, (seconds, np.inf)) - 1, 0)][1]
        if self.kind == "seconds":
            return f"{seconds:.4f}"
        offset = self.utc_offset if self.kind == "dates with a time zone" else 0
        zone = datetime.timezone(datetime.timedelta(seconds=offset or 0))
        moment = datetime.datetime.fromtimestamp(round(seconds, 3), zone)
        if self.kind == "times of day":
            return moment.time().isoformat("milliseconds")
        if self.kind == "dates without a time zone":
            moment = moment.replace(tzinfo=None)
        return moment.isoformat(timespec="milliseconds")

    def readable(self, seconds: float) -> tuple[str, str]:
        """A time's date and its time of day, for people. Each is empty if it is not known."""
        clock = dataclasses.replace(self, kind="dates with a time zone") if self.is_utc else self
        if clock.kind == "seconds":
            return "", ""
        date, _, time = clock.format(seconds).rpartition("T")
        zone = f" UTC{time[12:]}".removesuffix("+00:00") * self.is_utc
        return date, time[:8] + zone

    def unjumped(self, stamps: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """Times in `seconds` from stamps like the file's. A repeated hour goes by their order."""
        if not self.jumps:
            return stamps
        starts, shifts = np.transpose(self.jumps)
        ends, candidates = np.append(starts[1:], self.seconds[-1]), stamps[:, None] - shifts
        distances = np.maximum(starts - candidates, candidates - ends).clip(0)
        times, before = [], -np.inf
        for own, distance in zip(candidates, distances, strict=True):
            fitting = own[distance <= distance.min() + 1e-3]
            times.append(before := fitting[(fitting >= before - 1).argmax()])
        return np.array(times)


def is_unix(seconds: float) -> bool:
    return bool(_UNIX_SECONDS[0] < seconds < _UNIX_SECONDS[1])


def conversion(source: Clock, target: Clock, utc_offset: int | None) -> float | None:
    """What to add to one clock's times to have the other's; None if that cannot be known."""
    # A stamp that ends in Z says nothing of where it was taken; a device's stated zone does.
    stated = None if target.kind == "dates with a time zone" else target.utc_offset
    known = [zone for zone in (utc_offset, stated) if zone is not None]
    local = ("times of day", "dates without a time zone")
    if source.is_utc == target.is_utc and (source.kind in local) == (target.kind in local):
        shift = 0.0
    elif (
        known
        and (source.is_utc or target.is_utc)
        and (source.kind in local or target.kind in local)
    ):
        shift = known[0] if source.is_utc else -known[0]
    else:
        return None
    if "times of day" in (source.kind, target.kind):
        shift += DAY * round((np.median(target.seconds) - np.median(source.seconds) - shift) / DAY)
    return shift
