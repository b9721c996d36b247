"""Kills a training run at random moments until it ends, and compares it with an unbroken run.

python -m benchmarks.kills [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lara_jax.store import files
from tfds_lara.simulate import write_shift

_FIELDS = {
    "width": 16,
    "steps": 120,
    "batch_size": 64,
    "run_length": 32,
    "eval_every": 5,
    "checkpoint_seconds": 0,
}


def main(kills: int = 20) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        data, unbroken, broken = (Path(scratch, name) for name in ("data", "unbroken", "broken"))
        write_shift(data, people=6, frames=2000)
        command = [sys.executable, "-m", "lara_jax.cli", "train", "--config=tcn", f"--data={data}"]
        command += [f"--config.{name}={value}" for name, value in _FIELDS.items()]
        for kill in range(kills):
            before = _latest(broken)
            process = subprocess.Popen([*command, f"--workdir={broken}"], stderr=subprocess.DEVNULL)
            # One kill in four strikes during start-up, the others once training has moved on.
            while kill % 4 and _latest(broken) == before and process.poll() is None:
                time.sleep(0.01)
            time.sleep(random.uniform(0, 1 if kill % 4 else 6))
            process.kill()
            code, torn = process.wait(), any(broken.glob("checkpoints/*tmp*"))
            print(
                f"kill {kill + 1}: exit {code}, at step {_latest(broken)}"
                + ", mid-checkpoint" * torn
            )
        for workdir in (broken, unbroken):
            subprocess.run([*command, f"--workdir={workdir}"], check=True, capture_output=True)
        models = [files.read_arrays(workdir / "model.npz")[0] for workdir in (broken, unbroken)]
        notes = [
            json.loads((w / f"checkpoints/{_latest(w)}/notes/metadata").read_text())
            for w in (broken, unbroken)
        ]
    same = notes[0]["checksum"] == notes[1]["checksum"] and all(
        np.array_equal(models[0][name], models[1][name]) for name in models[1]
    )
    print("the same" if same else "DIFFERENT", "weights, optimizer state and best model")
    return int(not same)


def _latest(workdir: Path) -> int:
    return max((int(p.name) for p in workdir.glob("checkpoints/*") if p.name.isdigit()), default=0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
