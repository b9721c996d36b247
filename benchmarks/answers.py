"""Accuracy against the number of simulated answers, for docs/answers.md.

python -m benchmarks.answers DATA_ROOT

Each round is `suggest`, then `fit` from the last round's model. No other label is used. Evenly
spread moments get twice the answers in each round. A finished curve is not run again.
"""

import argparse
import dataclasses
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import lara_jax
import tfds_lara
from benchmarks.accuracy import markdown
from benchmarks.answering import Person
from lara_jax.app.compilations import keep_compilations
from lara_jax.recognizer import Recognizer
from tfds_lara import Recording
from tfds_lara.recording import OTHER

DATA = ("uw_iom", "hapt", "hugadb")
ROUNDS = (50, 100, 150, 200, 250, 300, 600, 1000)
WAYS = {"suggest": 1, "even": 2}

Point = dict[str, float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--workdir", type=Path, default=Path("runs/answers"))
    parser.add_argument("--data", nargs="+", default=DATA)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rounds", nargs="+", type=int, default=ROUNDS, help="answers so far")
    parser.add_argument("--score", choices=("test", "validation"), default="test")
    flags = parser.parse_args()
    keep_compilations()
    logging.getLogger("lara_jax").setLevel(logging.ERROR)
    curves = {}
    for name in flags.data:
        pool, scored = split(flags.root / name, flags.score)
        for way in flags.ways:
            folders = {seed: flags.workdir / f"{name}_{way}_{seed}" for seed in flags.seeds}
            for seed, folder in folders.items():
                if not (folder / "curve.json").exists():
                    points = list(curve(Person(pool), scored, way, flags.rounds, seed, folder))
                    (folder / "curve.json").write_text(json.dumps(points))
            curves[name, way] = [
                json.loads((f / "curve.json").read_text()) for f in folders.values()
            ]
    print(markdown("round", {f"{n}, {w}": _cells(seeds) for (n, w), seeds in curves.items()}))
    own = {name: _estimates(seeds) for (name, way), seeds in curves.items() if way == "suggest"}
    print("", markdown("answers", own), sep="\n")
    _draw(curves, flags.workdir / "answers.png")


def split(data: Path, scored: str) -> tuple[list[Recording], list[Recording]]:
    """The recordings to ask about, and those to score on."""
    dataset = tfds_lara.prepare(data)
    asked = [s for s in dataset.summaries if s.split not in (scored, "test")]
    return list(map(dataset.read, asked)), list(map(dataset.read, dataset.split(scored)))


def curve(
    person: Person,
    scored: list[Recording],
    way: str,
    rounds: Sequence[int],
    seed: int,
    folder: Path,
) -> Iterator[Point]:
    config, model = lara_jax.config.load("tcn", {"seed": str(seed)}), None
    for total in rounds:
        count = WAYS[way] * total - len(person.answers)
        if way == "suggest":
            person.answer(lara_jax.suggest(person.recordings(), count, model, seed=seed))
        else:
            person.answer(person.evenly_spread(count, seed))
        model = lara_jax.fit(person.recordings(), config, init=model)
        model.save(folder / str(len(person.answers)))
        point = dict(zip(("estimate", "low", "high"), model.decoders.estimate, strict=True))
        yield (point := {"answers": len(person.answers), **accuracies(model, scored), **point})
        print(folder.name, *(f"{key} {value:.4g}" for key, value in point.items()), flush=True)


def accuracies(model: Recognizer, recordings: list[Recording]) -> Point:
    """Of `eval`, over labelled frames; and of `predict`, with unlabelled ones as `other`."""
    only = {name: model.decoders.exponents[name] for name in model.decoders.defaults[:1]}
    decoders = dataclasses.replace(model.decoders, exponents=only, defaults=[*only] * 2)
    scores = dataclasses.replace(model, decoders=decoders).evaluate(recordings).default
    right = []
    for one in recordings:
        segments, truth = model.predict(one), np.array([*one.class_names, OTHER])[one.classes]
        right += [truth[s.start_frame : s.end_frame] == s.name for s in segments]
    return {"accuracy": scores.frame_accuracy, "all time": float(np.concatenate(right).mean())}


def _column(seeds: Sequence[Sequence[Point]], key: str) -> np.ndarray:
    return np.array([[point[key] for point in points] for points in seeds])


def _cells(seeds: Sequence[Sequence[Point]]) -> dict[str, str]:
    rows = zip(_column(seeds, "answers")[0], _column(seeds, "accuracy").T, strict=True)
    return {
        str(number): f"{answers}: {own.mean():.3f} ± {own.std(ddof=len(own) > 1):.3f}"
        for number, (answers, own) in enumerate(rows, start=1)
    }


def _estimates(seeds: Sequence[Sequence[Point]]) -> dict[str, str]:
    means = (_column(seeds, k).mean(0) for k in ("answers", "estimate", "low", "high", "all time"))
    return {
        f"{answers:.0f}": "{:.2f} ({:.2f} to {:.2f}); true {:.2f}".format(*rest)
        for answers, *rest in zip(*means, strict=True)
    }


def _draw(curves: dict[tuple[str, str], list[list[Point]]], path: Path) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for name, _ in curves))
    figure = Figure((3.4 * len(names), 2.9), layout="constrained")
    panels = dict(zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True))
    for (name, way), seeds in curves.items():
        answers, scores, panel = (
            _column(seeds, "answers")[0],
            _column(seeds, "accuracy"),
            panels[name],
        )
        panel.plot(answers, scores.mean(0), ".-", label={"even": "evenly spread"}.get(way, way))
        panel.fill_between(answers, scores.min(0), scores.max(0), alpha=0.2)
        panel.set(title=name, xscale="log", xlabel="simulated answers")
        panel.set_xticks([50, 100, 300, 1000, 2000], ["50", "100", "300", "1,000", "2,000"])
        panel.grid(alpha=0.3)
    panels[names[0]].set_ylabel("frame accuracy")
    panels[names[0]].legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
