"""One recording in memory, a frame for each row of its file."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from numpy.typing import ArrayLike

from tfds_lara import errors
from tfds_lara.clock import Clock
from tfds_lara.columns import is_bookkeeping
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, listing, positions, vocabulary
from tfds_lara.skeleton import Skeleton
from tfds_lara.spill import Frames

# Who gave a frame its label. If `CORRECTED`, a person gave the class, but not the attributes.
PERSON, CORRECTED, MODEL = range(3)
# The class of time that a person looked at and gave no class.
OTHER = "other"


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Unscaled frames, and whatever is known about them.

    Attributes:
      frames: NaN where a value dropped out.
      classes: indices into `class_names`; -1 is unlabelled, as is LARa's None.
      attributes: zeros and ones, or None if the labels name only classes.
      steps: indices into `step_names`; -1 where the step is not known.
      origins: `PERSON`, `CORRECTED` or `MODEL` for each frame, if a model labelled any.
      cycle_starts: the frames at which a scanner's log starts a cycle.
      modality: `mocap`, `mbientlab` or `motionminers` for LARa's formats, else empty.
      notes: what reading passed over.
      between_labels: `other` or `unchecked`, if it is known what the unlabelled frames are.
    """

    name: str
    frames: Frames
    channels: tuple[str, ...]
    subject: str = ""
    rate_hz: float | None = None
    clock: Clock | None = None
    classes: Int[np.ndarray, " time"] | None = None
    class_names: tuple[str, ...] = ()
    attributes: UInt8[np.ndarray, "time attributes"] | None = None
    attribute_names: tuple[str, ...] = ()
    steps: Int[np.ndarray, " time"] | None = None
    step_names: tuple[str, ...] = ()
    modality: str = ""
    notes: tuple[str, ...] = ()
    origins: UInt8[np.ndarray, " time"] | None = None
    cycle_starts: Int[np.ndarray, " cycles"] | None = None
    skeleton: Skeleton | None = None
    between_labels: str = ""

    @classmethod
    def from_arrays(
        cls,
        frames: ArrayLike,
        labels: Iterable[object] | None = None,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        subject: str | None = None,
        steps: Iterable[object] | None = None,
        *,
        name: str = "recording",
    ) -> Self:
        """A recording from `[time, channels]` values, with NaN for dropouts.

        Args:
          labels, steps: a name, or None, for each frame. Numbers count as names, and -1 as None.
          channels: their names; those that differ only in x, y and z are taken as vectors. By
            default a data frame's columns, less clocks, counters and labels.
        """
        if channels is None and (columns := _column_names(frames)):
            channels = [name for name in columns if not is_bookkeeping(name)]
        array = as_frames(frames, None if channels is None else list(map(str, channels)))
        names = tuple(map(str, numbered_channels(array.shape[1]) if channels is None else channels))
        if len(set(map(column_key, names))) < len(names) or not array.size:
            raise InputError("frames must not be empty, and each channel needs a name of its own")
        if rate_hz is not None and not 0 < rate_hz < np.inf:
            raise InputError(f"rate_hz is {rate_hz}; it must be above 0")
        fields: dict[str, Any] = {}
        for what, field, values in (("labels", "class", labels), ("steps", "step", steps)):
            if values is not None:
                indices, fields[f"{field}_names"] = numbered(values, what)
                if len(indices) != len(array):
                    raise InputError(f"there are {len(indices)} {what} for {len(array)} frames")
                fields["classes" if field == "class" else what] = indices
        person, rate_hz = "" if subject is None else str(subject), rate_hz and float(rate_hz)
        return cls(name, array, names, person, rate_hz, **fields)

    def with_classes(self) -> Self:
        """If it has no labels, with every frame unlabelled."""
        if self.classes is not None:
            return self
        return dataclasses.replace(self, classes=np.full(len(self.frames), -1, np.int32))

    def by_person(self) -> Bool[np.ndarray, " time"]:
        """The frames to which a person gave a class."""
        known = np.asarray(self.with_classes().classes) >= 0
        return known if self.origins is None else known & (self.origins != MODEL)

    def answered(self) -> Bool[np.ndarray, " time"]:
        """The frames that a person labelled alone: they answer "what is happening now?"."""
        known = np.pad(self.by_person(), 1)
        return known[1:-1] & ~known[:-2] & ~known[2:]

    def noted(self, *notes: str) -> Self:
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def part(self, rows: slice | np.ndarray, name: str | None = None) -> Self:
        """Some of the rows, with all that is known about them."""
        known = {key: getattr(self, key) for key in ("classes", "attributes", "steps", "origins")}
        fields = {key: values[rows] for key, values in known.items() if values is not None}
        clock = self.clock and dataclasses.replace(self.clock, seconds=self.clock.seconds[rows])
        frames, name = self.frames[:][rows], name or self.name
        return dataclasses.replace(
            self, name=name, frames=frames, clock=clock, cycle_starts=None, **fields
        )

    @property
    def person(self) -> str:
        """Without a subject, each recording counts as a person."""
        return self.subject or self.name


def match_columns(found: Sequence[str], wanted: Sequence[str], owner: str, what: str) -> list[int]:
    """Where each wanted column stands among those found."""
    index = {column_key(name): position for position, name in enumerate(found)}
    if missing := [name for name in wanted if column_key(name) not in index]:
        raise InputError(f"{owner} lacks the {what} {listing(missing)}")
    return [index[column_key(name)] for name in wanted]


def as_frames(
    frames: Any, channels: Sequence[str] | None = None
) -> Float[np.ndarray, "time channels"]:
    """A data frame's columns go by their names, if it has any of the channels."""
    columns, count = _column_names(frames), len(channels or ())
    if channels and set(map(column_key, columns)) & set(map(column_key, channels)):
        frames = frames[
            [columns[at] for at in match_columns(columns, channels, "frames", "channel")]
        ]
    try:
        array = np.asarray(frames, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"frames must be an array of numbers ({error})") from None
    if array.ndim != 2 or array.shape[1] != (count or array.shape[1]):
        raise InputError(f"frames have shape {array.shape}, not [time, {count or 'any'} channels]")
    return np.where(np.isinf(array), np.nan, array) if np.isinf(array).any() else array


def _column_names(frames: Any) -> list[str]:
    columns = list(getattr(frames, "columns", ()))
    return columns if all(isinstance(name, str) for name in columns) else []


def numbered_channels(count: int) -> list[str]:
    return [f"channel_{number + 1}" for number in range(count)]


def numbered(values: Iterable[object], what: str) -> tuple[Int[np.ndarray, " n"], tuple[str, ...]]:
    """Indices into the distinct names, and those. None, NaN, -1 and an empty name become -1."""
    try:
        listed = isinstance(values, np.ndarray) or hasattr(values, "columns")
        items = np.asarray(values).tolist() if listed else list(values)
        distinct = list(dict.fromkeys(items))
    except TypeError, ValueError:
        raise InputError(f"{what} must be one name, or None, for each frame") from None
    texts = list(map(_name, distinct))
    if len(names := vocabulary(texts)) > errors.MAX_CLASSES:
        raise InputError(f"{what}: {len(names)} different names; the limit is {errors.MAX_CLASSES}")
    index = dict(zip(distinct, positions(texts, names).tolist(), strict=True))
    return np.array([index[item] for item in items], np.int32), names


def _name(item: object) -> str:
    if isinstance(item, float | np.floating) and (np.isnan(item) or item % 1 == 0):
        item = -1 if np.isnan(item) else int(item)
    if isinstance(item, str | bytes):
        return (item if isinstance(item, str) else item.decode()).strip()
    return "" if str(item) in ("None", "-1", "<NA>") else str(item)
