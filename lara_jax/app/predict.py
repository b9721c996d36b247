"""Labels a batch of files and writes their time study. One bad file does not stop the others."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from lara_jax.app.exports import export
from lara_jax.app.inputs import find_inputs
from lara_jax.app.output_folder import OutputFolder
from lara_jax.app.pages.study import study_files
from lara_jax.recognizer import Recognizer
from lara_jax.study.figures import Labelled
from tfds_lara.catalog import SIMULATED_MARK, Entry
from tfds_lara.errors import InputError
from tfds_lara.formats.intervals import frame_times
from tfds_lara.reading import read_entry
from tfds_lara.recording import Recording

_MOST_NOTES = 20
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
    spec, inputs = recognizer.model.spec, find_inputs(paths, recognizer.channels)
    recognizer.decoders[decoder or recognizer.decoders.defaults[0]]
    if any(
        e.is_folder and Path(str(e)).resolve() == out.resolve() for e in inputs.entries.values()
    ):
        raise InputError(f"results in {out} would count as its sensors: choose another --out")
    labelled, subjects, remarks, problems = list[Labelled](), [], [], inputs.problems
    for line in [*inputs.notes, *(f"error: {problem}" for problem in problems)]:
        _log.warning(line)
    with OutputFolder.locked(out) as folder:
        folder.check("report.html")
        for name, entry in tqdm(inputs.entries.items(), "predicting", disable=None, leave=False):
            try:
                folder.check(f"{name}_labels.csv", f"{name}_windows.txt")
                recording = _read(entry, spec.channels, rate_hz)
                segments = recognizer.predict(recording, decoder=decoder, step_error=step_error)
                subjects.append(_digest(recording))
                folder.write(export(spec, name, recording, segments), subjects[-1])
                starts = (
                    ()
                    if recording.cycle_starts is None
                    else frame_times(recording)[recording.cycle_starts].tolist()
                )
                labelled.append(Labelled(name, entry.subject, list(segments), starts))
                remarks += [f"{name}: {note}" for note in recording.notes]
            except InputError as error:
                problems.append(str(error) if str(entry) in str(error) else f"{entry}: {error}")
                _log.error("error: %s", problems[-1])
        if labelled:
            notes = [f"Left out: {problem}" for problem in problems] + inputs.notes + remarks
            notes[_MOST_NOTES:] = [f"The log has {len(notes) - _MOST_NOTES} more notes."] * (
                len(notes) > _MOST_NOTES
            )
            if not spec.rate_hz:
                notes.append("The model was trained without a rate, and takes frames as they come.")
            places = {entry.signals[0].path.parent for entry in inputs.entries.values()}
            if any(
                (place / up / SIMULATED_MARK).exists() for place in places for up in (".", "..")
            ):
                notes.append("The data is simulated.")
            subject = hashlib.sha256(repr(sorted(subjects)).encode()).hexdigest()[:16]
            folder.write(study_files(labelled, spec, notes), subject, supersedes=["*_table.csv"])
            _log.info(
                "labelled %d recording(s); the time study is %s", len(labelled), out / "report.html"
            )
    if not (labelled or problems):
        raise InputError("found no recording to label")
    return problems


def _read(entry: Entry, channels: Sequence[str], rate_hz: float | None) -> Recording:
    """The model's channels count as channels, whatever their names suggest."""
    own = entry.settings
    settings = dataclasses.replace(own, rate_hz=own.rate_hz or rate_hz, keep=(*own.keep, *channels))
    recording = read_entry(dataclasses.replace(entry, settings=settings), labels=False, spill=True)
    if not recording.rate_hz:
        raise InputError(
            f"{entry} has no time column or rate: give --rate-hz, or rate_hz in recordings.csv"
        )
    return recording


def _digest(recording: Recording) -> str:
    """Tells one recording's results from another's."""
    frames = recording.frames
    return hashlib.sha256(frames[:1000].tobytes() + frames[-1000:].tobytes()).hexdigest()[:16]
