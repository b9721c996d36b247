"""Trains a network on a data set. It writes no file."""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Generator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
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
from lara_jax.training.guesses import guess
from lara_jax.training.step import Pool, Runs, TrainState, make_step, replicate
from lara_jax.training.validation import Validation
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError

_UPDATES_A_LOG, _SLOW = 20, 0.1
_log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """After an update. The next one consumes `state`.

    Attributes:
      loss: may still be on its way from the device.
      row: what was added to the history, if anything.
      model: given if the weights are the ones to keep so far: validated, or finally fitted.
    """

    updates: int
    state: TrainState
    loss: jax.Array
    row: dict[str, float]
    model: Model | None
    finished: bool


class Trainer:
    """Everything that can refuse the run does so in the constructor."""

    def __init__(self, config: ConfigDict, spec: ModelSpec, dataset: Dataset) -> None:
        self._config, self._spec, self._heads = config, spec, plan.training_heads(config, spec)
        self._dataset = dataset
        self.keeps_latest = plan.keeps_latest(config)
        self._build = functools.partial(
            spec.build, own=config.network if callable(config.network) else None
        )
        self._updates = plan.count_updates(config, spec, dataset)
        self.recipe, self.total = plan.derive_recipe(config, spec, dataset), self._updates.total
        self._graph = nnx.graphdef(
            nnx.eval_shape(lambda: self._build(nnx.Rngs(0), more_heads=self._heads))
        )
        self._deployed = nnx.eval_shape(lambda: self._build(nnx.Rngs(0)))
        emission = Nearest if config.stop_by == "nn" and "attributes" in spec.heads else NetworkView
        self._validation = None
        if dataset.split("validation"):
            self._validation = Validation(
                spec, self._deployed.encoder, dataset, emission(spec.codebook)
            )
        # The batches of each part of the run, by the number of updates at which it ends.
        self._batches, capacity = {}, 0
        for end in dict.fromkeys([self._updates.total, self._updates.held_out]):
            self._batches[end] = Batches(
                config, spec, dataset, end > self._updates.held_out, capacity
            )
            capacity = self._batches[end].capacity
        self._batch(0)

    def initial_state(self) -> TrainState:
        network = self._build(nnx.Rngs(self._config.seed), more_heads=self._heads)
        state = self.recipe.initial_state(network)
        return _with_held_out(state) if self._updates.held_out < self._updates.total else state

    def run(self, state: TrainState, history: History, swap: bool = False) -> Generator[Progress]:
        """Updates the state until the run is finished, and appends to `history`.

        Args:
          swap: whether the final fit starts from the state's `held_out`, not from the weights.
        """
        state, done = replicate(state), int(state.updates)
        train_step, losses = make_step(self._graph, self.recipe), list[jax.Array]()
        slow, since = True, time.monotonic()
        hidden, (total, held_out, every) = None if hosts.is_first() else True, self._updates
        final_from, validation = max(held_out, done), self._validation
        with tqdm(desc="training", initial=done, total=total, disable=hidden) as bar:
            while not self._finished(done, history):
                if done == final_from and self._config.other and self._spec.labels != "authors":
                    self._guess(self._model(*state.held_out))
                stepped, loss = train_step(state._replace(held_out=None), *self._batch(done))
                state = stepped._replace(held_out=state.held_out)
                # Slow updates are waited for, so that a signal does not find a queue of them.
                if slow and losses:
                    check_finite(float(losses[-1]), done)
                done, row, kept = done + 1, dict[str, float](), None
                losses.append(loss)
                bar.update()
                validate = (done % every == 0 and done < held_out) or done == held_out
                if validate or done % _UPDATES_A_LOG == 0 or done == total:
                    row = {"step": done, "loss": float(np.mean(jax.device_get(losses)))}
                    bar.set_postfix(loss=f"{check_finite(row['loss'], done):.4f}", refresh=False)
                    slow, since = time.monotonic() - since > _SLOW * len(losses), time.monotonic()
                    losses.clear()
                    history.append(row)
                if validate and validation:
                    model = self._model(state.weights, state.others)
                    row["accuracy"] = check_finite(validation.accuracy(model), done)
                    _log.info("step %d: validation accuracy %.3f", done, row["accuracy"])
                    kept = model if self.keeps_latest or not _since_best(history) else None
                if done == held_out < total:
                    _log.info("the final fit also learns from the validation recordings")
                    weights, others = state.held_out if swap else (state.weights, state.others)
                    state = _with_held_out(state)._replace(weights=weights, others=others)
                elif done == total and not validation:
                    kept = self._model(state.weights, state.others)
                elif done == total > held_out:
                    kept = self._model(state.weights, state.others)
                    kept = dataclasses.replace(kept, held_out=self._model(*state.held_out))
                yield Progress(done, state, loss, row, kept, self._finished(done, history))

    def _finished(self, done: int, history: History) -> bool:
        logged_now = bool(history) and history[-1]["step"] == done
        return done >= self._updates.total or (
            logged_now and 0 < self._config.patience <= _since_best(history)
        )

    def _guess(self, teacher: Model) -> None:
        """The teacher is in every later checkpoint, so a resumed run guesses the same."""
        batches = self._batches[self._updates.total]
        batches.guesses = guesses = guess(teacher, self._dataset, batches.summaries)
        if count := sum(int((classes >= 0).sum()) for classes in guesses.values()):
            _log.info("it also learns from its guesses at %d unchecked frames", count)

    def _batch(self, update: int) -> tuple[Pool, Runs]:
        self._batches = {end: part for end, part in self._batches.items() if end > update}
        return self._batches[min(self._batches)](update)

    def _model(self, weights: Any, others: Any) -> Model:
        """Without the heads that serve training alone, which are the last outputs."""
        graph, shapes = nnx.split(self._deployed)
        variables = jax.tree.map(
            lambda leaf, kept: np.asarray(leaf.addressable_data(0))[
                tuple(map(slice, kept.shape))
            ].copy(),
            nnx.merge_state(weights, others),
            shapes,
        )
        # Placed as a stored model is, so that both run one compiled program.
        return Model(self._spec, nnx.merge(graph, jax.device_put(variables)))


def check_finite(value: float, updates: int) -> float:
    if not math.isfinite(value):
        raise InputError(
            f"the loss turned NaN by step {updates}; any earlier model and checkpoint are kept. "
            "Try a lower config.learning_rate in a new workdir"
        )
    return value


def _with_held_out(state: TrainState) -> TrainState:
    return state._replace(held_out=jax.tree.map(jnp.copy, (state.weights, state.others)))


def _since_best(history: History) -> int:
    """How many validations there were after the best."""
    scores = [row["accuracy"] for row in history if "accuracy" in row]
    return len(scores) - 1 - int(np.argmax(scores)) if scores else 0
