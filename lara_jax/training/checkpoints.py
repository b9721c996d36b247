"""Orbax checkpoints of the training state, verified when they are read."""

import logging
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from lara_jax.training.step import TrainState
from tfds_lara.errors import InputError

_KEPT = 2
_log = logging.getLogger(__name__)

History = list[dict[str, float]]


class Checkpoints:
    """Holds plain arrays, so that any number of devices can resume. All hosts call it together."""

    def __init__(self, directory: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._directory, self._manager = (
            directory,
            ocp.CheckpointManager(directory, options=options),
        )

    def save(self, state: TrainState, history: History) -> None:
        leaves = jax.device_get(jax.tree.leaves(state))
        if not all(np.isfinite(leaf).all() for leaf in leaves):
            raise FloatingPointError
        notes = {"history": history, "checksum": _checksum(leaves)}
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(leaves), notes=ocp.args.JsonSave(notes)
        )
        try:
            self._manager.save(int(state.step), args=items)
        except ValueError as error:  # How TensorStore reports a failed write.
            reason = str(error).split(" [source")[0][-200:]
            raise OSError(f"cannot write a checkpoint in {self._directory}: {reason}") from None

    def restore(self, shapes: TrainState) -> tuple[TrainState, History] | None:
        """The newest checkpoint that is whole, or None if there is none at all."""
        steps, damaged = sorted(self._manager.all_steps(), reverse=True), []
        for step in steps:
            try:
                restored = self._read(step, shapes)
            except Exception as error:  # Damage shows in many ways, in several libraries.
                _log.warning("checkpoint %d is damaged (%s)", step, str(error).split("\n")[0][:100])
                damaged.append(step)
                continue
            for later in damaged:
                self._manager.delete(later)
            return restored
        if steps:
            raise InputError(
                f"every checkpoint in {self._directory} is damaged; the model is untouched. "
                "Delete that folder to train from the start"
            )
        return None

    def _read(self, step: int, shapes: TrainState) -> tuple[TrainState, History]:
        wanted, structure = jax.tree.flatten(shapes)
        as_numpy = [ocp.RestoreArgs(restore_type=np.ndarray)] * len(wanted)
        state = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy)
        items = self._manager.restore(
            step, args=ocp.args.Composite(state=state, notes=ocp.args.JsonRestore())
        )
        if _checksum(items["state"]) != items["notes"]["checksum"]:
            raise ValueError("its checksum differs")
        return jax.tree.unflatten(structure, items["state"]), items["notes"]["history"]


def _checksum(leaves: list[Any]) -> int:
    checksum = 0
    for leaf in leaves:
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
