"""Each folder of fixtures/cases holds an invented file in a real layout, and its right reading."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from lara_jax import metrics
from tests.support import refused
from tfds_lara import read_recording
from tfds_lara.grid import regrid

CASES = sorted((Path(__file__).parents[1] / "fixtures" / "cases").iterdir())


def semicolons(text):
    if "\t" in text or ";" in text or '"' in text or "," not in text:
        return text
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";"))


VARIANTS = {
    "as it is": lambda text: text,
    "crlf and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last line end": lambda text: text.rstrip("\n"),
    "empty rows at the end": lambda text: text + "\n\n",
    "semicolons": semicolons,
}


def spans(indices, names):
    return [[a, b, names[c]] for a, b, c in zip(*metrics.runs(indices), strict=True) if c >= 0]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_cases(case, variant, tmp_path):
    expected, folder = (
        json.loads((case / "expected.json").read_text()),
        shutil.copytree(case, tmp_path / "case"),
    )
    for path in folder.glob("rec*"):
        path.write_text(VARIANTS[variant](path.read_text()), newline="")
    if case.name == "labels_edited_times":
        with refused("row 2: its frames and its times disagree"):
            read_recording(folder / expected["file"])
        return
    recording = read_recording(folder / expected["file"])
    frames, clock, grid = (
        recording.frames,
        recording.clock,
        regrid(recording, recording.channels, None),
    )
    missing = np.flatnonzero(np.isnan(frames).any(axis=1)).tolist()
    found = {
        "rate_hz": recording.rate_hz and pytest.approx(recording.rate_hz, rel=1e-3),
        "frames": len(frames),
        "channels": list(recording.channels),
        "channels_like": list(recording.channels),
        "channel_count": len(recording.channels),
        "first_frame": pytest.approx(frames[0].tolist(), abs=1e-4),
        "nan_frames": missing,
        **dict.fromkeys(
            ["no_signal_frames", "outlier_frames"], missing and [missing[0], missing[-1] + 1]
        ),
        "gaps": grid.gaps,
        "dropouts": grid.bridged,
        "seconds": clock and pytest.approx(np.ptp(clock.seconds), abs=1e-3),
        "start": clock and clock.format(clock.seconds[0])[:19],
        "start_unix_s": clock and clock.seconds[0],
        "labels": recording.class_names and spans(recording.classes, recording.class_names),
        "steps": recording.step_names and spans(recording.steps, recording.step_names),
    }
    if case.name == "geneactiv":  # Its note allows x, y and z alone.
        expected |= {"channel_count": 3, "first_frame": expected["first_frame"][:3]}
    for key in expected.keys() - {"file", "note", "not_channels"}:
        assert found[key] == expected[key], key
    assert not recording.attribute_names
