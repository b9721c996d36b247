"""Puts a recording together from its files."""

import dataclasses
import os
from pathlib import Path

from tfds_lara import annotations, lara_annotations
from tfds_lara.catalog import Entry, entry_for
from tfds_lara.errors import InputError
from tfds_lara.recording import Recording
from tfds_lara.signals import read_signal
from tfds_lara.tables import read_header


def read_recording(path: str | os.PathLike[str]) -> Recording:
    """Reads a file of sensor values, with the labels and steps that lie beside it.

    Raises:
      InputError: with the file, row and column of whatever cannot be read.
    """
    return read_entry(entry_for(Path(path)))


def read_entry(entry: Entry, labels: bool = True, spill: bool = False) -> Recording:
    """Reads an entry. With `spill`, its frames stay on disk."""
    # Errors about the labels then name the recording's file.
    recording = read_signal(entry.signal, entry.signal.name, entry.rate_hz, spill)
    for suffix in ("_windows.txt", "_states_windows.txt"):
        if recording.modality and (file := entry.beside(suffix)):
            recording = lara_annotations.add_windows(recording, file)
    if file := entry.beside("_steps.csv"):
        recording = annotations.add_steps(recording, file)
    elif file := entry.beside("_states.csv"):
        recording = lara_annotations.add_states(recording, file)
    if labels:
        recording = _add_labels(recording, entry)
    return dataclasses.replace(recording, name=entry.name, subject=entry.subject)


def read_labelled(entry: Entry) -> Recording:
    """Reads an entry of a data set, which must have labels."""
    recording = read_entry(entry)
    if recording.classes is None:
        raise InputError(f"{entry.signal} has no {entry.name}_labels.csv beside it")
    return recording


def _add_labels(recording: Recording, entry: Entry) -> Recording:
    if not (file := entry.beside("_labels.csv")):
        return recording
    header = read_header(file, keys=("class", *lara_annotations.ONE_HOT_KEYS))
    if not recording.modality:
        return annotations.add_labels(recording, file, header)
    if lara_annotations.is_lara_labels(header):
        return lara_annotations.add_labels(recording, file, header)
    labelled = lara_annotations.in_lara_order(annotations.add_labels(recording, file, header))
    # `predict` writes both forms, and the user may have corrected either.
    if recording.classes is not None and (recording.classes != labelled.classes).any():
        raise InputError(f"{file} and {entry.name}_windows.txt disagree: keep the corrected one")
    return labelled
