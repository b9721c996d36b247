"""Moments spread evenly over many recordings, with their descriptions and their labels."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax.answers.description import FEATURES_A_SIGNAL, Blocks, Units, describe
from lara_jax.decoders.emissions import Logits
from lara_jax.model import Model
from lara_jax.padding import ceil_div
from lara_jax.windows import place_windows
from tfds_lara.channels import find_triples
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import Stretch, regrid
from tfds_lara.names import translate
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, usual_rate

_BLOCKS_A_SECOND, _LEAST_HOP, _MOST_VALUES = 10, 2, 2**28
_RATE_IF_UNKNOWN = 50


@dataclasses.dataclass(frozen=True)
class Moments:
    """In the order of time. The one that is nearest to an answer is moved onto it.

    Attributes:
      recordings: the number of each one's recording, among those given.
      frames: its row in that recording.
      starts: true for the first of a stretch.
      classes: -1 where there is no label.
      checked, answered: whether the label is a person's; whether it is also of that frame alone.
      logits: a model's, if one was given.
    """

    recordings: Int[np.ndarray, " moments"]
    frames: Int[np.ndarray, " moments"]
    starts: Bool[np.ndarray, " moments"]
    classes: Int[np.ndarray, " moments"]
    checked: Bool[np.ndarray, " moments"]
    answered: Bool[np.ndarray, " moments"]
    logits: Logits
    features: Float[np.ndarray, "moments features"]

    def __len__(self) -> int:
        return len(self.frames)

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        summaries: Sequence[Summary],
        class_names: Sequence[str],
        model: Model | None = None,
        most: int = 40_000,
    ) -> Self:
        """They lie a fifth of a second apart, or further if there would be more than `most`."""
        channels = model.spec.channels if model else summaries[0].channels
        rate_hz = model.spec.rate_hz if model else usual_rate(summaries)
        length = max(round((rate_hz or _RATE_IF_UNKNOWN) / _BLOCKS_A_SECOND), 1)
        vectors = find_triples(channels)
        width = FEATURES_A_SIGNAL * (len(channels) + len(vectors))
        total = sum(summary.frames_at(rate_hz) for summary in summaries) // length
        hop = max(ceil_div(total, min(most, _MOST_VALUES // width)), _LEAST_HOP)

        parts, stretches, places = [], list[Blocks](), list[np.ndarray]()
        for number, recording in enumerate(map(dataset.read, summaries)):
            own = [s for s in regrid(recording, channels, rate_hz).stretches if len(s) >= length]
            if own:
                at, frames = zip(*_places(recording, own, length, hop), strict=True)
                stretches += [Blocks.of(stretch, length, vectors) for stretch in own]
                places += at
                parts.append(_labelled(number, recording, frames, class_names, model))
        if not parts:
            raise InputError("the recordings have no signal, or are too short")

        units, end = Units.of(stretches), 0
        features = np.empty((sum(map(len, places)), width), np.float16)
        for blocks, own_blocks in zip(stretches, places, strict=True):
            features[end : (end := end + len(own_blocks))] = describe(blocks, units, own_blocks)
        return cls(
            **jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts), features=features
        )

    def rows_of(self, recording: int) -> slice:
        return slice(*np.searchsorted(self.recordings, [recording, recording + 1]))


def nearest(places: np.ndarray, wanted: np.ndarray) -> Int[np.ndarray, " wanted"]:
    """Which of these sorted places is nearest to each wanted one."""
    return np.searchsorted((places[1:] + places[:-1]) / 2, wanted)


def _places(
    recording: Recording, stretches: Sequence[Stretch], length: int, hop: int
) -> Iterable[tuple[Int[np.ndarray, " moments"], Int[np.ndarray, " moments"]]]:
    """The blocks and the rows of each stretch's moments."""
    answers = np.flatnonzero(recording.moments())
    for stretch in stretches:
        centres = stretch.nearest_rows()[length // 2 :: length][: len(stretch) // length]
        blocks = np.arange(hop // 2, len(centres) + hop // 2, hop).clip(max=len(centres) - 1)
        rows = centres[blocks]
        own = answers[(answers >= stretch.rows.start) & (answers < stretch.rows.stop)]
        answered = nearest(centres, own)
        blocks[answered // hop], rows[answered // hop] = answered, own
        yield blocks, rows


def _labelled(
    number: int,
    recording: Recording,
    stretches: Sequence[Int[np.ndarray, " _moments"]],
    class_names: Sequence[str],
    model: Model | None,
) -> dict[str, object]:
    """The fields of `Moments` but for the features."""
    frames = np.concatenate(stretches)
    classes = translate(np.asarray(recording.classes)[frames], recording.class_names, class_names)
    return {
        "recordings": np.full(len(frames), number),
        "frames": frames,
        "starts": np.concatenate([np.arange(len(own)) == 0 for own in stretches]),
        "classes": classes,
        "checked": recording.by_person()[frames] & (classes >= 0),
        "answered": recording.moments()[frames] & (classes >= 0),
        "logits": _logits(model, recording, frames) if model else {},
    }


def _logits(model: Model, recording: Recording, frames: Int[np.ndarray, " moments"]) -> Logits:
    """Those of the nearest windows; zeros if it is too short for one."""
    if not len(windows := place_windows(model.spec, recording)):
        return {
            name: np.zeros((len(frames), n), np.float32) for name, n in model.spec.heads.items()
        }
    at = nearest(windows.centres, frames)
    return {name: head[at] for name, head in model.logits(windows.grid.stretches).items()}
