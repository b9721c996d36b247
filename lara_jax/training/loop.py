"""A whole training run: set up or resume, step, validate, save."""

import contextlib
import logging
import math
import os
import time

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter
from tqdm import tqdm

import tfds_lara
from lara_jax import config as configs
from lara_jax import storage
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from lara_jax.training import hosts, plan
from lara_jax.training.batches import Batches
from lara_jax.training.checkpoints import Checkpoints, History
from lara_jax.training.step import Recipe, TrainState, make_step, replicate
from lara_jax.training.validation import Validation
from lara_jax.workdir import Run, Workdir
from tfds_lara.dataset import Dataset, describe_splits, splits_by_person
from tfds_lara.errors import InputError
from tfds_lara.names import listing

_log = logging.getLogger(__name__)

_STEPS_A_LOG = 20


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset | None = None,
) -> None:
    """Trains a network into `workdir`, or resumes the run that is there.

    Args:
      data: a LARa zip or folder, or a recording folder. Without it, a resumed run takes the data
        that it began with, and a new one downloads LARa.
    """
    config, directory = configs.checked(config), Workdir(workdir)
    earlier = directory.read_run() if directory.run_file.exists() else None
    if earlier:
        _check_same_config(earlier, config, directory)
        data = data or earlier.source
    else:
        directory.check_new()
    dataset = (
        data
        if isinstance(data, Dataset)
        else tfds_lara.prepare(data, config.modality, config.split_seed)
    )
    run = Run(
        spec=earlier.spec if earlier else plan.derive_spec(config, dataset),
        config=config.to_dict(),
        source=dataset.source,
        modality=config.modality,
        checksum=plan.data_checksum(dataset),
        splits=splits_by_person(dataset.summaries),
        dealt=dataset.dealt,
        simulated=dataset.simulated,
    )
    if earlier and earlier.checksum != run.checksum:
        raise InputError(f"{directory.path} was trained on other data: choose another --workdir")
    _describe(dataset, run.spec)

    trainer = _Trainer(config, run.spec, dataset, directory)
    hosts.total([0])  # No host writes until all have looked at the workdir.
    with directory.locked() if hosts.is_first() else contextlib.nullcontext():
        if hosts.is_first():
            directory.write_run(run)
        trainer.run()


class _Trainer:
    """Everything that can refuse the run does so in the constructor, before anything is written."""

    def __init__(
        self, config: ConfigDict, spec: ModelSpec, dataset: Dataset, directory: Workdir
    ) -> None:
        self._config, self._spec, self._directory = config, spec, directory
        self._steps, self._eval_every = plan.count_steps(config, spec, dataset)
        self._recipe: Recipe = plan.derive_recipe(config, spec, self._steps)
        shapes = nnx.eval_shape(lambda: spec.build(nnx.Rngs(0)))
        self._graph, self._shapes = nnx.split(shapes)
        self._validation = Validation(Model(spec, shapes), dataset)
        self._batches = Batches(config, spec, dataset)
        self._batches(0)

    def run(self) -> None:
        checkpoints = Checkpoints(self._directory.checkpoints)
        state, history = checkpoints.restore(jax.eval_shape(self._new_state)) or (
            jax.jit(self._new_state)(),
            [],
        )
        state, step = replicate(state), int(state.step)
        if step:
            _log.info("resuming at step %d", step)
        train_step = make_step(self._graph, self._recipe)
        losses: list[jax.Array] = []
        saved_at = time.monotonic()
        with (
            hosts.deferred_signals() as signals,
            SummaryWriter(
                str(self._directory.logs), purge_step=step + 1, write_to_disk=hosts.is_first()
            ) as board,
            tqdm(
                desc="training",
                initial=step,
                total=self._steps,
                unit=" steps",
                disable=None if hosts.is_first() else True,
            ) as progress,
        ):
            while not self._finished(step, history):
                state, loss = train_step(state, *self._batches(step))
                step += 1
                # Waiting for the step before this one leaves the device no idle moment.
                self._check_finite(float(losses[-1]) if losses else 0.0, step - 1)
                losses.append(loss)
                progress.update()

                evaluate = step % self._eval_every == 0 or step == self._steps
                logs = evaluate or step % _STEPS_A_LOG == 0
                if logs:
                    row = {"loss": self._check_finite(float(np.mean(jax.device_get(losses))), step)}
                    row |= {"accuracy": self._validate(state, step)} if evaluate else {}
                    for name, value in row.items():
                        board.add_scalar(
                            f"{'train' if name == 'loss' else 'validation'}/{name}", value, step
                        )
                    history.append({"step": step, **row})
                    progress.set_postfix(loss=f"{row['loss']:.4f}", refresh=False)
                    losses.clear()
                # Hosts confer only now and then, as that makes each wait for all.
                if logs or jax.process_count() == 1:
                    due = time.monotonic() - saved_at >= self._config.checkpoint_seconds
                    stop, due_anywhere = hosts.total([len(signals), due])
                    if stop or due_anywhere or self._finished(step, history):
                        self._save(checkpoints, state, history)
                        saved_at = time.monotonic()
                    if stop:
                        _log.info("saved step %d; the same command resumes", step)
                        raise SystemExit(128 + signals[0] if signals else 1)
        if hosts.is_first():
            _log.info(
                "finished; kept the model of step %(step)d, validation accuracy %(accuracy).3f",
                self._directory.model_notes(),
            )

    def _new_state(self) -> TrainState:
        network = self._spec.build(nnx.Rngs(self._config.seed), self._recipe.neighbour_outputs)
        weights = nnx.state(network)
        return TrainState(
            jax.numpy.zeros((), np.int32), weights, self._recipe.optimizer.init(weights)
        )

    def _finished(self, step: int, history: History) -> bool:
        if step >= self._steps:
            return True
        if not (self._config.patience and history and history[-1]["step"] == step):
            return False
        scores = [row["accuracy"] for row in _evaluations(history)]
        return bool(scores) and len(scores) - 1 - int(np.argmax(scores)) >= self._config.patience

    def _validate(self, state: TrainState, step: int) -> float:
        """Scores the weights, and stores them if they should replace the stored ones."""
        # The outputs for a window's neighbours serve training alone.
        weights = jax.tree.map(
            lambda leaf, kept: leaf.addressable_data(0)[..., : kept.shape[-1]],
            state.weights,
            self._shapes,
        )
        model = Model(self._spec, nnx.merge(self._graph, weights))
        accuracy = self._check_finite(self._validation.accuracy(model), step)
        _log.info("step %d: validation accuracy %.3f", step, accuracy)
        if hosts.is_first():
            stored = {"step": 0, "accuracy": -1} | self._directory.model_notes()
            # An annealed run is at its best at the end; an earlier, higher score is mostly noise.
            annealed = self._config.schedule == "anneal"
            if step > stored["step"] if annealed else accuracy > stored["accuracy"]:
                self._directory.write_model(model, step, accuracy)
        return accuracy

    def _save(self, checkpoints: Checkpoints, state: TrainState, history: History) -> None:
        if hosts.is_first():
            storage.write_json(self._directory.history_file, history)
        try:
            checkpoints.save(state, history)
        except FloatingPointError:
            self._check_finite(math.nan, int(state.step))

    def _check_finite(self, value: float, step: int) -> float:
        if not math.isfinite(value):
            raise InputError(
                f"the loss turned NaN by step {step}; any earlier model and checkpoint are kept. "
                "Try a lower config.learning_rate in a new workdir"
            )
        return value


def _evaluations(history: History) -> History:
    return [row for row in history if "accuracy" in row]


def _check_same_config(earlier: Run, config: ConfigDict, directory: Workdir) -> None:
    if not earlier.config:
        raise InputError(f"{directory.path} holds an imported network: choose another --workdir")
    free = {"checkpoint_seconds", "patience"}
    if config.schedule == "constant":
        free |= {"steps", "epochs"}
    before, now = configs.flatten(earlier.config), configs.flatten(config.to_dict())
    changed = [f for f in now if f not in free and before.get(f, now[f]) != now[f]]
    if changed:
        fields = listing(
            [f"{field} was {before[field]} and is {now[field]}" for field in changed], 4
        )
        raise InputError(
            f"{directory.path} is from another config ({fields}): choose another --workdir"
        )


def _describe(dataset: Dataset, spec: ModelSpec) -> None:
    lines = ["The data is simulated."] if dataset.simulated else []
    lines += ["people were dealt into splits:"] if dataset.dealt else []
    lines += describe_splits(dataset.summaries)
    lines += [f"{s.name}: {note}" for s in dataset.summaries for note in s.notes]
    if short := [s.name for s in dataset.summaries if plan.frames_at_rate(spec, s) < spec.window]:
        lines.append(f"too short for a window of {spec.window} frames: {', '.join(short)}")
    devices = f"{jax.device_count()} {jax.default_backend()} device(s)"
    lines.append(
        f"{spec.network}, windows of {spec.window} x {len(spec.channels)} "
        f"at stride {spec.stride}, on {devices}"
    )
    _log.info("\n".join(lines))
