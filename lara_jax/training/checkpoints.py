"""Orbax checkpoints of the training state, verified when they are read."""

import logging
import math
import re
import uuid
import zlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from lara_jax.networks.weights import by_name, filled
from lara_jax.store import format_1
from lara_jax.store.workdir import History
from lara_jax.training import hosts
from lara_jax.training.step import TrainState
from lara_jax.training.trainer import check_finite
from tfds_lara.errors import InputError

_KEPT = 2
_log = logging.getLogger(__name__)


class Checkpoints:
    """Holds plain arrays, so that any number of devices can resume. All hosts call it together."""

    def __init__(self, directory: epath.Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._directory, self._manager = (
            directory,
            ocp.CheckpointManager(directory, options=options),
        )

    def save(self, state: TrainState, history: History) -> None:
        named = jax.device_get(by_name(state))
        if not all(np.isfinite(leaf).all() for leaf in named.values()):
            check_finite(math.nan, int(state.updates))
        named = {name.replace("/", "."): leaf for name, leaf in sorted(named.items())}
        notes = {"history": history, "checksum": _checksum(named.values()), "named": True}
        items = ocp.args.Composite(state=ocp.args.PyTreeSave(named), notes=ocp.args.JsonSave(notes))
        try:
            self._manager.save(int(state.updates), args=items)
        except ValueError as error:  # How TensorStore reports a failed write.
            reason = str(error).split(" [source")[0][-200:]
            raise OSError(f"cannot write a checkpoint in {self._directory}: {reason}") from None

    def restore(self, shapes: TrainState) -> tuple[TrainState, History] | None:
        """The newest checkpoint that can be read, or None if there is none at all.

        An error may pass, so newer ones are only moved aside, to make room for their successors.
        """
        saved = sorted(self._manager.all_steps(), reverse=True)
        for count, updates in enumerate(saved):
            try:
                restored = self._read(updates, shapes)
            except Exception as error:  # Damage shows in many ways, in several libraries.
                reason = (str(error) or repr(error)).split("\n")[0][:100]
                _log.warning("checkpoint %d is damaged or cannot be read now (%s)", updates, reason)
                continue
            for later in saved[:count] if hosts.is_first() else ():
                aside = self._directory.parent / f"unread_checkpoint_{later}_{uuid.uuid4().hex[:4]}"
                (self._directory / str(later)).rename(aside)
                _log.warning("moved checkpoint %d to %s", later, aside)
            if count:
                hosts.total([0])
                self._manager.reload()
            return restored
        if saved:
            raise InputError(
                f"every checkpoint in {self._directory} is damaged or cannot be read now; nothing "
                "was changed. Try again, or delete that folder to train from the start"
            )
        return None

    def _read(self, updates: int, shapes: TrainState) -> tuple[TrainState, History]:
        def restore(**item: Any) -> Any:
            return self._manager.restore(updates, args=ocp.args.Composite(**item))[next(iter(item))]

        notes, named = restore(notes=ocp.args.JsonRestore()), by_name(shapes)
        names = sorted(named) if "named" in notes else _in_format_1_order(named)
        keys: list[Any] = [name.replace("/", ".") for name in names]
        wanted: Any = dict(zip(keys, map(named.get, names), strict=True))
        if "named" not in notes:
            keys, wanted = list(range(len(names))), list(wanted.values())
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        stored = restore(state=ocp.args.PyTreeRestore(wanted, restore_args=as_numpy))
        arrays = {name: stored[key] for name, key in zip(names, keys, strict=True)}
        if _checksum(arrays.values()) != notes["checksum"]:
            raise ValueError("its checksum differs")
        return filled(shapes, arrays), notes["history"]


def _in_format_1_order(names: Iterable[str]) -> list[str]:
    """Format 1 stored a bare list, in which each copy of the weights ran by their old names."""
    owners: dict[str, int] = {}

    def place(name: str) -> tuple[int, str]:
        owner, *weight = re.split("/(?=encoder/|heads/)", name, maxsplit=1)
        return owners.setdefault(owner, len(owners)), format_1.old_weight_name("".join(weight))

    return sorted(names, key=place)


def _checksum(leaves: Iterable[Any]) -> int:
    checksum = 0
    for leaf in leaves:
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
