"""Holds each class out of training, then gives it by attributes, or by 20 answers.

python -m benchmarks.new_classes DATA

The answers are random frames of the class, in a folder that has no other label. Each class has one
seed, and the seeds take turns. A finished class is not run again.
"""

import argparse
import dataclasses
import json
import logging
from pathlib import Path

import numpy as np

import lara_jax
from benchmarks.answering import Person
from benchmarks.answers import split
from lara_jax.app.compilations import keep_compilations
from lara_jax.recognizer import Recognizer
from tfds_lara import Recording
from tfds_lara.names import vocabulary

_ANSWERS, _SEEDS = 20, 3
_COLUMNS = (
    "attributes: F1",
    "attributes: others",
    "answers: F1",
    "answers: others",
    "answers: others, mistakes for it too",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder whose labels have attributes")
    parser.add_argument("--workdir", type=Path, default=Path("runs/new_classes"))
    parser.add_argument("--classes", nargs="+", help="by default all")
    parser.add_argument("--score", choices=("test", "validation"), default="test")
    flags = parser.parse_args()
    keep_compilations()
    logging.getLogger("lara_jax").setLevel(logging.ERROR)
    pool, scored = split(flags.data, flags.score)
    names, rows = vocabulary(name for one in pool for name in one.class_names), []
    print(f"| class | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
    for name in flags.classes or names:
        if not (result := flags.workdir / f"{name}.json").exists():
            scores = hold_out(name, pool, scored, names.index(name) % _SEEDS, flags.workdir / name)
            result.write_text(json.dumps(scores))
        rows.append(json.loads(result.read_text()))
        _print(name, rows[-1])
    _print("mean", np.mean(rows, axis=0).tolist())


def hold_out(
    name: str, pool: list[Recording], scored: list[Recording], seed: int, workdir: Path
) -> list[float]:
    """The class's F1, and the change in the other classes' accuracy, for each way."""
    config, person = lara_jax.config.load("tcn", {"seed": str(seed)}), Person(pool)
    if not (workdir / "run.json").exists():
        lara_jax.fit([_without(one, name) for one in pool], config).save(workdir)
    model = Recognizer.load(workdir)
    own = np.flatnonzero(np.concatenate([_names(one) == name for one in pool]))
    places = np.random.default_rng(seed).choice(own[::2], _ANSWERS, replace=False)
    person.answer(person.moments(places))
    flags = np.concatenate([np.asarray(one.attributes) for one in pool])[own[0]]
    described = model.with_class(name, np.array(pool[0].attribute_names)[flags > 0].tolist())
    taught = lara_jax.fit(person.recordings(), config, init=model)

    truth = np.concatenate(list(map(_names, scored)))
    before, is_it, scores = _predicted(model, scored), truth == name, list[float]()
    for after in (_predicted(described, scored), _predicted(taught, scored)):
        found, gained = after == name, (after == truth).astype(int) - (before == truth)
        scores += [2 * (found & is_it).sum() / (found.sum() + is_it.sum())]
        scores += [gained[~is_it & ~found].mean()]
    return [*scores, gained[~is_it].mean()]


def _without(recording: Recording, name: str) -> Recording:
    """Its frames stay, as unchecked time."""
    names = tuple(other for other in recording.class_names if other != name)
    classes = np.array([names.index(n) if n in names else -1 for n in (*recording.class_names, "")])
    return dataclasses.replace(
        recording, classes=classes[recording.classes], class_names=names, between_labels="unchecked"
    )


def _names(recording: Recording) -> np.ndarray:
    return np.array([*recording.class_names, ""])[recording.classes]


def _predicted(model: Recognizer, recordings: list[Recording]) -> np.ndarray:
    segments = [segment for one in recordings for segment in model.predict(one)]
    return np.repeat([s.name for s in segments], [s.end_frame - s.start_frame for s in segments])


def _print(name: str, scores: list[float]) -> None:
    pairs = zip(_COLUMNS, scores, strict=True)
    cells = (f"{value:.2f}" if "F1" in column else f"{100 * value:+.1f}" for column, value in pairs)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
