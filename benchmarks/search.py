"""How many of the ten stretches that are found for an example are of its class.

python -m benchmarks.search DATA_ROOT

The examples are random labelled segments of the test people, and all recordings are searched. A
stretch is of the class that most of its frames have. The models are those of `benchmarks.answers`.
"""

import argparse
from pathlib import Path

import numpy as np

import tfds_lara
from benchmarks.accuracy import markdown
from benchmarks.answers import DATA
from lara_jax import Recognizer, Search, metrics
from lara_jax.app.compilations import keep_compilations
from tfds_lara import Recording

_EXAMPLES = 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--workdir", type=Path, default=Path("runs/answers"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--score", choices=("test", "validation"), default="test")
    flags = parser.parse_args()
    keep_compilations()
    cells = dict[str, dict[str, str]]()
    for name in DATA:
        dataset = tfds_lara.prepare(flags.root / name)
        recordings = {summary.name: dataset.read(summary) for summary in dataset.summaries}
        asking, plain = [summary.name for summary in dataset.split(flags.score)], Search(dataset)
        hits: dict[str, list[float]] = {"no model": [], "a model from 300 answers": []}
        for seed in flags.seeds:
            model = Recognizer.load(flags.workdir / f"{name}_suggest_{seed}" / "300")
            for row, search in zip(hits.values(), (plain, Search(dataset, model)), strict=True):
                row.append(_hits(search, recordings, asking, seed))
        cells[name] = {row: f"{np.mean(own):.1f}" for row, own in hits.items()}
    print(markdown("of ten", cells))


def _hits(search: Search, recordings: dict[str, Recording], asking: list[str], seed: int) -> float:
    def activity(name: str, start: int, end: int) -> str:
        one = recordings[name]
        return ("", *one.class_names)[np.bincount(np.asarray(one.classes)[start:end] + 1).argmax()]

    segments = [
        (name, int(start), int(end))
        for name in asking
        for start, end, label in zip(*metrics.runs(recordings[name].classes), strict=True)
        if label >= 0
    ]
    examples = [segments[at] for at in np.random.default_rng(seed).permutation(len(segments))]
    return float(
        np.mean(
            [
                sum(activity(*match[:3]) == activity(*one) for match in search.like(*one))
                for one in examples[:_EXAMPLES]
            ]
        )
    )


if __name__ == "__main__":
    main()
