"""One recording in memory, a frame for each row of its file."""

import dataclasses
import tempfile
import threading
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.typing import ArrayLike

from tfds_lara.clock import Clock
from tfds_lara.errors import InputError
from tfds_lara.names import column_key, listing, positions, vocabulary


class SpilledFrames:
    """Frames in a temporary file, sliced like an array, so that their length costs no memory."""

    def __init__(self, blocks: Iterable[Float[np.ndarray, "_ channels"]]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as this object)
        self._position = threading.Lock()
        self._length = self._width = 0
        for block in blocks:
            self._file.write(np.ascontiguousarray(block, np.float32).data)
            self._length, self._width = self._length + len(block), block.shape[1]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Float[np.ndarray, "rows channels"]:
        start, stop, _ = rows.indices(self._length)
        with self._position:
            self._file.seek(start * self._width * 4)
            data = self._file.read(max(stop - start, 0) * self._width * 4)
        return np.frombuffer(data, np.float32).reshape(-1, self._width)

    def __del__(self) -> None:
        self._file.close()


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Unscaled frames, and whatever is known about them.

    Attributes:
      frames: NaN where a value dropped out.
      classes: indices into `class_names`; -1 is unlabelled, as is LARa's None.
      attributes: zeros and ones, or None if the labels name only classes.
      steps: indices into `step_names`; -1 where the step is not known.
      modality: `mocap`, `mbientlab` or `motionminers` for LARa's formats, else empty.
      notes: what reading passed over.
    """

    name: str
    frames: Float[np.ndarray, "time channels"] | SpilledFrames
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


def as_frames(frames: ArrayLike, channels: int | None = None) -> Float[np.ndarray, "time channels"]:
    try:
        array = np.asarray(frames, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"frames must be an array of numbers ({error})") from None
    if array.ndim != 2 or array.shape[1] != (channels or array.shape[1]):
        raise InputError(
            f"frames have shape {array.shape}, not [time, {channels or 'any'} channels]"
        )
    return np.where(np.isinf(array), np.nan, array) if np.isinf(array).any() else array


def numbered(values: Iterable[object]) -> tuple[Int[np.ndarray, " n"], tuple[str, ...]]:
    """Indices into the distinct names, and those. None, NaN, -1 and an empty name become -1."""
    values = list(values)
    distinct = list(dict.fromkeys(values))
    texts = ["" if v is None or v != v or v == -1 else str(v).strip() for v in distinct]
    names = vocabulary(texts)
    index = dict(zip(distinct, positions(texts, names).tolist(), strict=True))
    return np.array([index[value] for value in values], np.int32), names
