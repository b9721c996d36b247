"""What several hosts must agree on. On one host each of these is trivial."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils


def own_gpus() -> list[int] | None:
    """Under Slurm, this task's share of its node's GPUs. JAX alone would take only one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if (
        not visible
        or "SLURM_STEP_NUM_NODES" not in os.environ
        or "JAX_LOCAL_DEVICE_IDS" in os.environ
    ):
        return None
    count, slurm = len(visible.split(",")), lambda name: int(os.environ[f"SLURM_{name}"])
    tasks = slurm("NTASKS") // slurm("STEP_NUM_NODES")
    # A task that is bound to its GPUs sees no others.
    bound = count < max(tasks, int(os.environ.get("SLURM_GPUS_ON_NODE", 0)))
    return list(range(count) if bound else range(slurm("LOCALID"), count // tasks * tasks, tasks))


def is_first() -> bool:
    """Whether this host writes the model and the logs."""
    return jax.process_index() == 0


def total(values: Sequence[float]) -> list[float]:
    """Sums over all hosts. Every host must call it, and waits for the others."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).sum(axis=0).tolist()


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM in a list instead of stopping. A second one stops at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    # Python lets only its main thread handle signals.
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
