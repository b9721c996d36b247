"""The models of an annotation: the one that it began with, and each that is trained from there."""

import contextlib
import dataclasses
import itertools
import re
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from lara_jax.answers.estimate import NO_ESTIMATE
from lara_jax.app.annotation.notes import HOME
from lara_jax.app.annotation.processes import SPAWN, settle
from lara_jax.spec import ModelSpec
from lara_jax.store.workdir import Workdir
from tfds_lara.errors import InputError

_ROUND = re.compile(r"round_(\d+)")


@dataclasses.dataclass(frozen=True)
class Round:
    """`accuracy` is an estimate and its interval, a validation's score alone, or nothing."""

    workdir: str
    accuracy: list[float]


@dataclasses.dataclass(frozen=True)
class Training:
    """`share` is of the steps. `line` is what it does, or why it failed."""

    running: bool = False
    failed: bool = False
    share: float = 0
    line: str = ""


class Rounds:
    """No model is ever changed: each round has a workdir of its own, in `home`."""

    def __init__(
        self, data: Path, workdir: str | None, config: str | None, overrides: Mapping[str, str]
    ) -> None:
        self._data, self._config, self._overrides = data, config, overrides
        self.home, self.history, self.training = data / HOME, list[Round](), Training()
        self.spec: ModelSpec | None = None
        self.modality = overrides.get("modality", "mocap")
        self._process: BaseProcess | None = None
        self._starting = threading.Lock()
        if workdir and (given := Workdir(workdir)).has_run:
            if not given.model_notes():
                raise InputError(f"{given.path} has no model yet: let its training finish")
            self.home = self.home if given.remote else Path(f"{given.path}_rounds")
            self._adopt(given)
        elif workdir:
            self.home = Path(given.path)
            if not any(self.home.glob("round_*")):
                given.check_new()
        numbered = ((m, path) for path in self.home.glob("*") if (m := _ROUND.fullmatch(path.name)))
        for _, path in sorted(numbered, key=lambda pair: int(pair[0][1])):
            if Workdir(path).decoders_file.exists():
                self._adopt(Workdir(path))

    @property
    def model(self) -> str | None:
        return self.history[-1].workdir if self.history else None

    def start(self) -> None:
        with self._starting:
            if self.training.running:
                return
            places = (self.home / f"round_{number}" for number in itertools.count(1))
            workdir = next(place for place in places if not place.exists())
            config = self._config or (None if self.model else "tcn")
            news, line = SPAWN.Pipe(duplex=False)
            arguments = (line, config, self._overrides, workdir, self._data, self.model)
            self._process = SPAWN.Process(target=_train, args=arguments)
            with line:
                self._process.start()
            self.training = Training(running=True, line="Spreading the labels…")
            threading.Thread(target=self._follow, args=(news, workdir), daemon=True).start()

    def stop(self) -> None:
        if self._process and self.training.running:
            self.training = Training(running=True)
            self._process.kill()

    def _follow(self, news: Connection, workdir: Path) -> None:
        with news, contextlib.suppress(EOFError):
            while True:
                self.training = dataclasses.replace(self.training, **news.recv())
        if Workdir(workdir).decoders_file.exists():
            self._adopt(Workdir(workdir))
            self.training = Training()
        else:
            why = self.training.line if self.training.failed else "its process ended"
            self.training = Training(failed=True, line=why) if self.training.line else Training()

    def _adopt(self, workdir: Workdir) -> None:
        self.spec, run = workdir.read_run()
        self.modality = run.modality
        accuracy = workdir.decoder_notes().get("estimate") or [workdir.model_notes()["accuracy"]]
        self.history.append(
            Round(str(workdir.path), accuracy * (accuracy not in (NO_ESTIMATE, [0])))
        )


def _train(
    line: Connection,
    config: str | None,
    overrides: Mapping[str, str],
    workdir: Path,
    data: Path,
    init: str | None,
) -> None:
    settle()
    from lara_jax.training import loop

    def watch(share: float) -> None:
        line.send({"share": share, "line": "Training…" if share < 1 else "Fitting the decoders…"})

    try:
        chosen = loop.config_for(config, overrides, init)
        loop.train(chosen, workdir, data, init, watch)
    except (InputError, OSError) as error:
        line.send({"failed": True, "line": str(error)})
