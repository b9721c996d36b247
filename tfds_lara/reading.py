"""Puts a recording together from its files."""

import dataclasses
import os
from pathlib import Path

from tfds_lara import formats, sensors
from tfds_lara.catalog import INDEX, Entry, entry_for, recording_name
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats import annotations, answers, lara_labels
from tfds_lara.formats.tools import Choice, Marked
from tfds_lara.names import column_key, listing
from tfds_lara.recording import Recording
from tfds_lara.settings import Settings
from tfds_lara.tables import read_header


def read_recording(path: str | os.PathLike[str]) -> Recording:
    """Reads a file of sensor values, or a folder of them, with the labels and steps beside it.

    Raises:
      InputError: with the file, row and column of whatever cannot be read.
    """
    return read_entry(entry_for(Path(path)))


def read_entry(
    entry: Entry, labels: bool = True, spill: bool = False, told: list[str] | None = None
) -> Recording:
    """With `spill`, the frames stay on disk. `told` gets lines on how each file was understood."""
    told = [] if told is None else told
    return annotated(read_signals(entry, spill, told), entry, labels, told)


def read_signals(entry: Entry, spill: bool, told: list[str]) -> Recording:
    if entry.is_folder:
        return _read_sensors(entry, spill, told)
    if entry.settings.sensors:
        raise InputError(f"{entry} is one file, so {INDEX} cannot have STEM=value for it")
    return formats.read_signal(entry.signals[0], entry.settings, spill, told)


def annotated(recording: Recording, entry: Entry, labels: bool, told: list[str]) -> Recording:
    """Adds what the files beside the signals say."""
    settings = entry.settings
    windows = (entry.beside("windows"), entry.beside("states_windows"), *entry.states)
    for segments in filter(None, windows if recording.modality else ()):
        if formats.suffix(segments) == ".txt":
            recording = lara_labels.add_windows(recording, segments)
    states = [entry.beside("states"), *(f for f in entry.states if formats.suffix(f) == ".csv")]
    if file := entry.beside("steps"):
        marked = _read_marked(file, entry, Choice(settings.step_column, "step_column"))
        recording = annotations.add_steps(recording, marked, settings, told)
    elif file := next(filter(None, states), None):
        recording = lara_labels.add_states(recording, file)
    if file := entry.beside("cycles"):
        marked = _read_marked(file, entry, Choice(settings.cycle_column, "cycle_column"))
        recording = annotations.add_cycles(recording, marked, settings, told)
    if labels and (file := entry.beside("revised")):
        recording = _add_revised(recording, entry, file, told)
    elif labels and (file := entry.beside("labels")):
        recording = _add_labels(recording, entry, file, told)
    if labels and entry.answers:
        recording = answers.add_answers(recording, entry.answers)
    between = settings.between_labels or ""
    return dataclasses.replace(
        recording, name=entry.name, subject=entry.subject, between_labels=between
    )


def read_for_dataset(entry: Entry) -> Recording:
    return read_entry(entry).with_classes()


def _read_sensors(entry: Entry, spill: bool, told: list[str]) -> Recording:
    settings, read = entry.settings, {}
    stems = sensors.stems([recording_name(file) for file in entry.signals], entry.name)
    if unknown := sorted(settings.sensors.keys() - set(map(column_key, stems))):
        raise InputError(f"{INDEX} names the sensor {unknown[0]}, but {entry} has {listing(stems)}")
    for stem, file in zip(stems, entry.signals, strict=True):
        key, own = column_key(stem), list[str]()
        if key in map(column_key, settings.ignore):
            continue
        lists = {
            field: tuple(column_key(name).removeprefix(key) for name in getattr(settings, field))
            for field in ("keep", "ignore")
        }
        stated = dataclasses.replace(
            settings, **{"rate_hz": None, **lists, **settings.sensors.get(key, {})}
        )
        try:
            sensor = formats.read_signal(file, stated, True, own)
        except InputError as error:
            raise InputError(
                f"{error} (if this is no sensor, list {stem} under ignore in {INDEX})"
            ) from None
        read[stem] = dataclasses.replace(sensor, rate_hz=sensor.rate_hz or settings.rate_hz)
        told += [f"{stem}: {line}" for line in own]
    if not read:
        raise InputError(f"{INDEX} leaves out every sensor of {entry}")
    return sensors.align(read, settings, entry.name, spill)


def _read_marked(file: File, entry: Entry, column: Choice) -> Marked:
    subject = Choice(entry.settings.labels_subject or entry.subject or None, "labels_subject")
    return formats.read_marked(file, entry.name, column, subject)


def _add_revised(recording: Recording, entry: Entry, file: File, told: list[str]) -> Recording:
    """The annotation page writes it where the labels are another tool's, and it replaces those."""
    if original := entry.beside("labels") or entry.beside("windows"):
        recording = recording.noted(f"its labels are those of {file.name}, not of {original.name}")
    marked = _read_marked(file, entry, Choice(None, "class_column"))
    result = annotations.add_labels(recording, marked, Settings(), told)
    return lara_labels.in_lara_order(result) if recording.modality else result


def _add_labels(recording: Recording, entry: Entry, file: File, told: list[str]) -> Recording:
    if recording.modality and formats.suffix(file) == ".csv" and not entry.settings.class_column:
        header = read_header(file, keys=("class", *lara_labels.ONE_HOT_KEYS))
        if lara_labels.is_lara_labels(header):
            return lara_labels.add_labels(recording, file, header)
    marked = _read_marked(file, entry, Choice(entry.settings.class_column, "class_column"))
    result = annotations.add_labels(recording, marked, entry.settings, told)
    if not recording.modality:
        return result
    return lara_labels.reconciled(recording, lara_labels.in_lara_order(result), file)
