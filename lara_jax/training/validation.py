"""The score that early stopping follows."""

import itertools
import math
from collections.abc import Iterator

import jax
import numpy as np

from lara_jax.decoders.emissions import Emission
from lara_jax.labels import align, target_windows
from lara_jax.model import Model
from lara_jax.networks import Encoder
from lara_jax.spec import ModelSpec
from lara_jax.training import hosts
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import Stretch, regrid

_STRETCHES_AT_ONCE = 8


class Validation:
    """Accuracy over the validation windows, without a fitted decoder. Each host reads a share."""

    def __init__(
        self, spec: ModelSpec, encoder: Encoder, dataset: Dataset, emission: Emission
    ) -> None:
        self._emission = emission
        summaries = [s for s in dataset.split("validation") if any(s.class_frames.values())]
        self._dataset, self._summaries = (
            dataset,
            summaries[jax.process_index() :: jax.process_count()],
        )
        self._problem = (
            f"no labelled validation window of {spec.window} frames: lower config.window"
        )
        longest = max((summary.frames_at(spec.rate_hz) for summary in summaries), default=0)
        if not encoder.count_windows(longest):
            raise InputError(self._problem)
        # One size for all recordings, so that the network is compiled once.
        self._chunk_sizes = encoder.chunk_sizes[:1]

    def accuracy(self, model: Model) -> float:
        """NaN if the network's output is."""
        right, labelled = 0.0, 0.0
        for group in itertools.batched(
            self._labelled(model.spec), _STRETCHES_AT_ONCE, strict=False
        ):
            stretches, targets = zip(*group, strict=True)
            logits, classes = model.logits(stretches, self._chunk_sizes), np.concatenate(targets)
            log_probs = self._emission.log_probs(logits, classes[:0])
            finite = all(np.isfinite(head).all() for head in logits.values())
            right += (log_probs.argmax(axis=1) == classes).sum() if finite else math.nan
            labelled += (classes >= 0).sum()
        right, labelled = hosts.total([right, labelled])
        if not labelled:
            raise InputError(self._problem)
        return float(right / labelled)

    def _labelled(self, spec: ModelSpec) -> Iterator[tuple[Stretch, np.ndarray]]:
        """Each stretch that has a label, with its windows' classes."""
        for summary in self._summaries:
            recording = align(spec, self._dataset.read(summary))
            for stretch in regrid(recording, spec.channels, spec.rate_hz).stretches:
                classes, _ = target_windows(spec, recording, stretch, spec.stride)
                if (classes >= 0).any():
                    yield stretch, classes
