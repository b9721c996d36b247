"""Checks the default device against float64 on the CPU, then times it beside PyTorch.

python -m benchmarks.accelerator [--check-only]

It needs only jax, flax, optax and torch, and runs from a checkout without installing it.
"""

import argparse
import concurrent.futures
import dataclasses
import functools
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks import exactness
from benchmarks.timing import Row, compare, machine, markdown

Job = Callable[[], Callable[[], list[Row]]]
"""Compiles, and returns what times."""

_SHAPES = ("lara", "imu", "uneven", "tcn_lara", "tcn_small")
_KERNEL_SIZES = ((90, 953), (1, 1_000_000))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--shapes", nargs="*", choices=_SHAPES, default=_SHAPES)
    parser.add_argument("--together", type=int, default=6, help="processes that share the device")
    flags = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(jax.devices()[0].device_kind, "jax", jax.__version__)
    errors = exactness.all_errors()
    for name, (found, bound) in errors.items():
        print(f"{name}: error {found:.1e}, {'within' if found <= bound else 'ABOVE'} {bound:g}")
    if not flags.check_only:
        jobs: list[Job] = []
        for training, size in zip((False, True), _KERNEL_SIZES, strict=True):
            jobs += [functools.partial(_network, shape, training) for shape in flags.shapes]
            jobs.append(functools.partial(_kernels, *size))
        print(machine(), flush=True)
        for first in range(0, len(jobs), flags.together):
            _run_together(jobs[first : first + flags.together])
    return int(not all(found <= bound for found, bound in errors.values()))


def _run_together(jobs: Sequence[Job]) -> None:
    """Compiling takes most of the time, so all do that at once. Then each is timed alone."""
    spawn = multiprocessing.get_context("spawn")
    with (
        spawn.Manager() as manager,
        concurrent.futures.ProcessPoolExecutor(len(jobs), spawn) as pool,
    ):
        turns = manager.Barrier(len(jobs)), manager.Lock()
        for result in [pool.submit(_in_turn, job, *turns) for job in jobs]:
            if problem := result.exception():
                print(f"failed: {problem.__cause__ or problem}", flush=True)
            else:
                print(markdown(result.result()), flush=True)


def _in_turn(job: Job, compiled: Any, alone: Any) -> list[Row]:
    try:
        measure = job()
    finally:
        compiled.wait()
    with alone:
        return measure()


def _network(shape: str, training: bool) -> Callable[[], list[Row]]:
    from benchmarks import networks

    return networks.prepare(shape, training)


def _kernels(sequences: int, length: int) -> Callable[[], list[Row]]:
    """Beside the same kernels on the host's CPU. The inputs are on the device already."""
    logits = np.random.default_rng(0).normal(0, 3, (sequences, length, 19)).astype(np.float32)
    batched = jax.jit(lambda call, rows: jax.vmap(call)(rows))

    def row(name: str, call: Callable[[Any], Any]) -> Row:
        ours, host = (
            functools.partial(batched, *jax.device_put((call, logits), device))
            for device in (jax.devices()[0], jax.devices("cpu")[0])
        )
        task, amount = f"{name}, {sequences} x {length:,}", sequences * length / 1e6
        return compare(
            task, "M windows/s", amount, ours, {"the host": host}, 1 + 4 * (name != "forest")
        )

    calls = exactness.kernel_calls()
    compiling = {name: row(name, call).first_call for name, call in calls.items()}
    return lambda: [
        dataclasses.replace(row(*item), first_call=compiling[item[0]]) for item in calls.items()
    ]


if __name__ == "__main__":
    sys.exit(main())
