"""The directory of a model: what it holds, and who may write to it."""

import contextlib
import dataclasses
import itertools
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
from etils import epath

from lara_jax.decoders.calibration import Calibration
from lara_jax.decoders.decoder import Exponents
from lara_jax.decoders.durations import Durations, Segmenting
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.process import Process
from lara_jax.decoders.record import Record
from lara_jax.decoders.table import CLASSIFIERS
from lara_jax.memory import Piece
from lara_jax.model import Model
from lara_jax.run import Run
from lara_jax.screening.profile import Profile
from lara_jax.spec import ModelSpec
from lara_jax.store import files, format_1
from tfds_lara.errors import InputError
from tfds_lara.recording import Recording

FORMAT_VERSION = 2

History = list[dict[str, float]]

_TABLES = {"process": Process, "paper_process": Process, "durations": Durations}
_TUNINGS = {"exponents": Exponents, "calibrations": Calibration, "records": Record}
_ARRAYS_OF_A_PIECE = ("frames", "classes", "attributes", "steps", "origins")
_TEXTS_OF_A_PIECE = ("subject", "class_names", "attribute_names", "step_names")
_log = logging.getLogger(__name__)


class Workdir:
    """On a disk, or in a bucket such as `gs://bucket/run`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.remote = files.is_remote(path)
        # Orbax takes only absolute paths.
        self.path = epath.Path(path if self.remote else Path(path).expanduser().resolve())
        self.run_file, self.history_file = self.path / "run.json", self.path / "history.json"
        self.model_file, self.decoders_file = self.path / "model.npz", self.path / "decoders.npz"
        self.profile_file, self.memory_file = self.path / "profile.npz", self.path / "memory.npz"
        self.checkpoints, self.logs = self.path / "checkpoints", self.path / "logs"
        try:
            self.has_run = self.run_file.exists()
        except (ImportError, NotImplementedError) as error:
            advice = "for gs://, install lara-jax with its gcs extra"
            raise InputError(f"cannot open {path} ({error}); {advice}") from None

    def check_new(self) -> None:
        """Refuses to start a run among files that are not ours."""
        if self.path.exists() and (
            not self.path.is_dir() or any(entry.name[0] != "." for entry in self.path.iterdir())
        ):
            raise InputError(f"{self.path} is not empty: choose another workdir")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out of a workdir on a disk. The system lifts the lock at a death."""
        with contextlib.ExitStack() as stack:
            if not self.remote:
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
                except filelock.Timeout:
                    raise InputError(f"{self.path} is in use by another run") from None
                for left_by_a_kill in self.path.glob(".*.partial"):
                    left_by_a_kill.unlink()
            yield

    def read_run(self) -> tuple[ModelSpec, Run]:
        if not self.run_file.exists():
            raise InputError(f"{self.path} is not a workdir: it has no run.json")
        try:
            fields = dict(files.read_json(self.run_file))
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format version {version}, and this lara-jax reads up to "
                    f"{FORMAT_VERSION}: upgrade lara-jax"
                )
            fields = format_1.run_fields(fields) if version == 1 else fields
            return ModelSpec(**fields.pop("spec")), Run.from_json(fields)
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.run_file} is damaged ({error!r})") from None

    def write_run(self, spec: ModelSpec, run: Run) -> None:
        fields = {"spec": dataclasses.asdict(spec), **dataclasses.asdict(run)}
        files.write_json(self.run_file, {"format_version": FORMAT_VERSION, **fields})

    def read_model(self, spec: ModelSpec) -> tuple[Model, str]:
        """The model, and the identity that ties decoders to its weights."""
        if not self.model_file.exists():
            raise InputError(f"{self.path} has no model yet: let training reach a validation")
        arrays, notes = files.read_arrays(self.model_file)
        named = {format_1.weight_name(name): array for name, array in arrays.items()}
        return Model.from_arrays(spec, named), notes["identity"]

    def write_model(self, model: Model, update: int = 0, accuracy: float = 0.0) -> str:
        """Returns the new identity."""
        identity = uuid.uuid4().hex
        notes = {"step": update, "accuracy": accuracy, "identity": identity}
        files.write_arrays(self.model_file, model.arrays(), notes)
        return identity

    def model_notes(self) -> dict[str, Any]:
        """The stored model's training step, validation accuracy and identity, if there is one."""
        return files.read_notes(self.model_file) if self.model_file.exists() else {}

    def decoder_notes(self) -> dict[str, Any]:
        return files.read_notes(self.decoders_file) if self.decoders_file.exists() else {}

    def read_decoders(self, spec: ModelSpec, identity: str, quiet: bool = False) -> Decoders:
        """The stored decoders or, if none fit these weights, those that need no fitting."""
        arrays, notes = files.read_arrays(self.decoders_file) if self.decoder_notes() else ({}, {})
        if notes.pop("model_identity", None) != identity:
            cause = "were fitted to other weights" if notes else "are not fitted yet"
            if not quiet:
                advice = "finish train, or run eval --refit"
                _log.warning("the decoders of %s %s: %s", self.path, cause, advice)
            return Decoders.unfitted(spec.codebook, spec.heads)
        parts: dict[str, dict[str, Any]] = {}
        for key, array in arrays.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = array
        if "weights" in notes:
            parts, notes = format_1.decoder_fields(parts, notes)
        for fields in (notes, notes.get("live", {})):
            for key in fields.keys() & _TUNINGS.keys():
                fields[key] = {name: _TUNINGS[key](*row) for name, row in fields[key].items()}
        notes["segmenting"] = Segmenting(*notes.get("segmenting", ()))
        classifiers = {
            name: kind(spec.codebook, jax.device_put(parts.pop(name)), paper)
            for name, kind, paper, _ in CLASSIFIERS.values()
            if name in parts
        }
        notes |= {name: _TABLES[name](**part) for name, part in parts.items()}
        return Decoders(spec.codebook, classifiers=classifiers, **notes)

    def write_decoders(self, decoders: Decoders, identity: str) -> None:
        """Those that it replaces are kept, as `decoders.1.npz` and so on."""
        if self.decoders_file.exists():
            names = (self.path / f"decoders.{number}.npz" for number in itertools.count(1))
            kept = next(name for name in names if not name.exists())
            files.write_bytes(kept, self.decoders_file.read_bytes())
            _log.info("kept the earlier decoders as %s", kept)
        notes: dict[str, Any] = vars(decoders) | {"model_identity": identity}
        del notes["codebook"]
        parts = {name: one.arrays for name, one in notes.pop("classifiers").items()}
        for name in _TABLES:
            parts |= {name: table._asdict()} if (table := notes.pop(name)) else {}
        arrays = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
        files.write_arrays(self.decoders_file, arrays, notes, packed=True)

    def read_profile(self, spec: ModelSpec) -> Profile | None:
        arrays = files.read_arrays(self.profile_file)[0] if self.profile_file.exists() else {}
        return Profile.from_arrays(spec, arrays) if arrays else None

    def write_profile(self, profile: Profile | None) -> None:
        files.write_arrays(self.profile_file, profile.arrays() if profile else {}, {})

    def read_memory(self, spec: ModelSpec) -> list[Piece]:
        arrays, notes = (
            files.read_arrays(self.memory_file) if self.memory_file.exists() else ({}, [])
        )
        pieces = []
        for number, (texts, *facts) in enumerate(notes):
            fields = {name: arrays.get(f"{number}/{name}") for name in _ARRAYS_OF_A_PIECE} | texts
            one = Recording("", channels=tuple(spec.channels), rate_hz=spec.rate_hz, **fields)
            pieces.append(Piece(one, *facts))
        return pieces

    def write_memory(self, memory: Sequence[Piece]) -> None:
        arrays = {
            f"{number}/{name}": array
            for number, piece in enumerate(memory)
            for name in _ARRAYS_OF_A_PIECE
            if (array := getattr(piece.recording, name)) is not None
        }
        notes = [
            ({n: getattr(one, n) for n in _TEXTS_OF_A_PIECE}, *facts) for one, *facts in memory
        ]
        files.write_arrays(self.memory_file, arrays, notes)

    def read_history(self) -> History:
        return files.read_json(self.history_file) if self.history_file.exists() else []
