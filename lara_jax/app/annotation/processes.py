"""The model works in other processes, so that the page stays quick. They end with the server."""

import concurrent.futures
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable

from lara_jax.app.compilations import keep_compilations
from tfds_lara.errors import InputError

SPAWN = multiprocessing.get_context("spawn")


def settle() -> None:
    """What each of them does first."""

    def follow_server() -> None:
        if server := multiprocessing.parent_process():
            server.join()
            os._exit(1)

    threading.Thread(target=follow_server, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)
    gc.set_threshold(200_000)
    logging.root.addHandler(logging.NullHandler())
    keep_compilations()


class Worker:
    """One process that keeps the model loaded. It starts when it is first needed."""

    def __init__(self) -> None:
        # A killed process leaves its semaphores to this helper, which then warns that it had work.
        sys.warnoptions.append("ignore:resource_tracker")
        self._start()

    def __call__[**P, R](self, job: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self._pool.submit(job, *args, **kwargs).result()
        except concurrent.futures.BrokenExecutor:
            self._start()
            raise InputError("the model's process ended, perhaps for lack of memory") from None

    def stop(self) -> None:
        self._pool.kill_workers()

    def _start(self) -> None:
        self._pool = concurrent.futures.ProcessPoolExecutor(1, SPAWN, settle)
