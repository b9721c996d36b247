import json
import logging
import shutil
import signal
import time
from pathlib import Path

import fsspec
import numpy as np
import portpicker
import pytest
from etils import epath
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lara_jax import Recognizer, cli, config
from lara_jax.cli import main
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training import loop, trainer
from lara_jax.training.checkpoints import Checkpoints
from lara_jax.training.loop import train
from lara_jax.training.validation import Validation
from tests.support import ROOT, finish, log_compiles, start, tiny, tiny_flags, write_folder
from tfds_lara import InputError

# Streamed in parts, with noise and dropout: all that a resumed run must get right.
RUN = {"steps": 40, "eval_every": 10, "checkpoint_seconds": 0, "memory_gib": 4e-5}
QUIET = {
    "dropout": 0,
    "augment.noise": 0,
    "augment.gain": 0,
    "augment.offset": 0,
    "steps": 3,
    "batch_size": 22,
}


def weights(workdir):
    return files.read_arrays(workdir / "model.npz")[0]


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}


def saved_steps(workdir):
    return sorted(int(path.name) for path in workdir.glob("checkpoints/*") if path.name.isdigit())


def launch(workdir, folder, *flags, devices=1, **fields):
    return start(
        ROOT / "train.py",
        *tiny_flags("tcnn_custom", **fields),
        f"--data={folder}",
        f"--workdir={workdir}",
        *flags,
        devices=devices,
    )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, folder):
    workdir = tmp_path_factory.mktemp("unbroken") / "run"
    train(tiny("tcnn_custom", **RUN), workdir, folder)
    return workdir


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def test_logs_and_pruned_checkpoints(unbroken):
    events = EventAccumulator(str(unbroken / "logs")).Reload()
    assert [event.step for event in events.Scalars("validation/accuracy")] == [10, 20, 30, 40]
    losses = [event.value for event in events.Scalars("train/loss")]
    assert losses[-1] < losses[0]
    assert saved_steps(unbroken) == [39, 40]


def test_killed_and_interrupted_runs_end_with_the_same_weights(unbroken, folder, tmp_path):
    workdir = tmp_path / "run"
    for step, number in (
        (4, signal.SIGKILL),
        (12, signal.SIGTERM),
        (19, signal.SIGKILL),
        (27, signal.SIGINT),
    ):
        process = launch(workdir, folder, **RUN)
        # A kill strikes while a checkpoint is being written.
        while process.poll() is None and not (
            max(saved_steps(workdir), default=0) >= step and list(workdir.glob("checkpoints/*tmp*"))
        ):
            time.sleep(0.002)
        process.send_signal(number)
        output = finish(process, -number if number == signal.SIGKILL else 128 + number)
        assert ("saved step" in output) == (number != signal.SIGKILL)
    train(tiny("tcnn_custom", **RUN), workdir, folder)
    np.testing.assert_equal(weights(workdir), weights(unbroken))
    last = [
        json.loads((run / "checkpoints/40/notes/metadata").read_text())["checksum"]
        for run in (workdir, unbroken)
    ]
    assert last[0] == last[1]


def test_four_devices_and_two_hosts_equal_one(tmp_path):
    # A constant channel starts exactly on the ReLU's kink, where rounding decides the gradient.
    folder = write_folder(tmp_path / "data", constant=False)
    for path in folder.glob("*_steps.csv"):  # Their decoders would take most of the time.
        path.unlink()
    train(tiny("tcnn_custom", **QUIET), tmp_path / "one", folder)
    finish(launch(tmp_path / "four", folder, devices=4, **QUIET))
    frames = np.random.default_rng(0).normal(size=(58, 4))
    one, four = (Recognizer.load(tmp_path / name).logits(frames) for name in ("one", "four"))
    assert len(one) == 13
    np.testing.assert_allclose(four, one, atol=1e-4)
    assert (
        Workdir(tmp_path / "four").model_notes()["accuracy"]
        == Workdir(tmp_path / "one").model_notes()["accuracy"]
    )
    train(
        tiny("tcnn_custom", **QUIET), tmp_path / "four", folder
    )  # Four devices' checkpoint, on one.

    fields = {"steps": 6, "shares": 2}
    cluster = [f"--coordinator=127.0.0.1:{portpicker.pick_unused_port()}", "--hosts=2"]
    hosts = [
        launch(tmp_path / "hosts", folder, *cluster, f"--host={n}", **fields) for n in range(2)
    ]
    try:
        for host in hosts:
            finish(host)
    finally:
        for host in hosts:
            host.kill()
    finish(launch(tmp_path / "alone", folder, devices=2, **fields))
    for name, expected in weights(tmp_path / "alone").items():
        np.testing.assert_allclose(weights(tmp_path / "hosts")[name], expected, atol=1e-6)
    assert len(list((tmp_path / "hosts" / "logs").iterdir())) == 1


def test_a_damaged_checkpoint_falls_back_and_keeps_the_model(copy, unbroken, folder):
    def damage(step):
        for path in (copy / "checkpoints" / str(step) / "state").rglob("d/*"):
            path.write_bytes(path.read_bytes()[::-1])

    damage(40)
    train(tiny("tcnn_custom", **RUN), copy, folder)
    assert saved_steps(copy) == [39, 40]
    damage(39)
    damage(40)
    with pytest.raises(InputError, match=r"every checkpoint .* is damaged"):
        train(tiny("tcnn_custom", **RUN), copy, folder)
    np.testing.assert_equal(weights(copy), weights(unbroken))


def test_a_loss_that_turns_nan_stores_no_model(folder, tmp_path):
    with pytest.raises(InputError, match="NaN"):
        train(tiny("tcnn_custom", learning_rate=1e9), tmp_path / "run", folder)
    assert not (tmp_path / "run" / "model.npz").exists()


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def fill_the_disk():
        with files.replacing(tmp_path / "model") as stream:
            stream.write(b"half")
            raise OSError(28, "No space left on device")

    files.write_bytes(tmp_path / "model", b"good")
    with pytest.raises(OSError, match=r"No space.*model"):
        fill_the_disk()
    assert contents(tmp_path) == {tmp_path / "model": b"good"}


def test_a_second_run_is_kept_out(copy, folder):
    with Workdir(copy).locked(), pytest.raises(InputError, match="in use by another run"):
        train(tiny("tcnn_custom", **RUN), copy, folder)


def test_early_stopping_relative_paths_and_one_compilation_each(
    folder, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    stuck = tiny(
        "tcnn_custom",
        learning_rate=1e-12,
        eval_every=2,
        patience=2,
        units=9,
        memory_gib=4e-5,
        batch_size=200,
    )
    with log_compiles(), caplog.at_level(logging.WARNING):
        train(stuck, "runs/a", folder)
    assert [row["step"] for row in Workdir("runs/a").read_history()] == [2, 4, 6]
    compiled = [
        message.split()[1] for message in caplog.messages if message.startswith("Compiling")
    ]
    assert "jit(_apply)" in compiled
    assert compiled.count("jit(_apply)") <= 3  # For validation, and two sizes for the decoders.
    training = compiled[: compiled.index("jit(_apply)") + 1]
    assert len(training) == len(set(training))
    train(stuck, "runs/a")
    assert saved_steps(Path("runs/a")) == [6]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.windw=3", "unknown config field 'windw'"),
        ("--config.window=big", "config.window takes a whole number"),
        ("--config.stride=0", "config.stride is 0"),
        ("--config.head=other", "not one of attributes"),
        ("--config.seed=1", "from another config (seed was 0 and is 1)"),
        ("--config=nothing", "no config file or preset 'nothing'"),
        ("--data=nowhere", "nowhere does not exist"),
    ],
)
def test_mistakes_are_named_and_overwrite_nothing(copy, capsys, flag, message):
    before = contents(copy)
    assert main(["train", *tiny_flags("tcnn_custom", **RUN), f"--workdir={copy}", flag]) == 1
    assert message in capsys.readouterr().err
    assert contents(copy) == before


def test_other_data_and_other_peoples_folders_are_refused(copy, folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    (data / "r0.csv").write_text((data / "r0.csv").read_text().replace("7.0", "8.0"))
    with pytest.raises(InputError, match="trained on other data"):
        train(tiny("tcnn_custom", **RUN), copy, data)
    with pytest.raises(InputError, match="is not empty"):
        train(tiny("tcnn_custom", **RUN), data, data)


def test_save_keeps_a_trained_model_whose_checkpoints_are_gone(copy):
    shutil.rmtree(copy / "checkpoints")
    with pytest.raises(InputError, match="is not empty"):
        Recognizer.load(copy).save(copy)


def test_patience_cannot_turn_a_final_fit_off(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(InputError, match="patience was 0 and is 3"):
        train(tiny("tcn", patience=3), workdir)


def test_presets_load_by_name_and_the_papers_is_the_papers():
    presets = {path.stem: config.load(path.stem) for path in (ROOT / "configs").glob("*.py")}
    paper = presets["tcnn_attr"]
    assert (paper.window, paper.stride, paper.batch_size, paper.learning_rate) == (
        200,
        25,
        400,
        1e-5,
    )
    assert (presets["tcnn_attr_imu"].window, presets["tcnn_softmax"].head) == (100, "classes")


def test_training_on_ends_with_decoders_for_the_new_weights(folder, tmp_path):
    for steps in (10, 40):
        train(
            tiny("tcnn_custom", schedule="constant", steps=steps, eval_every=10), tmp_path, folder
        )
        assert "hmm+steps" in Recognizer.load(tmp_path).decoders.names
    assert Workdir(tmp_path).model_notes()["step"] > 10


def test_an_annealed_run_that_stops_early_keeps_its_best(folder, tmp_path, monkeypatch):
    scores = iter([0.5, 0.9, 0.6, 0.7])
    monkeypatch.setattr(Validation, "accuracy", lambda *_: next(scores))
    train(tiny("tcnn_custom", eval_every=2, patience=2), tmp_path, folder)
    assert Workdir(tmp_path).model_notes()["step"] == 4


def test_a_passing_error_on_restore_deletes_nothing(copy, folder, monkeypatch):
    def read(self, updates, shapes, read=Checkpoints._read):
        if updates == 40:
            raise OSError("Stale file handle")
        return read(self, updates, shapes)

    newest = list(contents(copy / "checkpoints" / "40").values())
    monkeypatch.setattr(Checkpoints, "_read", read)
    train(tiny("tcnn_custom", **RUN), copy, folder)
    [aside] = copy.glob("unread_checkpoint_40_*")
    assert sorted(contents(aside).values()) == sorted(newest)


def test_a_workdir_in_a_bucket(folder, tmp_path, monkeypatch):
    """The bucket is in memory. Orbax, which reaches it itself, gets a disk."""
    bucket, asked = fsspec.filesystem("memory"), []
    monkeypatch.setattr(
        type(bucket),
        "_strip_protocol",
        classmethod(lambda _, p: "/" + str(p).split("://")[-1].strip("/")),
    )
    monkeypatch.setattr(epath.backend.fsspec_backend, "fs", lambda path: bucket)
    monkeypatch.setattr(epath.gpath, "_is_tf_installed", lambda: False)

    def on_disk(kind):
        return lambda path, *more: (
            asked.append(str(path)) or kind(type(path)(tmp_path / kind.__name__), *more)
        )

    monkeypatch.setattr(loop, "Checkpoints", on_disk(loop.Checkpoints))
    monkeypatch.chdir(tmp_path)
    workdir = "--workdir=gs://bucket/run"
    assert main(["train", *tiny_flags("tcnn_custom"), workdir, f"--data={folder}"]) == 0
    assert main(["eval", workdir]) == 0
    assert asked == ["gs://bucket/run/checkpoints"]
    assert bucket.glob("/bucket/run/logs/events.out.tfevents.*")
    assert "hmm" in Recognizer.load("gs://bucket/run").decoders.names
    assert bucket.exists("/bucket/run/eval/test/metrics.json")
    assert not list(tmp_path.glob("gs*"))


def test_overrides_in_any_order_and_form():
    loaded = config.load(
        "tcnn_custom", {"steps": "None", "augment.noise": "1e-2", "network": "tcn"}
    )
    assert (loaded.steps, loaded.augment.noise, loaded.network) == (None, 0.01, "tcn")
    _, options = cli._parse(
        ["", "train", "--config.seed", "3", "--config", "tcn", "--config.epochs=2"]
    )
    assert options["overrides"] == {"seed": "3", "epochs": "2"}


def test_the_host_does_not_wait_for_each_quick_step(tmp_path, folder, monkeypatch):
    losses, waits, make_step = [], set(), trainer.make_step

    class Loss:
        def __init__(self, value):
            self.value = value
            losses.append(self)

        def __array__(self, dtype=None, copy=None):
            return np.array(float(self))

        def __float__(self):
            waits.add(len(losses))
            return float(self.value)

    def watched(step):
        def run(*arguments):
            state, loss = step(*arguments)
            return state, Loss(loss)

        return run

    monkeypatch.setattr(trainer, "make_step", lambda *arguments: watched(make_step(*arguments)))
    monkeypatch.setattr(trainer, "_SLOW", np.inf)
    train(tiny("tcnn_custom", eval_every=60), tmp_path / "run", folder)
    # The first steps show whether they are quick.
    assert {step for step in waits if step > 20} == {40, 60}
