"""The table of formats: which reader takes which file."""

import dataclasses
import re
from collections.abc import Callable

from tfds_lara import errors
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats import annotations, mocap, text, tools
from tfds_lara.formats.tools import Choice, Marked
from tfds_lara.names import column_key
from tfds_lara.recording import Recording
from tfds_lara.settings import Settings
from tfds_lara.tables import read_header, read_table

SIGNALS: dict[str, Callable[[File, Settings, bool, list[str]], Recording]] = {
    ".csv": text.read_text,
    ".tsv": text.read_text,
    ".txt": text.read_text,
    ".trc": text.read_text,
    ".bvh": mocap.read_bvh,
    ".c3d": mocap.read_c3d,
}
ANNOTATIONS = (".csv", ".tsv", ".txt", ".eaf", ".json")

_HEADINGS = [
    *"class step start startframe start(s) starttime startms begin begintime onset".split(),
    *"time timestamp unixtime datetime begintime-msec begintime-ss.msec".split(),
    *sorted(annotations.CLASS_WORDS),
]


def suffix(file: File) -> str:
    found = re.search(r"(\.\w+)(\.gz)?$", file.name.lower())
    return found[1] if found else ""


def read_signal(file: File, settings: Settings, spill: bool, told: list[str]) -> Recording:
    """With `spill`, the frames go to a temporary file. `told` gets how the file was understood."""
    if suffix(file) not in SIGNALS:
        raise InputError(f"{file} is of no kind that can be read ({', '.join(SIGNALS)})")
    file.check_size(errors.MAX_FILE_BYTES)
    recording = SIGNALS[suffix(file)](file, settings, spill, told)
    if recording.clock and settings.offset:
        clock = recording.clock
        jumps = tuple((time + settings.offset, shift) for time, shift in clock.jumps)
        clock = dataclasses.replace(clock, seconds=clock.seconds + settings.offset, jumps=jumps)
        return dataclasses.replace(recording, clock=clock)
    return recording


def read_marked(file: File, recording: str, column: Choice, subject: Choice) -> Marked:
    """Reads a file of labels, steps or events, whichever tool wrote it."""
    if suffix(file) == ".eaf":
        return tools.elan(file, column)
    if suffix(file) == ".json":
        if marked := tools.label_studio(file, None, recording, subject):
            return marked
        raise InputError(f"{file} has no labelled regions of Label Studio")
    if marked := tools.audacity(file):
        return marked
    try:
        header = read_header(file, (*_HEADINGS, *map(column_key, filter(None, [column.name]))))
    except InputError as error:
        advice = "; begin it with one such as start,end,class, or give ELAN's .eaf file"
        raise InputError(f"{error}{advice * ('no header' in str(error))}") from None
    header.check_distinct()
    table = read_table(file, header)
    if any(cell.startswith("[{") for row in header.sample for cell in row):
        marked = tools.label_studio(file, table, recording, subject)
    by_elan = any(name.startswith("Begin Time - ") for name in header.names)
    return marked or tools.boris(table, subject) or Marked(table, from_start=by_elan)
