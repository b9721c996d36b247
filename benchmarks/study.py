"""Measures how far a time study can be trusted, on the test people, for docs/accuracy.md.

python -m benchmarks.study DATA_ROOT

It takes the models of seed 0 from `benchmarks.accuracy`.
"""

import argparse
import collections
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import tfds_lara
from benchmarks import faults
from benchmarks.accuracy import DATA, folds_of, markdown
from lara_jax import Recognizer, config
from lara_jax.segments import UNKNOWN, Segment
from lara_jax.study import spot_checks
from lara_jax.study.estimate import Z
from lara_jax.study.segment_table import Labelled
from lara_jax.study.study import Study
from lara_jax.training.loop import train
from tfds_lara.channels import devices
from tfds_lara.dataset import Dataset
from tfds_lara.recording import OTHER, Recording
from tfds_lara.summary import summarise

Cells = Iterator[tuple[str, str]]

_ROUNDS, _CHECKS, _COMMON = 1000, 200, 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--fewer-labels", action="store_true", help="also train twice on hapt")
    flags, columns = parser.parse_args(), {}
    logging.disable(logging.WARNING)
    for name in flags.data:
        data = next(folds_of(flags.root / name, flags.workdir / "folds" / name))
        recognizer = Recognizer.load(flags.workdir / "tcn" / name / f"{data.name}_seed0")
        tested = _read(data, "test")
        columns[name] = dict([*_faults(recognizer, tested), *_intervals(recognizer, tested)])
        if name == "openpack":
            columns[name] |= dict(_packing(recognizer, tested))
        if name == "hapt" and flags.fewer_labels:
            columns[name] |= dict(_fewer_labels(data, flags.workdir / "fewer", tested))
    print(markdown("", columns))


def _read(data: Path, *splits: str) -> list[Recording]:
    dataset = tfds_lara.prepare(data)
    recordings = (dataset.read(one) for one in dataset.summaries if one.split in splits)
    return [dataclasses.replace(one, steps=None) for one in recordings]


def _truth(recording: Recording) -> np.ndarray:
    return np.array([*recording.class_names, OTHER])[recording.classes]


def _names(segments: Sequence[Segment]) -> np.ndarray:
    return np.repeat([s.name for s in segments], [s.end_frame - s.start_frame for s in segments])


def _faults(recognizer: Recognizer, tested: Sequence[Recording]) -> Cells:
    """The shares of frames with a wrong class, and with none. A refused file has none."""
    counts: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(3))
    for number, clean in enumerate(tested):
        for fault, recording in faults.faulty(clean, number):
            try:
                found = _names(recognizer.predict(recording))
            except tfds_lara.InputError:
                found = np.full(len(recording.frames), UNKNOWN)
            named = np.isin(found, recognizer.class_names)
            counts[fault] += [
                (named & (found != _truth(recording))).sum(),
                (~named).sum(),
                len(found),
            ]
    for fault, (wrong, blank, frames) in counts.items():
        yield fault, f"{wrong / frames:.1%}, {blank / frames:.1%}"


def _intervals(recognizer: Recognizer, tested: Sequence[Recording]) -> Cells:
    decoders, recordings = (
        recognizer.decoders,
        [Labelled(r.name, "", recognizer.predict(r)) for r in tested],
    )
    study = Study(recordings, recognizer.class_names, decoders.records[decoders.defaults[0]])
    truth = np.concatenate(list(map(_truth, tested)))[:, None] == study.activities
    found = (
        np.concatenate([_names(one.segments) for one in recordings])[:, None] == study.activities
    )
    shares, rng = truth.mean(axis=0), np.random.default_rng(0)
    _, [low], [high] = study.shares(study.whole, study.each)
    held = ((low <= shares) & (shares <= high))[shares > 0]
    yield "true shares within the intervals, without spot checks", f"{held.sum()} of {len(held)}"

    for model, guesses in {"": found, ", a useless model": rng.permutation(found)}.items():
        decoded, moments = guesses.mean(axis=0), rng.integers(len(truth), size=(_ROUNDS, _CHECKS))
        rounds = [spot_checks.shares(decoded, guesses[own], truth[own]) for own in moments]
        _, low, high = np.transpose(rounds, (1, 0, 2))
        yield (
            f"spot checks{model}: lowest coverage",
            f"{((low <= shares) & (shares <= high)).mean(axis=0).min():.1%}",
        )
        common = shares > _COMMON
        plain = 2 * Z * np.sqrt(shares * (1 - shares) / _CHECKS)[common]
        yield f"spot checks{model}: width", f"{np.median((high - low)[:, common] / plain):.2f}"


def _packing(recognizer: Recognizer, tested: Sequence[Recording]) -> Cells:
    """The test boxes as one shift. The truth is from the labels of the same activity."""
    frames, labels = (
        np.concatenate(rows)
        for rows in zip(*((r.frames[:], _truth(r)) for r in tested), strict=True)
    )
    labels = np.where(labels == OTHER, "", labels)
    shift = Recording.from_arrays(frames, labels, tested[0].rate_hz, tested[0].channels)
    true = recognizer.evaluate(shift).study.cycles
    assert true
    yield "cycles in the labels", f"{true.true_count} of {true.true_mean:.1f} s"
    for row, recording in {
        "cycles found": shift,
        "with the break": faults.with_break(shift),
    }.items():
        study = Study([Labelled("", "", recognizer.predict(recording))], recognizer.class_names)
        [found] = study.cycles()["activity"]
        yield row, f"{found.begun} of {found.mean[0]:.1f} s"
    lacking = [shift, *(faults.without(shift, own) for own in devices(shift.channels))]
    whole, *rest = ((_names(recognizer.predict(one)) == _truth(shift)).mean() for one in lacking)
    yield (
        "accuracy over all frames; without the worst sensor to lose",
        f"{whole:.3f}; {min(rest):.3f}",
    )


def _fewer_labels(data: Path, workdir: Path, tested: Sequence[Recording]) -> Cells:
    rng = np.random.default_rng(0)
    ways = {
        "half of the segments": lambda own: (rng.random(len(own)) < 0.5)[
            np.cumsum(np.diff(own, prepend=own[0]) != 0)
        ],
        "each second half": lambda own: np.arange(len(own)) >= len(own) / 2,
    }
    for way, lost in ways.items():
        spoilt, summaries = {}, []
        for split in ("train", "validation"):
            for one in _read(data, split):
                classes = np.where(lost(one.classes), -1, np.asarray(one.classes))
                spoilt[one.name] = dataclasses.replace(one, classes=classes)
                summaries.append(summarise(spoilt[one.name], split))
        train(config.load("tcn"), workdir / way, Dataset(tuple(summaries), spoilt.__getitem__))
        misplaced = Recognizer.load(workdir / way).evaluate(tested).study.misplaced_time
        yield f"misplaced time, without the labels of {way}", f"{misplaced:.1%}"


if __name__ == "__main__":
    main()
