"""The recordings of the folder that is annotated, which need not have a `recordings.csv`."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from lara_jax.app.inputs import find_inputs
from lara_jax.app.pages.tables import to_csv
from lara_jax.store import files
from tfds_lara import catalog, lara
from tfds_lara.catalog import INDEX, OWN_RECORDINGS, Catalog, Entry
from tfds_lara.errors import InputError
from tfds_lara.files import folder, folders


def list_recordings(data: Path, modality: str) -> Catalog:
    """Without an index or LARa's names: the files in it, and its folders of sensors."""
    if not data.is_dir():
        advice = "; unpack it, so that labels can be saved" * (data.suffix.lower() == ".zip")
        raise InputError(f"{data} is not a folder{advice}")
    if is_listed(data):
        return catalog.scan(data, modality)
    entries = list(find_inputs([data], ()).entries.values())
    sensors = [catalog.entry_for(place) for place in {e.path.parent for e in entries} - {data}]
    sensors = [one for one in sensors if one.path.parent == data]
    taken = {file for one in sensors for file in one.files()}
    entries = [e for e in entries if e.path.parent == data and e.signals[0] not in taken] + sensors
    if not entries:
        raise InputError(f"{data} has no {INDEX} and no files of recordings")
    return Catalog(OWN_RECORDINGS, tuple(sorted(entries, key=lambda entry: entry.name)))


def write_index(data: Path, entries: Iterable[Entry]) -> None:
    files.write_bytes(
        data / INDEX, to_csv(["recording", "rate_hz"], [[e.name, ""] for e in entries])
    )


def as_now(entry: Entry) -> Entry:
    """With the files that lie beside it now."""
    return dataclasses.replace(entry, directory=folder(entry.path.parent))


def is_listed(data: Path) -> bool:
    names = (name for directory in folders(data).values() for name in directory)
    return any(name == INDEX or lara.FILE_NAME.match(name) for name in names)
