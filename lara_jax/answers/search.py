"""Finds the stretches that are like an example, or that have some attributes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax import metrics
from lara_jax.answers.classifier import Space, distances
from lara_jax.answers.moments import Moments, nearest
from lara_jax.decoders.emissions import NetworkView, sigmoid
from lara_jax.recognizer import Recognizer
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import listing, positions
from tfds_lara.recording import Recording

_PARTS, _SAMPLED = 3, 4000
# Beside a model's class probabilities, the signals decide among stretches of one class.
_WEIGHT_OF_SIGNALS = 0.7


class Match(NamedTuple):
    """`end_frame` is exclusive. `score` is from 0 to 1, and higher for a better match."""

    recording: str
    start_frame: int
    end_frame: int
    score: float


class Search:
    """Describes the recordings once, for any number of searches. Labels play no part."""

    def __init__(
        self,
        recordings: Recording | Iterable[Recording] | Dataset,
        recognizer: Recognizer | None = None,
    ) -> None:
        dataset = recordings if isinstance(recordings, Dataset) else Dataset.of(recordings, "train")
        self._summaries, self._model = dataset.summaries, recognizer.model if recognizer else None
        self._moments = moments = Moments.of(dataset, dataset.summaries, (), self._model)
        self._stretches = np.cumsum(moments.starts)
        space = Space.of(moments.features[:: len(moments) // _SAMPLED + 1])
        self._points = _WEIGHT_OF_SIGNALS * space(moments.features)
        if self._model:
            view = NetworkView(self._model.spec.codebook)
            self._chances = np.exp(view.log_probs(moments.logits, np.empty(0, int)))
            self._points = np.hstack([self._points, np.sqrt(self._chances)])

    def like(
        self, recording: str, start_frame: int, end_frame: int, count: int = 10
    ) -> list[Match]:
        """The best first. They are as long as the example, and overlap neither it nor each other.

        Each third of a stretch is compared with the same third of the example.
        """
        first, length = self._example(recording, start_frame, end_frame)
        parts = np.array_split(np.arange(length), min(_PARTS, length))
        means = np.array([self._points[first + part].mean(axis=0) for part in parts])
        sums = np.pad(distances(self._points, means).cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
        starts = np.arange(len(self._points) - length + 1)
        totals = sum(
            sums[starts + part[-1] + 1, n] - sums[starts + part[0], n]
            for n, part in enumerate(parts)
        )
        unbroken = self._stretches[starts] == self._stretches[starts + length - 1]
        scores, found = np.where(unbroken, np.exp(-totals / length), 0), list[Match]()
        while len(found) < count:
            scores[max(first - length + 1, 0) : first + length] = 0
            if not scores[first := int(scores.argmax())]:
                break
            found.append(self._match(first, first + length, scores[first]))
        return found

    def having(self, attributes: str | Sequence[str], count: int = 10) -> list[Match]:
        """The stretches in which these attributes, or this class, hold most surely.

        A name with `not ` before it must not hold. One text may have commas between names.
        """
        names = attributes.split(",") if isinstance(attributes, str) else attributes
        if not (attributes := list(filter(str.strip, names))):
            raise InputError("name at least one attribute")
        chances = np.prod([self._chance(name.strip()) for name in attributes], axis=0)
        holds = chances >= chances.max() / 2
        starts, ends, kinds = metrics.runs(2 * self._stretches + holds)
        sums = np.add.reduceat(chances, starts, dtype=float)
        # One more moment of no chance, so that a flicker ranks below a whole stretch.
        scores = np.where(kinds % 2, sums / (ends - starts + 1), 0)
        best = np.argsort(-scores, kind="stable")[:count]
        return [self._match(starts[at], ends[at], scores[at]) for at in best if scores[at]]

    def _chance(self, name: str) -> Float[np.ndarray, " moments"]:
        if not self._model:
            raise InputError("a search by attributes needs a model: give --workdir")
        spec, logits = self._model.spec, self._moments.logits
        if (at := positions([name], spec.attribute_names)[0]) >= 0 and "attributes" in logits:
            return sigmoid(logits["attributes"][:, at])
        if (at := positions([name], spec.class_names)[0]) >= 0:
            return self._chances[:, at]
        if name.lower().startswith("not "):
            return 1 - self._chance(name[4:].strip())
        known = listing([*spec.attribute_names, *spec.class_names], 40)
        raise InputError(f"the model has no attribute or class '{name}'; it has {known}")

    def _example(self, recording: str, start_frame: int, end_frame: int) -> tuple[int, int]:
        """Its first moment, and how many it has."""
        names = [summary.name for summary in self._summaries]
        if (number := positions([recording], names)[0]) < 0:
            raise InputError(f"there is no recording '{recording}'; there are {listing(names)}")
        frames = self._summaries[number].frames
        if not 0 <= start_frame < end_frame <= frames or start_frame % 1 or end_frame % 1:
            problem = (
                f"must be whole frames, and end after it starts, within the frames 0 to {frames}"
            )
            raise InputError(f"the example {start_frame} to {end_frame} of {recording} {problem}")
        if not len(own := self._moments.frames[rows := self._moments.rows_of(number)]):
            raise InputError(f"{recording} has no signal")
        first, last = rows.start + nearest(own, np.array([start_frame, end_frame - 1]))
        return int(first), int(last - first + 1)

    def _match(self, first: int, stop: int, score: float) -> Match:
        summary = self._summaries[self._moments.recordings[first]]
        start, end = self._edges(np.array([first, stop - 1])).diagonal().tolist()
        return Match(summary.name, max(start, 0), min(end, summary.frames), float(score))

    def _edges(self, rows: Int[np.ndarray, " rows"]) -> Int[np.ndarray, "rows 2"]:
        """The frames halfway to each moment's neighbours in its stretch."""
        around = (rows[:, None] + [-1, 1]).clip(0, len(self._moments) - 1)
        around = np.where(
            self._stretches[around] == self._stretches[rows, None], around, rows[:, None]
        )
        frames = self._moments.frames
        edges = (frames[around] + frames[rows, None]) // 2 + 1
        return edges - ((around == rows[:, None]) & [True, False])
