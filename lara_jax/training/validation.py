"""The score that early stopping follows."""

import math

import jax
import numpy as np

from lara_jax.decoders.sources import network_log_probs
from lara_jax.labels import align, target_windows
from lara_jax.model import Model
from lara_jax.networks.inference import even_chunk_size
from lara_jax.training import hosts
from lara_jax.training.plan import frames_at_rate
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid


class Validation:
    """Accuracy over the validation windows, without a fitted decoder. Each host reads a share."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        spec, summaries = model.spec, dataset.split("validation")
        lengths = [frames_at_rate(spec, s) for s in summaries if any(s.class_frames.values())]
        windows = model.network.count_windows(max(lengths, default=0))
        if not windows:
            raise InputError(
                f"no labelled validation window of {spec.window} frames: lower config.window"
            )
        # One size for all recordings, so that the network is compiled once.
        self._chunk_sizes = (even_chunk_size(model.network, windows),)
        self._dataset, self._summaries = (
            dataset,
            summaries[jax.process_index() :: jax.process_count()],
        )

    def accuracy(self, model: Model) -> float:
        """NaN if the network's output is."""
        spec, right, labelled = model.spec, 0.0, 0.0
        for summary in self._summaries:
            recording = align(spec, self._dataset.read(summary))
            for stretch in regrid(recording, spec.channels, spec.rate_hz).stretches:
                classes, _ = target_windows(spec, recording, stretch, spec.stride)
                if (classes >= 0).any():
                    logits = model.logits([stretch], self._chunk_sizes)
                    predicted = network_log_probs(spec, logits).argmax(axis=1)
                    right += (predicted == classes).sum() if np.isfinite(logits).all() else math.nan
                    labelled += (classes >= 0).sum()
        right, labelled = hosts.total([right, labelled])
        if not labelled:
            raise InputError(
                f"no labelled validation window of {spec.window} frames: lower config.window"
            )
        return float(right / labelled)
