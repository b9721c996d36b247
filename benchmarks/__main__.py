"""Runs the benchmarks, each in a process of its own, and writes their table into docs/speed.md."""

import argparse
import concurrent.futures
import multiprocessing
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import Row, call, markdown

_DOCS = Path(__file__).parent.parent / "docs" / "speed.md"
_SHAPES = ("lara", "imu", "uneven", "tcn_lara", "tcn_small")
_GROUPS: dict[str, list[tuple[Any, ...]]] = {
    "networks": [
        ("networks", "run", shape, training) for shape in _SHAPES for training in (False, True)
    ],
    "kernels": [("kernels", "run", size) for size in ("many", "long")],
    "formats": [("commands", "prepare"), ("formats", "read")],
    "features": [("features", "run", hours) for hours in (1, 10)],
    "commands": [
        *(("formats", name) for name in ("write_shift", "align")),
        *(("commands", name) for name in ("scale", "predict", "decoders", "paper_recipe")),
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(_GROUPS)}; default: all")
    parser.add_argument("--dry-run", action="store_true", help="print the tables only")
    flags = parser.parse_args()
    if unknown := set(flags.groups) - _GROUPS.keys():
        parser.error(f"unknown groups: {', '.join(unknown)}")
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        os.environ |= {"TFDS_DATA_DIR": f"{scratch}/records", "XDG_CACHE_HOME": f"{scratch}/cache"}
        # PyTorch shares the accelerator with us.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        for group in flags.groups or _GROUPS:
            setting, rows = pool.submit(call, "timing", "machine").result(), list[Row]()
            for job in _GROUPS[group]:
                found = pool.submit(call, *job, *[Path(scratch)] * (len(job) == 2)).result()
                print(markdown(found, header=False), flush=True)
                rows += found
            if not flags.dry_run:
                _write(group, setting, rows)


def _write(group: str, setting: str, rows: list[Row]) -> None:
    mark = f"<!-- {group} -->"
    before, _, after = _DOCS.read_text().split(mark)
    _DOCS.write_text(f"{before}{mark}\n{setting}\n\n{markdown(rows)}\n{mark}{after}")


if __name__ == "__main__":
    main()
