"""A run's curves, for TensorBoard."""

import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

_TAGS = {"loss": "train/loss", "accuracy": "validation/accuracy"}


class Curves:
    """Points from `first_step` on that a killed run left are hidden. None writes nothing."""

    def __init__(self, directory: str | None, first_step: int) -> None:
        self._writer = directory and EventFileWriter(directory)
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, row: Mapping[str, float]) -> None:
        for name in row.keys() & _TAGS.keys():
            value = Summary.Value(tag=_TAGS[name], simple_value=row[name])
            self._write(step, summary=Summary(value=[value]))

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write(self, step: int, **fields: Any) -> None:
        if self._writer:
            self._writer.add_event(Event(wall_time=time.time(), step=step, **fields))
