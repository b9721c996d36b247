"""A run's curves, for TensorBoard."""

import io
import time
from collections.abc import Mapping
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

_TAGS = {"loss": "train/loss", "accuracy": "validation/accuracy"}
_SECONDS_BETWEEN_WRITES = 10


class Curves:
    """Points from `first_step` on that a killed run left are hidden. None writes nothing."""

    def __init__(self, directory: epath.Path | None, first_step: int) -> None:
        self._file = directory and directory / f"events.out.tfevents.{time.time():.6f}"
        self._events, self._written_at = io.BytesIO(), time.monotonic()
        self._add(0, file_version="brain.Event:2")
        self._add(first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, row: Mapping[str, float]) -> None:
        for name in row.keys() & _TAGS.keys():
            value = Summary.Value(tag=_TAGS[name], simple_value=row[name])
            self._add(step, summary=Summary(value=[value]))
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.close()

    def close(self) -> None:
        """Writes the whole file, as a bucket cannot append."""
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_bytes(self._events.getvalue())
        self._written_at = time.monotonic()

    def _add(self, step: int, **fields: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **fields)
        RecordWriter(self._events).write(event.SerializeToString())
