"""Trains and scores on the five public data sets with the commands, for docs/accuracy.md.

python -m benchmarks.accuracy DATA_ROOT

A finished run is not trained again. Its seconds count only if nothing else ran beside it.
"""

import argparse
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import command

Run = dict[str, Any]
"""What `metrics.json` holds, with the `seconds` and `gib` that training took."""

# The tCNN's window and stride for each.
DATA = {
    "hugadb": (128, 16),
    "salads": (32, 2),
    "uw_iom": (32, 2),
    "hapt": (128, 16),
    "openpack": (60, 5),
}
_MODELS: dict[str, Callable[[int, int], list[str]]] = {
    "tcn": lambda *_: ["--config=tcn"],
    "live": lambda *_: ["--config=tcn", "--config.look_ahead_seconds=1"],
    "tcnn_custom": lambda window, stride: [
        "--config=tcnn_custom",
        f"--config.window={window}",
        f"--config.stride={stride}",
    ],
}
_COMMON = 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    for model in flags.models:
        columns = {}
        for name in flags.data:
            folds = list(folds_of(flags.root / name, flags.workdir / "folds" / name))
            settings, root = _MODELS[model](*DATA[name]), flags.workdir / model / name
            columns[name] = [
                [
                    _run(settings, seed, data, root / f"{data.name}_seed{seed}", model == "live")
                    for data in folds
                ]
                for seed in range(flags.seeds)
            ]
        cells = {name: _cells(seeds) for name, seeds in columns.items()}
        print(markdown(model, cells), end="\n\n", flush=True)


def folds_of(data: Path, scratch: Path) -> Iterator[Path]:
    """A copy of the folder for each split under `protocol`, or else the folder."""
    splits = sorted(data.glob("protocol/recordings_*.csv"))
    for split in splits:
        if not (copy := scratch / split.stem.removeprefix("recordings_")).exists():
            shutil.copytree(
                data, copy, copy_function=shutil.copyfile, ignore=lambda *_: ["protocol"]
            )
            shutil.copyfile(split, copy / "recordings.csv")
        yield copy
    yield from [data] * (not splits)


def _run(settings: Sequence[str], seed: int, data: Path, workdir: Path, live: bool) -> Run:
    if not (result := workdir / "result.json").exists():
        shutil.rmtree(workdir, ignore_errors=True)
        place = (f"--data={data}", f"--workdir={workdir}")
        cost = command("", "train", *settings, f"--config.seed={seed}", *place)
        command("", "eval", *place, *["--live"] * live)
        scores = json.loads((workdir / f"eval/test{'_live' * live}/metrics.json").read_text())
        result.write_text(json.dumps(scores | {"seconds": cost.ours, "gib": cost.peak_gib}))
    return json.loads(result.read_text())


def markdown(corner: str, cells: Mapping[str, Mapping[str, str]]) -> str:
    rows = dict.fromkeys(row for column in cells.values() for row in column)
    lines = [[corner, *cells], ["---", *["--:"] * len(cells)]]
    lines += [[row, *(column.get(row, "") for column in cells.values())] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(seeds: Sequence[Sequence[Run]]) -> dict[str, str]:
    """Folds are averaged first, so the deviation is that of the seeds."""

    def spread(score: Callable[[Run], float]) -> str:
        means = [np.mean(list(map(score, folds))) for folds in seeds]
        return f"{np.mean(means):.3f}" + f" ± {np.std(means, ddof=len(means) > 1):.3f}" * (
            len(means) > 1
        )

    def of(key: str, decoder: str = "default_decoder_without_steps") -> str:
        return spread(lambda run: run["decoders"][run.get(decoder, decoder)][key])

    runs = [run for folds in seeds for run in folds]
    chosen = [run["default_decoder_without_steps"] for run in runs]
    cells = {
        "frame accuracy": of("frame_accuracy"),
        "F1@50": of("f1_at_50"),
        "edit": of("edit"),
        "calibration error": of("calibration_error"),
        "lowest recall": _lowest_recall(runs),
        "misplaced time": of("misplaced_time"),
        "segments for each true one": spread(
            lambda run: run["study"]["segments"] / run["study"]["true_segments"]
        ),
        "work that is unknown": spread(lambda run: run["study"]["unknown_time"]),
        "`gdap`: frame accuracy": of("frame_accuracy", "gdap"),
        "`gdap`: edit": of("edit", "gdap"),
        "default decoder": ", ".join(
            f"`{name}` {chosen.count(name)}" for name in sorted(set(chosen))
        ),
        "`train`, median and longest, s": "{:.0f}, {:.0f}".format(
            *np.quantile([run["seconds"] for run in runs], [0.5, 1])
        ),
        "`train`, GiB": f"{max(run['gib'] for run in runs):.1f}",
    }
    if "gdap+steps" in runs[0]["decoders"]:
        cells["with steps: frame accuracy"] = of("frame_accuracy", "default_decoder")
    return cells


def _lowest_recall(runs: Sequence[Run]) -> str:
    """Over all runs together, among the classes that have over 1 % of the windows."""
    counts: dict[str, np.ndarray] = {}
    for run in runs:
        for name, own in run["decoders"][run["default_decoder_without_steps"]]["classes"].items():
            counts[name] = counts.get(name, 0) + own["support"] * np.array([own["recall"], 1])
    hits, support = np.transpose(list(counts.values()))
    return f"{(hits / support.clip(1))[support > _COMMON * support.sum()].min():.2f}"


if __name__ == "__main__":
    main()
