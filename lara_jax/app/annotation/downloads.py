"""A recording's labels in the forms of other tools."""

import datetime
import mimetypes
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from lara_jax.app.annotation.labels import Label, blanks
from lara_jax.app.annotation.sheet import Sheet
from tfds_lara import lara_rules
from tfds_lara.errors import InputError
from tfds_lara.formats.annotations import BY_MODEL
from tfds_lara.formats.intervals import frame_times
from tfds_lara.formats.lara_labels import MODEL_MARK, window_line
from tfds_lara.names import listing
from tfds_lara.recording import OTHER, Recording

_EAF = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    "FORMAT": "3.0",
    "VERSION": "3.0",
}


def lara_windows(sheet: Sheet) -> bytes:
    """The authors' tool wants every frame in a window, so blanks and `other` are its None."""
    if foreign := sorted({one.name for one in sheet.labels} - {*lara_rules.USUAL, OTHER}):
        raise InputError(f"the authors' tool has only LARa's classes, and not {listing(foreign)}")
    labels = [one for one in sheet.labels if one.name != OTHER]
    labels += [Label(*span, lara_rules.NONE) for span in list(blanks(labels, sheet.frames))]
    lines = (
        window_line(one.start, one.end, one.name, one.attributes or lara_rules.USUAL[one.name])
        + MODEL_MARK * (not one.checked)
        for one in sorted(labels, key=lambda label: label.start)
    )
    return "".join(f"{line}\n" for line in lines).encode()


def elan(sheet: Sheet, recording: Recording, video: Path | None, offset: float) -> bytes:
    """A person's labels are the tier `class`, and a model's the tier `model`."""
    times = frame_times(recording)
    times = np.append(times, times[-1] + 1 / (recording.rate_hz or 1)) - times[0]
    # Rounded down, each border still reads back as its own frame.
    milliseconds = np.floor(1000 * times + 1e-4).astype(int)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", _EAF, AUTHOR="", DATE=now)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video and offset >= 0:  # ELAN cannot let a video start late.
        kind, origin = mimetypes.guess_file_type(video)[0] or "video/*", str(round(1000 * offset))
        place = {"MEDIA_URL": video.as_uri(), "RELATIVE_MEDIA_URL": f"./{video.name}"}
        SubElement(header, "MEDIA_DESCRIPTOR", place, MIME_TYPE=kind, TIME_ORIGIN=origin)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(sheet.labels))
    order = SubElement(root, "TIME_ORDER")
    tiers = {
        checked: SubElement(root, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF="activity")
        for checked, name in ((True, "class"), (False, BY_MODEL))
    }
    for number, label in enumerate(sheet.labels, start=1):
        slots = {"TIME_SLOT_REF1": f"ts{2 * number - 1}", "TIME_SLOT_REF2": f"ts{2 * number}"}
        for slot, frame in zip(slots.values(), (label.start, label.end), strict=True):
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(milliseconds[frame]))
        outer = SubElement(tiers[label.checked], "ANNOTATION")
        inner = SubElement(outer, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{number}")
        SubElement(inner, "ANNOTATION_VALUE").text = label.name
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="activity", TIME_ALIGNABLE="true")
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)
