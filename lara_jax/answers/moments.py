"""Moments spread evenly over many recordings, with their descriptions and their labels."""

import concurrent.futures
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import metrics
from lara_jax.answers.description import FEATURES_A_SIGNAL, Blocks, Units, describe
from lara_jax.decoders.emissions import Logits
from lara_jax.model import Model
from lara_jax.padding import ceil_div
from lara_jax.windows import centres, check_rate
from tfds_lara.channels import find_triples
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import Stretch, regrid
from tfds_lara.names import translate
from tfds_lara.recording import Recording
from tfds_lara.summary import Summary, usual_rate

_BLOCKS_A_SECOND, _LEAST_HOP, _MOST_VALUES = 10, 2, 2**28
_RATE_IF_UNKNOWN, _FRAMES_AT_ONCE = 50, 2**17


@dataclasses.dataclass(frozen=True)
class Moments:
    """In the order of time. Answers and very short labels take the place of the nearest one.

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
        if model and model.spec.rate_hz:
            for summary in summaries:
                check_rate(summary.name, summary.rate_hz)
        channels = model.spec.channels if model else summaries[0].channels
        rate_hz = model.spec.rate_hz if model else usual_rate(summaries)
        length = max(round((rate_hz or _RATE_IF_UNKNOWN) / _BLOCKS_A_SECOND), 1)
        vectors = find_triples(channels)
        width = FEATURES_A_SIGNAL * (len(channels) + len(vectors))
        total = sum(summary.frames_at(rate_hz) for summary in summaries) // length
        hop = max(ceil_div(total, min(most, _MOST_VALUES // width)), _LEAST_HOP)

        def prepare(numbers: Sequence[int]) -> list[_Part]:
            parts, stretches = list[_Part](), list[Stretch]()
            for number in numbers:
                recording = dataset.read(summaries[number])
                grid = regrid(recording, channels, rate_hz)
                stretches += (own := [one for one in grid.stretches if len(one) >= length])
                found = _labelled(number, recording, own, length, hop, class_names)
                parts += [
                    _Part(Blocks.of(stretch, length, vectors), *rest)
                    for stretch, rest in zip(own, found, strict=True)
                ]
            for part, logits in zip(parts, _logits(model, stretches, parts), strict=True):
                part.fields["logits"] = logits
            return parts

        # Short recordings go through the network together.
        groups = np.cumsum([summary.frames for summary in summaries]) // _FRAMES_AT_ONCE
        together = (list(own) for _, own in itertools.groupby(range(len(groups)), groups.item))
        with concurrent.futures.ThreadPoolExecutor(2) as workers:
            if not (parts := [part for own in workers.map(prepare, together) for part in own]):
                raise InputError("the recordings have no signal, or are too short")
            units, end = Units.of([part.blocks for part in parts]), 0
            features = np.empty((sum(len(part.at) for part in parts), width), np.float16)
            for rows in workers.map(lambda part: describe(part.blocks, units, part.at), parts):
                features[end : (end := end + len(rows))] = rows
        fields = jax.tree.map(lambda *own: np.concatenate(own), *(part.fields for part in parts))
        return cls(**fields, features=features)

    def rows_of(self, recording: int) -> slice:
        return slice(*np.searchsorted(self.recordings, [recording, recording + 1]))


def nearest(places: np.ndarray, wanted: np.ndarray) -> Int[np.ndarray, " wanted"]:
    """Which of these sorted places is nearest to each wanted one."""
    return np.searchsorted((places[1:] + places[:-1]) / 2, wanted)


class _Part(NamedTuple):
    """A stretch's blocks, those that are moments, and their fields but for the features."""

    blocks: Blocks
    at: Int[np.ndarray, " moments"]
    fields: dict[str, Any]


def _labelled(
    number: int,
    recording: Recording,
    stretches: Sequence[Stretch],
    length: int,
    hop: int,
    class_names: Sequence[str],
) -> Iterator[tuple[Int[np.ndarray, " moments"], dict[str, Any]]]:
    """The blocks and the fields of each stretch's moments."""
    checked, answered = recording.by_person(), recording.answered()
    starts, ends, kinds = metrics.runs(np.where(checked, recording.with_classes().classes, -1))
    for stretch in stretches:
        middles = stretch.nearest_rows()[length // 2 :: length][: len(stretch) // length]
        grid = np.arange(hop // 2, len(middles) + hop // 2, hop).clip(max=len(middles) - 1)
        own = slice(*np.searchsorted(starts, [stretch.rows.start, stretch.rows.stop]))
        passed_over = np.equal(*np.searchsorted(middles[grid], [starts[own], ends[own]]))
        pins = ((starts[own] + ends[own] - 1) // 2)[
            (kinds[own] >= 0) & (passed_over | answered[starts[own]])
        ]
        pinned = nearest(middles, pins)
        grid = np.delete(grid, pinned // hop)
        frames, order = np.unique(np.concatenate([pins, middles[grid]]), return_index=True)
        given = np.asarray(recording.with_classes().classes)[frames]
        classes = translate(given, recording.class_names, class_names)
        fields = {
            "recordings": np.full(len(frames), number),
            "frames": frames,
            "starts": np.arange(len(frames)) == 0,
            "classes": classes,
            "checked": checked[frames] & (classes >= 0),
            "answered": answered[frames] & (classes >= 0),
        }
        yield np.concatenate([pinned, grid])[order], fields


def _logits(
    model: Model | None, stretches: Sequence[Stretch], parts: Sequence[_Part]
) -> Iterator[Logits]:
    """Those of the nearest windows; zeros where a stretch is too short for one."""
    logits, first = model.logits(stretches) if model else {}, 0
    for stretch, part in zip(stretches, parts, strict=True):
        frames = part.fields["frames"]
        if model and len(middles := centres(model.spec, stretch.positions)):
            yield {name: head[first + nearest(middles, frames)] for name, head in logits.items()}
            first += len(middles)
        else:
            yield {name: np.zeros((len(frames), h.shape[1]), "f") for name, h in logits.items()}
