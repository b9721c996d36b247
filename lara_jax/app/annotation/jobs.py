"""What the worker process does with the model."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lara_jax.answers.search import Match, Search
from lara_jax.answers.suggest import Question, suggest
from lara_jax.app.annotation.labels import Label
from lara_jax.app.annotation.mapped import mapped_dataset
from lara_jax.app.annotation.proposals import Proposals
from lara_jax.app.annotation.sheet import Sheet
from lara_jax.app.annotation.signals import Signals
from lara_jax.app.predict import predict_files
from lara_jax.app.study_report import Wishes
from lara_jax.recognizer import Recognizer
from lara_jax.segments import Segment
from lara_jax.study.segment_table import Labelled
from tfds_lara.catalog import Entry
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.formats.intervals import frame_times
from tfds_lara.names import listing, positions, vocabulary
from tfds_lara.reading import annotated
from tfds_lara.recording import Recording


@dataclasses.dataclass(frozen=True)
class Stored:
    """A model's workdir, and the old and new names of classes that were renamed since."""

    workdir: str
    renamed: tuple[tuple[str, str], ...]

    def name_of(self, old: str) -> str:
        return dict(self.renamed).get(old, old)


@dataclasses.dataclass(frozen=True)
class Source:
    """`signals` changes with those of any recording, but not with labels."""

    entries: Sequence[Entry] = dataclasses.field(compare=False)
    signals: str
    model: Stored | None

    def open(self) -> tuple[Dataset, Recognizer | None]:
        recognizer = _load(self.model) if self.model else None
        seed = recognizer.run.split_seed if recognizer else 0
        return mapped_dataset(self.entries, seed), recognizer


def propose(model: Stored, entry: Entry) -> Proposals:
    recording, recognizer = annotated(Signals.of(entry).recording, entry, False, []), _load(model)
    return Proposals.of(recognizer.predict(recording), recognizer.model.spec)


def ask(source: Source, count: int, asked: Sequence[tuple[str, int]]) -> list[Question]:
    dataset, recognizer = source.open()
    return suggest(dataset, count, recognizer, asked=asked)


def find_like(source: Source, recording: str, start: int, end: int, count: int) -> list[Match]:
    return _search(source).like(recording, start, end, count)


def study(
    model: Stored, paths: Sequence[Path], out: Path, checks: int, sheets: Mapping[str, Sheet]
) -> list[str]:
    """Of the predictions, with a person's intervals in their place. Returns the problems."""
    classes = (recognizer := _load(model)).class_names
    if len(set(classes)) < len(classes):
        raise InputError(
            "the model tells classes apart that were merged since: train first or, if it knows "
            "the old name from other recordings, add that class again"
        )
    given = [one for sheet in sheets.values() for one in sheet.labels if _overrules(one)]
    places = positions((one.name for one in given), classes)
    new = vocabulary(one.name for one, at in zip(given, places, strict=True) if at < 0)
    remarks = [f"Labels of {listing(new)} count only once a model is trained on them."] * bool(new)
    if frames := sum(x.end - x.start for x, at in zip(given, places, strict=True) if at >= 0):
        share = frames / sum(sheet.frames for sheet in sheets.values())
        remarks.append(f"{share:.1%} of the time has a person's labels in place of the model's.")

    def revise(one: Labelled, recording: Recording) -> Labelled:
        return overruled(one, recording, sheets[one.name].labels, classes)

    return predict_files(
        recognizer, paths, out, wishes=Wishes(checks), revise=revise, remarks=remarks
    )


def overruled(
    predicted: Labelled, recording: Recording, labels: Sequence[Label], classes: Sequence[str]
) -> Labelled:
    """Time without a signal stays so."""
    labels = list(filter(_overrules, labels))
    places = positions((one.name for one in labels), classes)
    known = [(one, classes[at]) for one, at in zip(labels, places, strict=True) if at >= 0]
    own, times, segments = predicted.segments, frame_times(recording), list[Segment]()
    firsts, borders = [s.start_frame for s in own], [e for x, _ in known for e in (x.start, x.end)]
    edges = np.unique([*firsts, *borders, len(times)]).astype(int)
    under, over = (np.searchsorted(x, edges, "right") - 1 for x in (firsts, borders))
    for start, end, at, turn in zip(edges.tolist(), edges[1:].tolist(), under, over, strict=False):
        ending = own[at].end if end == own[at].end_frame else float(times[end])
        piece = own[at]._replace(start_frame=start, end_frame=end, start=times[start], end=ending)
        if turn % 2 == 0 and (piece.activity or piece.unknown):
            label, name = known[turn // 2]
            held = tuple(sorted(label.attributes or ()))
            piece = piece._replace(activity=name, confidence=1.0, attributes=held, unknown=False)
        segments.append(piece)
    return predicted._replace(segments=segments)


def _overrules(label: Label) -> bool:
    """An answer would only split a segment."""
    return label.checked and label.end - label.start > 1


@functools.lru_cache(1)
def _load(model: Stored) -> Recognizer:
    """With today's names. Classes that were merged since then share one."""
    spec = (recognizer := Recognizer.load(model.workdir)).model.spec
    spec = dataclasses.replace(
        spec,
        class_names=list(map(model.name_of, spec.class_names)),
        untrained=list(map(model.name_of, spec.untrained)),
        head_starts={model.name_of(name): lead for name, lead in spec.head_starts.items()},
    )
    return dataclasses.replace(recognizer, model=dataclasses.replace(recognizer.model, spec=spec))


@functools.lru_cache(1)
def _search(source: Source) -> Search:
    return Search(*source.open())
