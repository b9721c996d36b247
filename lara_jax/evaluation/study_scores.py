"""Scores a time study against the truth, over all the frames that a person looked at."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from lara_jax import metrics
from lara_jax.decoders.decoder import Path
from lara_jax.evaluation.outputs import PASSED_OVER, Outputs
from lara_jax.evaluation.scores import ActivityScores, CycleScores, StudyScores
from lara_jax.segments import UNKNOWN
from lara_jax.study.cycles import Rounds, Timeline, WorkingTime, is_work
from tfds_lara.names import positions
from tfds_lara.recording import OTHER


class Compared:
    """True and decoded classes side by side. Time between labels is `other`."""

    def __init__(self, outputs: Outputs, path: Path) -> None:
        lacks_other = positions([OTHER], outputs.class_names)[0] < 0
        self.names = [*outputs.class_names, *[OTHER] * int(lacks_other), UNKNOWN]
        decoded = np.where(outputs.unknown, len(self.names) - 1, path.classes)
        self.parts = []
        for recording in outputs.recordings:
            truth, windows, lengths = recording.pieces(decoded, path.shifts)
            truth = np.where(truth == PASSED_OVER, positions([OTHER], self.names), truth)
            found = np.where(truth >= 0, decoded[windows], -1)
            self.parts.append((truth, found, lengths / (recording.rate_hz or 1)))
        truth, found, seconds = map(np.concatenate, zip(*self.parts, strict=True))
        self.seconds = np.zeros((len(self.names),) * 2)
        np.add.at(self.seconds, (truth[truth >= 0], found[truth >= 0]), seconds[truth >= 0])

    def scores(self) -> StudyScores:
        true, found = (self._counts([part[side] for part in self.parts]) for side in (0, 1))
        minutes = (self.seconds.sum(axis=axis) / 60 for axis in (1, 0))
        rows = map(ActivityScores, *(row.tolist() for row in (*minutes, true, found)), strict=True)
        work = np.array(list(map(is_work, self.names)))
        return StudyScores(
            misplaced_time=metrics.misplaced(self.seconds),
            unknown_time=float(self.seconds[work, -1].sum() / (self.seconds[work].sum() or 1)),
            true_segments=int(true[work].sum()),
            segments=int(found[work].sum()),
            activities={
                name: row
                for name, row in zip(self.names, rows, strict=True)
                if row.true_count or row.count
            },
            cycles=self._cycles(),
        )

    def _counts(self, rows: Sequence[np.ndarray]) -> Int[np.ndarray, " classes"]:
        classes = np.concatenate([metrics.runs(row)[2] for row in rows])
        return np.bincount(classes[classes >= 0], minlength=len(self.names))

    def _cycles(self) -> CycleScores | None:
        """The truth's are timed from the same activity."""
        names, rounds = np.array([*self.names, ""]), []
        for side in (0, 1):
            edges = (np.append(0, np.cumsum(part[2])) for part in self.parts)
            lines = [
                Timeline(names[p[side]], e[:-1], e[1:])
                for p, e in zip(self.parts, edges, strict=True)
            ]
            rounds.append(Rounds(WorkingTime(lines).onsets(lines)))
        if not (found := rounds[1].by(rounds[1].lead)):
            return None
        true = rounds[0].by(found.marker)
        expected = (true.begun, true.mean[0]) if true else (None, None)
        return CycleScores(found.marker, found.begun, found.mean[0], *expected)
