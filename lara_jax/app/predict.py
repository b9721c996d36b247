"""Labels a batch of files and writes their time study. One bad file does not stop the others."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from lara_jax.app.exports import export
from lara_jax.app.output_folder import OutputFolder
from lara_jax.app.pages.study import study_files
from lara_jax.recognizer import Recognizer
from lara_jax.study.figures import Labelled
from tfds_lara.catalog import Entry, entries_in, entry_for
from tfds_lara.dataset import SIMULATED_MARK
from tfds_lara.errors import InputError
from tfds_lara.names import value_key
from tfds_lara.reading import read_entry

_log = logging.getLogger(__name__)


def predict_files(
    recognizer: Recognizer,
    paths: Sequence[Path],
    out: Path,
    decoder: str | None = None,
    rate_hz: float | None = None,
    step_error: float | None = None,
) -> list[str]:
    """Writes each file's segments and `report.html` into `out`. Returns what went wrong."""
    recognizer.decoders[decoder or recognizer.decoders.defaults[0]]
    folder, problems, labelled = OutputFolder(out), list[str](), dict[str, Labelled]()

    def failed(problem: object) -> None:
        _log.error("error: %s", problem)
        problems.append(str(problem))

    def found() -> Iterator[Entry]:
        for path in dict.fromkeys(paths):
            try:
                yield from entries_in(path) if path.is_dir() else [entry_for(path)]
            except InputError as error:
                failed(error)

    entries = list(found())
    for entry in tqdm(entries, "predicting", unit=" files", disable=None, leave=False):
        try:
            if value_key(entry.name) in labelled:
                raise InputError(
                    f"{entry.signal} has the name of an earlier file: give it its own --out"
                )
            folder.check(f"{entry.name}_labels.csv", f"{entry.name}_windows.txt")
            rated = dataclasses.replace(entry, rate_hz=entry.rate_hz or rate_hz)
            recording = read_entry(rated, labels=False, spill=True)
            if not recording.rate_hz:
                raise InputError(f"{entry.signal} has no time column or rate: give --rate-hz")
            segments = recognizer.predict(recording, decoder=decoder, step_error=step_error)
            folder.write(export(recognizer.model.spec, recording, segments))
            labelled[value_key(entry.name)] = Labelled(entry.name, entry.subject, segments)
        except InputError as error:
            failed(error if entry.name in str(error) else f"{entry.signal}: {error}")

    if labelled:
        notes = [f"Left out: {problem}" for problem in problems]
        if any(
            (entry.signal.path.parent / up / SIMULATED_MARK).exists()
            for entry in entries
            for up in (".", "..")
        ):
            notes.append("The data is simulated.")
        folder.write(study_files(list(labelled.values()), recognizer.model.spec, notes))
        _log.info(
            "labelled %d recording(s); the time study is %s", len(labelled), out / "report.html"
        )
    return problems
