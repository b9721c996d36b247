"""Times contenders in turns, so that a machine's slow minutes fall on all of them alike."""

import dataclasses
import functools
import importlib
import logging
import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

_LAUNCHER = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(usage.ru_maxrss)
sys.exit(status > 0)"""


@dataclasses.dataclass
class Row:
    """Rates are in `unit`; `first_call` is the extra time of the first call, mostly compilation."""

    task: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    first_call: float | None = None
    peak_gib: float | None = None
    share: float | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1 where lara-jax is faster."""
        if not self.theirs:
            return None
        return self.theirs / self.ours if self.unit == "s" else self.ours / self.theirs


@dataclasses.dataclass(frozen=True)
class Timing:
    best: float
    first_call: float


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int = 3) -> dict[str, Timing]:
    """The best of `rounds` calls of each, after a first call that is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, run in contenders.items():
            seconds[name].append(timed(run))
    return {
        name: Timing(min(rest), max(first - min(rest), 0))
        for name, (first, *rest) in seconds.items()
    }


def timed(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def compare(
    task: str,
    unit: str,
    amount: float,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    rounds: int = 3,
) -> Row:
    """Ours against the fastest of the peers, all doing the same amount of work."""
    times = race({"": ours, **peers}, rounds)
    own = times.pop("")
    peer = min(times, key=lambda name: times[name].best, default="")
    return Row(
        task,
        unit,
        amount / own.best,
        peer,
        amount / times[peer].best if peer else None,
        own.first_call,
    )


def command(task: str, *arguments: object, **where: Any) -> Row:
    """Runs `lara-jax`, in the `cwd` and `env` given.

    A small launcher between keeps this process's memory out of the peak.
    """
    line = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, "-m", "lara_jax.cli"]
    start = time.perf_counter()
    done = subprocess.run([*line, *map(str, arguments)], capture_output=True, text=True, **where)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Row(task, "s", time.perf_counter() - start, peak_gib=int(done.stdout) / 2**20)


def peak_gib() -> float:
    """This process's largest resident memory so far, or JAX's on an accelerator."""
    if jax.default_backend() != "cpu":
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] / 2**30
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


@functools.cache
def product_rate(dtype: str = "float32") -> float:
    """This device's FLOP a second on a large matrix product."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    square = jax.random.normal(jax.random.key(0), (size, size), dtype)
    product = functools.partial(jnp.matmul, square, square, precision="highest")
    return 2 * size**3 / race({"": product}, rounds=8)[""].best


def call(module: str, function: str, *arguments: Any) -> Any:
    """Runs a benchmark by name, so that a new process imports only what that one needs."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    return getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)


def machine() -> str:
    device, rate = jax.devices()[0].device_kind, product_rate() / 1e9
    if device == "cpu":
        device = f"{os.cpu_count()} cores"
    versions = f"Python {platform.python_version()}, jax {jax.__version__}"
    return f"{device} that multiply large float32 matrices at {rate:,.0f} GFLOP/s; {versions}."


def markdown(rows: Sequence[Row], header: bool = True) -> str:
    """With only the columns that some row fills."""

    def number(value: float | None, spec: str = "", suffix: str = "") -> str:
        if value is None:
            return ""
        return format(value, spec or (",.0f" if value >= 100 else ".3g")) + suffix

    columns: dict[str, Callable[[Row], str]] = {
        "task": lambda row: row.task,
        "unit": lambda row: row.unit,
        "lara-jax": lambda row: number(row.ours),
        "peer": lambda row: row.peer,
        "its figure": lambda row: number(row.theirs),
        "ratio": lambda row: number(row.ratio, ".1f", "x"),
        "compile (s)": lambda row: number(row.first_call, ".1f"),
        "peak (GiB)": lambda row: number(row.peak_gib, ".1f"),
        "product rate": lambda row: number(row.share, ".0%"),
    }
    names = [name for name, cell in columns.items() if any(map(cell, rows))]
    rule = ["---" if name in ("task", "unit", "peer") else "--:" for name in names]
    lines = [names, rule] * header + [[columns[name](row) for name in names] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
