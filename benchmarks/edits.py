"""Counts a simulated person's edits in the annotation page, with a model's proposals and without.

python -m benchmarks.edits DATA

The person brings each test recording to the true classes, in their order, and to borders within
half a second. One edit gives one class to one stretch, or takes over all proposals.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import lara_jax
import tfds_lara
from lara_jax import metrics
from lara_jax.app.compilations import keep_compilations
from lara_jax.training.loop import train
from tfds_lara.recording import OTHER

_TOLERANCE_SECONDS = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a labelled folder")
    parser.add_argument("--workdir", type=Path, default=Path("runs/edits"))
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    flags = parser.parse_args()
    keep_compilations()
    logging.getLogger("lara_jax").setLevel(logging.ERROR)
    dataset = tfds_lara.prepare(flags.data)
    print("| seed | from nothing | from proposals | share |\n|---|--:|--:|--:|")
    for seed in flags.seeds:
        train(lara_jax.config.load("tcn", {"seed": seed}), flags.workdir / seed, dataset)
        model, anew, revised = lara_jax.Recognizer.load(flags.workdir / seed), 0, 0
        for one in map(dataset.read, dataset.split("test")):
            truth, segments = (
                np.array([*one.class_names, OTHER], object)[one.classes],
                model.predict(one),
            )
            proposed = np.repeat([s.name for s in segments], [s[1] - s[0] for s in segments])
            tolerance = _TOLERANCE_SECONDS * (one.rate_hz or 1)
            anew += count_edits(np.full_like(truth, ""), truth, tolerance)
            revised += 1 + count_edits(proposed.astype(object), truth, tolerance)
        print(f"| {seed} | {anew} | {revised} | {revised / anew:.3f} |", flush=True)


def count_edits(labels: np.ndarray, truth: np.ndarray, tolerance: float) -> int:
    """At the first fault, the person labels that segment or a neighbour, whichever helps most."""
    starts, ends, names = metrics.runs(truth)

    def right_so_far(own: np.ndarray) -> int:
        pairs = zip(*metrics.runs(own)[1:], ends, names, strict=False)
        right = [
            name == true and abs(end - border) <= tolerance for end, name, border, true in pairs
        ]
        done = [*right, False].index(False)
        return done - (done == len(names) and own[-1] != names[-1])

    def labelled(own: np.ndarray, at: int) -> np.ndarray:
        own = own.copy()
        own[starts[at] : ends[at]] = names[at]
        return own

    edits = 0
    while (fault := right_so_far(labels)) < len(names):
        near = (
            labelled(labels, at) for at in (fault, fault + 1, fault - 1) if 0 <= at < len(names)
        )
        changed = [own for own in near if (own != labels).any()]
        labels, edits = max(changed, key=right_so_far), edits + 1
    return edits


if __name__ == "__main__":
    main()
