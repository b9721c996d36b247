"""A training run in a workdir, which can be stopped and resumed."""

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Callable, Mapping

import jax
from ml_collections import ConfigDict

import tfds_lara
from lara_jax import config as configs
from lara_jax.answers.estimate import describe_estimate
from lara_jax.recognizer import Recognizer
from lara_jax.run import Run
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training import hosts
from lara_jax.training.checkpoints import Checkpoints
from lara_jax.training.course import Course
from lara_jax.training.curves import Curves
from lara_jax.training.finishing import profile_for
from lara_jax.training.trainer import check_finite
from lara_jax.training.warm_start import computes_the_same
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.names import listing
from tfds_lara.splits import for_training

_log = logging.getLogger(__name__)

type OnProgress = Callable[[float], None]


def config_for(name: str | None, overrides: Mapping[str, str], init: str | None) -> ConfigDict:
    """That of this preset or file, or else of the model to continue from."""
    if name:
        return configs.load(name, overrides)
    return configs.restored(Workdir(str(init)).read_run()[1].config, overrides)


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset | None = None,
    init: str | os.PathLike[str] | None = None,
    watch: OnProgress = lambda share: None,
) -> None:
    """Trains a network into `workdir`, or resumes the run that is there, and fits its decoders.

    Args:
      data: a LARa zip or folder, or a recording folder. Without it, a resumed run takes the data
        that it began with, one with `init` that model's data, and a new one downloads LARa.
      init: the workdir of a model to continue from.
      watch: is told, now and then, what share of the steps is done.
    """
    config, directory = configs.checked(config), Workdir(workdir)
    if init and Workdir(init).path == directory.path:
        raise InputError("the model in --init stays as it is: give a new --workdir")
    spec, earlier = directory.read_run() if directory.has_run else (None, None)
    if earlier:
        config = configs.as_begun(config, earlier.config) if earlier.config else config
        _check_same_config(earlier, config, directory)
        data = data or earlier.source
    else:
        directory.check_new()
    start, origin = _open_init(init, earlier, directory)
    if start and not (data := data or start.run.source) and not start.run.downloaded:
        raise InputError("the model in --init names no data of its own: give --data")
    if not isinstance(data, Dataset):
        data = tfds_lara.prepare(data, config.modality, config.split_seed)
    data = for_training(data, config.split_seed)
    if earlier and spec and not earlier.is_of(data, spec.class_names):
        advice = "choose another --workdir; to build on this one, give it as --init"
        raise InputError(f"{directory.path} was trained on other data: {advice}")
    stored_own = callable(config.network) and directory.model_notes()
    if spec and stored_own and not computes_the_same(config.network, directory.read_model(spec)[0]):
        raise InputError(f"the network of {directory.path} has changed: choose another --workdir")
    course = Course.of(config, data, start, spec)
    run = dataclasses.replace(
        course.run, init=origin, refitted_on=earlier.refitted_on if earlier else ()
    )

    hosts.total([0])  # No host writes until all have looked at the workdir.
    if not hosts.is_first():
        _train_network(course, directory, config.checkpoint_seconds, watch)
        return
    with directory.locked():
        if not earlier:
            directory.check_new()  # Another run may have come and gone since.
        directory.write_run(course.spec, run)
        _train_network(course, directory, config.checkpoint_seconds, watch)
        kept, stored = directory.model_notes(), directory.decoder_notes()
        if course.estimate:
            _log.info(describe_estimate(course.estimate))
        else:
            _log.info(
                "kept the model of step %(step)d; validation accuracy was %(accuracy).3f", kept
            )
        if stored.get("model_identity") != kept["identity"]:
            model, identity = directory.read_model(course.spec)
            directory.write_profile(profile_for(course.spec, course.dataset))
            directory.write_memory(course.memory())
            directory.write_decoders(course.decoders(model, stored.get("allowed")), identity)
        _log.info("finished: %s is ready for eval and predict", directory.path)


def _open_init(
    init: str | os.PathLike[str] | None, earlier: Run | None, directory: Workdir
) -> tuple[Recognizer | None, list[str]]:
    """The model to continue from, and what the run notes of it."""
    if not (init := init or (earlier.init[0] if earlier and earlier.init else None)):
        return None, []
    source = Workdir(init)
    start, identity = Recognizer.load(init), source.model_notes()["identity"]
    if earlier and [identity] != list(earlier.init[1:]):
        raise InputError(
            f"{directory.path} did not start from that model: choose another --workdir"
        )
    return start, [str(source.path), identity]


def _train_network(
    course: Course, directory: Workdir, checkpoint_seconds: float, watch: OnProgress
) -> None:
    checkpoints, first, trainer = (
        Checkpoints(directory.checkpoints),
        hosts.is_first(),
        course.trainer,
    )
    restored = checkpoints.restore(jax.eval_shape(trainer.initial_state))
    state, history = restored or (course.first_state(), [])
    if restored:
        _log.info("resuming at step %d", state.updates)
    curves = Curves(directory.logs if first else None, int(state.updates) + 1)
    saved_at, updates = time.monotonic(), trainer.run(state, history, course.swap)
    with (
        hosts.deferred_signals() as signals,
        contextlib.closing(curves),
        contextlib.closing(updates),
    ):
        for done, state, loss, row, model, finished in updates:
            if row:
                curves.add(done, row)
                watch(done / trainer.total)
            if model and first:
                # After a kill, the stored model may be from a step that is still to come again.
                stored = {"step": 0, "accuracy": -1} | directory.model_notes()
                validated = (r["accuracy"] for r in reversed(history) if "accuracy" in r)
                accuracy = course.estimate[0] if course.estimate else next(validated)
                later, better = done > stored["step"], accuracy > stored["accuracy"]
                if later if trainer.keeps_latest else better:
                    directory.write_model(model, done, accuracy)
            # Hosts confer only now and then, as that makes each wait for all.
            if row or jax.process_count() == 1:
                due = time.monotonic() - saved_at >= checkpoint_seconds
                stop, due_anywhere = hosts.total([len(signals), due])
                if stop or due_anywhere or finished:
                    check_finite(float(loss), done)
                    if first:
                        files.write_json(directory.history_file, history)
                    checkpoints.save(state, history)
                    saved_at = time.monotonic()
                if stop:
                    _log.info("saved step %d; the same command resumes", done)
                    raise SystemExit(128 + signals[0] if signals else 1)


def _check_same_config(earlier: Run, config: ConfigDict, directory: Workdir) -> None:
    if not earlier.config:
        raise InputError(f"{directory.path} holds an imported network: choose another --workdir")
    free = {"checkpoint_seconds"}
    # Else it decides whether there is a final fit.
    free |= set() if config.final_fit and config.schedule == "anneal" else {"patience"}
    free |= {"steps", "epochs"} if config.schedule == "constant" else set()
    before, now = configs.flatten(earlier.config), configs.flatten(configs.stored(config))
    changed = [f for f in now if f not in free and before.get(f, now[f]) != now[f]]
    if changed:
        fields = listing([f"{f} was {before[f]} and is {now[f]}" for f in changed], 4)
        raise InputError(
            f"{directory.path} is from another config ({fields}): choose another --workdir"
        )
