"""What is particular to the text exports of some devices. Each gives a layout, or None if the
file is not of its kind. Most exports need nothing here.
"""

import contextlib
import dataclasses
import datetime
import re

import numpy as np

from tfds_lara import lara
from tfds_lara.clock import Clock
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.layout import Layout, stated_rate, with_names_above
from tfds_lara.header import Header
from tfds_lara.names import column_key
from tfds_lara.recording import match_columns, numbered_channels
from tfds_lara.settings import parse_zone
from tfds_lara.tables import read_header, read_lines

_MARKER_SECTIONS = re.compile(rb'"?(Segments|Trajectories)"?[,;\t ]*\r?\n')


def _fact(header: Header, pattern: str) -> str:
    """What follows the pattern in a row of the preamble."""
    rows = (" ".join(filter(None, row)) for row in header.preamble)
    return next(
        (found[1].strip() for row in rows if (found := re.search(f"{pattern}(.*)", row))), ""
    )


def _seconds(text: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(text.split(":")[::-1]))


def actigraph(header: Header, file: File | None) -> Layout | None:
    if not (spelling := _fact(header, "Created By ActiGraph.*date format")):
        return None
    order = [letter for letter in dict.fromkeys(spelling.split()[0]) if letter in "dMy"]
    layout = Layout(dataclasses.replace(header, day_first=order[0] == "d"), "ActiGraph")
    with contextlib.suppress(ValueError, KeyError):
        epoch = _seconds(_fact(header, r"Epoch Period \(hh:mm:ss\)") or "0")
        layout = dataclasses.replace(layout, rate_hz=1 / epoch if epoch else None)
        date = dict(
            zip(order, map(int, re.findall(r"\d+", _fact(header, "Start Date"))), strict=True)
        )
        day = datetime.datetime(date["y"], date["M"], date["d"], tzinfo=datetime.UTC).timestamp()
        start = np.array([day + _seconds(_fact(header, "Start Time"))])
        layout = dataclasses.replace(layout, start=Clock(start, "dates without a time zone"))
    return layout


def geneactiv(header: Header, file: File | None) -> Layout | None:
    if "GENEActiv" not in _fact(header, "Device Type"):
        return None
    more = max(len(header.sample[0]) - 7, 0)
    names = ("time", "x", "y", "z", "lux", "button", "temperature", *numbered_channels(more))
    zone = re.search(r"[-+]\d\d?(:\d\d)?", _fact(header, "Time Zone"))
    header = dataclasses.replace(header, names=names[: len(header.sample[0])])
    return Layout(
        header, "GENEActiv", others=names[4:], utc_offset=parse_zone(zone[0]) if zone else None
    )


def xsens(header: Header, file: File | None) -> Layout | None:
    if header.find("sampletimefine") is None:
        return None
    # The MT Manager, whose preamble rows start with slashes, counts at 10 kHz.
    return Layout(header, "Xsens", time_unit=1e-4 if _fact(header, "^//") else 1e-6)


def motive(header: Header, file: File | None) -> Layout | None:
    if not (rate := _fact(header, "^Format Version.*Export Frame Rate")):
        return None
    rows = [row for row in header.preamble if any(row)][1:]
    titled = {row[1]: row for row in rows if len(row) > 1}
    named = with_names_above(header, [rows[-1], titled.get("Name", ())])
    # A marker can be listed twice, as solved and as seen.
    if len(set(filter(None, named.names))) < len(list(filter(None, named.names))):
        named = with_names_above(named, [titled.get("Type", ())])
    blanks = (name or f"status {column}" for column, name in enumerate(named.names))
    header = dataclasses.replace(named, names=tuple(blanks))
    return Layout(header, "OptiTrack Motive", rate_hz=stated_rate([("rate", rate)]))


def trc(header: Header, file: File | None) -> Layout | None:
    if not _fact(header, "^PathFileType"):
        return None
    rows = [row for row in (*header.preamble, header.names) if any(row)]
    if len(rows) < 4 or rows[3][0] != "Frame#":
        raise InputError(f"{header.file}: a TRC file has rows of keys, values, markers and axes")
    markers = [name.rpartition(":")[2] for name in rows[3][2:] if name]
    names = ("Frame", "Time", *(f"{marker}_{axis}" for marker in markers for axis in "XYZ"))
    rate_hz = stated_rate([("rate", dict(zip(rows[1], rows[2], strict=False)).get("DataRate", ""))])
    return Layout(dataclasses.replace(header, names=names), "TRC", rate_hz=rate_hz, time_unit=1.0)


def vicon(header: Header, file: File | None) -> Layout | None:
    if header.find("subframe") != 1 or len(above := list(filter(any, header.preamble))) < 3:
        return None
    if above[-3][0] not in ("Segments", "Trajectories") and file:
        with file.open() as stream:
            starts = (
                n for n, line in enumerate(read_lines(stream)) if _MARKER_SECTIONS.fullmatch(line)
            )
            if later := next(starts, 0):
                return vicon(read_header(file, skip=later), None)
    (section, *_), (rate, *_), owners = above[-3:]
    header = dataclasses.replace(with_names_above(header, [owners]), sections=True)
    return Layout(header, f"Vicon {section}", rate_hz=stated_rate([("rate", rate)]))


def deeplabcut(header: Header, file: File | None) -> Layout | None:
    if header.names[:1] != ("coords",):
        return None
    above = [row for row in header.preamble if row[:1] in (("bodyparts",), ("individuals",))]
    header = dataclasses.replace(header, names=("frame", *header.names[1:]))
    return Layout(with_names_above(header, above[::-1]), "DeepLabCut")


def as_lara(layout: Layout) -> Layout | None:
    """LARa's channels in their order, and less the lower back where a file still has it."""
    header, found = layout.header, set(map(column_key, layout.header.names))
    reference = set(map(column_key, lara.REFERENCE_CHANNELS))
    others = {column_key(header.names[column]) for column in layout.columns if column} - reference
    for name, modality in lara.MODALITIES.items():
        if others <= set(map(column_key, modality.channels)) <= found:
            wanted = (modality.channels, lara.REFERENCE_CHANNELS if reference <= found else ())
            columns, origin = (
                tuple(match_columns(header.names, w, header.file, "channel")) for w in wanted
            )
            return dataclasses.replace(
                layout,
                format=layout.format if layout.format != "a table" else f"LARa's {name}",
                channels=modality.channels,
                columns=columns,
                doubtful=(),
                reference=origin,
                modality=name,
                rate_hz=layout.rate_hz or modality.rate_hz,
            )
    return None


DEVICES = (actigraph, geneactiv, xsens, motive, trc, vicon, deeplabcut)
