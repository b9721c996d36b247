"""The score that early stopping follows."""

import math

import jax
import numpy as np

from lara_jax.decoders.emissions import Emission
from lara_jax.labels import align, target_windows
from lara_jax.model import Model
from lara_jax.networks import Encoder
from lara_jax.padding import ceil_div
from lara_jax.spec import ModelSpec
from lara_jax.training import hosts
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid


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
        if not (windows := encoder.count_windows(longest)):
            raise InputError(self._problem)
        # One size for all recordings, so that the network is compiled once.
        self._chunk_sizes = (ceil_div(windows, ceil_div(windows, encoder.chunk_sizes[0])),)

    def accuracy(self, model: Model) -> float:
        """NaN if the network's output is."""
        spec, right, labelled = model.spec, 0.0, 0.0
        for summary in self._summaries:
            recording = align(spec, self._dataset.read(summary))
            for stretch in regrid(recording, spec.channels, spec.rate_hz).stretches:
                classes, _ = target_windows(spec, recording, stretch, spec.stride)
                if (classes >= 0).any():
                    logits = model.logits([stretch], self._chunk_sizes)
                    log_probs = self._emission.log_probs(logits, classes[:0])
                    finite = all(np.isfinite(head).all() for head in logits.values())
                    right += (log_probs.argmax(axis=1) == classes).sum() if finite else math.nan
                    labelled += (classes >= 0).sum()
        right, labelled = hosts.total([right, labelled])
        if not labelled:
            raise InputError(self._problem)
        return float(right / labelled)
