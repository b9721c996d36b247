"""The commands' log, which absl runs."""

import contextlib
import io
import logging
import sys
from collections.abc import Iterator
from typing import Any

from absl import logging as absl_logging
from tqdm import tqdm


class _AboveProgressBars(io.TextIOBase):
    def write(self, text: str) -> int:
        tqdm.write(text, sys.stderr, end="")
        return len(text)


@contextlib.contextmanager
def logging_shown() -> Iterator[None]:
    """Shows our own messages plainly. `--verbosity=1` adds the libraries', and absl's prefixes."""
    handler, verbose = absl_logging.get_absl_handler(), absl_logging.level_debug()

    def shown(record: logging.LogRecord) -> bool:
        # These two repeat, with tracebacks, each failure that we report in a line.
        chatter = record.name in ("absl", "asyncio") or record.levelno < logging.WARNING
        return verbose or record.name.startswith("lara_jax") or not chatter

    handler.python_handler.stream = _AboveProgressBars()
    handler.setFormatter(absl_logging.PythonFormatter() if verbose else logging.Formatter())
    handler.addFilter(shown)
    logging.root.addHandler(handler)
    logging.getLogger("lara_jax").setLevel(logging.INFO)
    sys.unraisablehook = _unless_loop_closed
    try:
        yield
    finally:
        handler.removeFilter(shown)
        logging.root.removeHandler(handler)


def _unless_loop_closed(unraisable: Any) -> None:
    # When a checkpoint fails, each write still under way reports to an event loop that is gone.
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
