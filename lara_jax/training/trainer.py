"""Trains a network on a data set. It writes no file."""

import functools
import logging
import math
from collections.abc import Generator
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tqdm import tqdm

from lara_jax.decoders.emissions import Nearest, NetworkView
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from lara_jax.store.workdir import History
from lara_jax.training import hosts, plan
from lara_jax.training.batches import Batches
from lara_jax.training.step import TrainState, make_step, replicate
from lara_jax.training.validation import Validation
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError

_UPDATES_A_LOG = 20
_log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """After an update. The next one consumes `state`, and the weights of `model` with it.

    Attributes:
      row: what was added to the history, if anything.
      model: given if the weights were validated, and are the ones to keep so far.
    """

    updates: int
    state: TrainState
    row: dict[str, float]
    model: Model | None
    finished: bool


class Trainer:
    """Everything that can refuse the run does so in the constructor."""

    def __init__(self, config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> None:
        self._config, self._spec, self._heads = config, spec, plan.training_heads(config, spec)
        self._build = functools.partial(
            spec.build, own=config.network if callable(config.network) else None
        )
        self._updates, self._validate_every = plan.count_updates(config, spec, dataset)
        self.recipe = plan.derive_recipe(config, spec, self._updates)
        self._graph = nnx.graphdef(
            nnx.eval_shape(lambda: self._build(nnx.Rngs(0), more_heads=self._heads))
        )
        self._deployed = nnx.eval_shape(lambda: self._build(nnx.Rngs(0)))
        emission = Nearest if config.stop_by == "nn" and "attributes" in spec.heads else NetworkView
        self._validation = Validation(
            spec, self._deployed.encoder, dataset, emission(spec.codebook)
        )
        self._batches = Batches(config, spec, dataset)
        self._batches(0)

    def initial_state(self) -> TrainState:
        network = self._build(nnx.Rngs(self._config.seed), more_heads=self._heads)
        return self.recipe.initial_state(network)

    def run(self, state: TrainState, history: History) -> Generator[Progress]:
        """Updates the state until the run is finished, and appends to `history`."""
        state, done = replicate(state), int(state.updates)
        train_step, losses = make_step(self._graph, self.recipe), list[jax.Array]()
        hidden = None if hosts.is_first() else True
        with tqdm(desc="training", initial=done, total=self._updates, disable=hidden) as bar:
            while not self._finished(done, history):
                state, loss = train_step(state, *self._batches(done))
                # Waiting for the update before this one leaves the device no idle moment.
                check_finite(float(losses[-1]) if losses else 0.0, done)
                done, row, kept = done + 1, dict[str, float](), None
                losses.append(loss)
                bar.update()
                validate = done % self._validate_every == 0 or done == self._updates
                if validate or done % _UPDATES_A_LOG == 0:
                    row = {"step": done, "loss": float(np.mean(jax.device_get(losses)))}
                    bar.set_postfix(loss=f"{check_finite(row['loss'], done):.4f}", refresh=False)
                    losses.clear()
                    history.append(row)
                if validate:
                    model = self._model(state)
                    row["accuracy"] = check_finite(self._validation.accuracy(model), done)
                    _log.info("step %d: validation accuracy %.3f", done, row["accuracy"])
                    kept = model if self.keeps_latest or not _since_best(history) else None
                yield Progress(done, state, row, kept, self._finished(done, history))

    @property
    def keeps_latest(self) -> bool:
        """A run that anneals to its end is at its best there; an earlier, higher score is noise."""
        return self._config.schedule == "anneal" and not self._config.patience

    def _finished(self, done: int, history: History) -> bool:
        logged_now = bool(history) and history[-1]["step"] == done
        return done >= self._updates or (
            logged_now and 0 < self._config.patience <= _since_best(history)
        )

    def _model(self, state: TrainState) -> Model:
        """Without the heads that serve training alone, which are the last outputs."""
        graph, shapes = nnx.split(self._deployed)
        variables = jax.tree.map(
            lambda leaf, kept: leaf.addressable_data(0)[tuple(map(slice, kept.shape))],
            nnx.merge_state(state.weights, state.others),
            shapes,
        )
        return Model(self._spec, nnx.merge(graph, variables))


def check_finite(value: float, updates: int) -> float:
    if not math.isfinite(value):
        raise InputError(
            f"the loss turned NaN by step {updates}; any earlier model and checkpoint are kept. "
            "Try a lower config.learning_rate in a new workdir"
        )
    return value


def _since_best(history: History) -> int:
    """How many validations there were after the best."""
    scores = [row["accuracy"] for row in history if "accuracy" in row]
    return len(scores) - 1 - int(np.argmax(scores)) if scores else 0
