"""The directory of a training run: what it holds, and who may write to it."""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from lara_jax import storage
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError

FORMAT_VERSION = 1

_LOCK = ".lock"


@dataclasses.dataclass(frozen=True)
class Run:
    """What `run.json` says.

    Attributes:
      config: empty for an imported network.
      source: the data's path, or None for LARa's download.
      checksum: of the training and validation data.
      splits: the splits that each person is in.
      dealt: whether the splits are ours, not the data's.
    """

    spec: ModelSpec
    config: dict[str, Any]
    source: str | None = None
    modality: str = "mocap"
    checksum: int = 0
    splits: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    dealt: bool = False
    simulated: bool = False


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()  # Orbax takes only absolute paths.
        self.run_file = self.path / "run.json"
        self.model_file = self.path / "model.npz"
        self.decoders_file = self.path / "decoders.npz"
        self.history_file = self.path / "history.json"
        self.checkpoints = self.path / "checkpoints"
        self.logs = self.path / "logs"

    def check_new(self) -> None:
        """Refuses to start a run among files that are not ours."""
        if self.path.is_file() or any(entry.name[0] != "." for entry in self.path.glob("*")):
            raise InputError(f"{self.path} is not empty: choose another --workdir")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The system lifts the lock if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by another run") from None
        with held:
            yield

    def read_run(self) -> Run:
        if not self.run_file.exists():
            raise InputError(f"{self.path} is not a workdir: it has no run.json")
        try:
            fields = dict(storage.read_json(self.run_file))
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format version {version}, and this lara-jax reads up to "
                    f"{FORMAT_VERSION}: upgrade lara-jax"
                )
            return Run(ModelSpec(**fields.pop("spec")), **fields)
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.run_file} is damaged ({error!r})") from None

    def write_run(self, run: Run) -> None:
        storage.write_json(
            self.run_file, {"format_version": FORMAT_VERSION, **dataclasses.asdict(run)}
        )

    def read_model(self) -> Model:
        spec = self.read_run().spec
        if not self.model_file.exists():
            raise InputError(f"{self.path} has no model yet: let training reach an evaluation")
        return Model.from_arrays(spec, storage.read_arrays(self.model_file))

    def write_model(self, model: Model, step: int, accuracy: float) -> None:
        notes = {"step": step, "accuracy": accuracy, "identity": uuid.uuid4().hex}
        storage.write_arrays(self.model_file, model.arrays(), notes)

    def model_notes(self) -> dict[str, Any]:
        """The stored model's step, validation accuracy and identity; empty if there is none."""
        return storage.read_notes(self.model_file) if self.model_file.exists() else {}

    def read_history(self) -> list[dict[str, float]]:
        return storage.read_json(self.history_file) if self.history_file.exists() else []
