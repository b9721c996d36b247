"""A picture of a recording's signals under its labels, in which a misalignment shows."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lara_jax import metrics
from lara_jax.store import files
from tfds_lara.channels import devices
from tfds_lara.formats.intervals import frame_times
from tfds_lara.recording import Recording

_MOST_DEVICES, _COLUMNS = 8, 1500


def draw(recording: Recording, folder: Path) -> None:
    """Writes `NAME.png`: a row for each device, with each channel's range in each pixel."""
    length, groups = len(recording.frames), devices(recording.channels)[:_MOST_DEVICES]
    times = frame_times(recording) if recording.rate_hz else np.arange(length)
    times, firsts = times - times[0], np.unique(np.linspace(0, length - 1, _COLUMNS).astype(int))
    low, high = (extreme.reduceat(recording.frames[:], firsts) for extreme in (np.fmin, np.fmax))
    lanes = [
        ("class", recording.classes, recording.class_names),
        ("step", recording.steps, recording.step_names),
    ]
    lanes = [lane for lane in lanes if lane[1] is not None]
    figure = Figure((16, 1.3 * len(groups) + 3), layout="constrained")
    heights = [1] * len(lanes) + [4] * len(groups)
    rows = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]

    legend = []
    for axes, (title, indices, names) in zip(rows, lanes, strict=False):
        colours = [*colormaps["tab20"].colors, *colormaps["tab20b"].colors]  # type: ignore[attr-defined]
        starts, ends, values = metrics.runs(np.asarray(indices))
        for index, name in enumerate(names):
            own, colour = values == index, colours[index % len(colours)]
            spans = np.stack(
                [times[starts[own]], times[ends[own] - 1] - times[starts[own]]], axis=1
            )
            axes.broken_barh(spans, (0, 1), color=colour)
            for below in rows[len(lanes) :] if title == "class" else ():
                below.broken_barh(
                    spans,
                    (0, 1),
                    color=colour,
                    alpha=0.2,
                    lw=0,
                    transform=below.get_xaxis_transform(),
                )
            legend += [Patch(color=colour, label=_plain(name))] * bool(
                own.any() and title == "class"
            )
        axes.set(yticks=[], ylabel=title)
    for axes, group in zip(rows[len(lanes) :], groups, strict=True):
        for offset, column in enumerate(group[:12]):
            least, span = (
                np.fmin.reduce(low[:, column]),
                np.fmax.reduce(high[:, column]) - np.fmin.reduce(low[:, column]),
            )
            edges = (
                1.4 * (extreme[:, column] - least) / (span or 1) - offset for extreme in (low, high)
            )
            axes.fill_between(times[firsts], *edges, color="#1c2430", lw=0.4)
        axes.set_yticks(
            0.7 - np.arange(len(group[:12])),
            [_plain(recording.channels[c]) for c in group[:12]],
            size=6,
        )
    rows[0].set_title(_plain(recording.name))
    rows[-1].set(
        xlabel="seconds from the start" if recording.rate_hz else "frames", xlim=(0, times[-1] or 1)
    )
    figure.legend(
        handles=legend[:40], loc="outside lower center", ncols=7, frameon=False, fontsize=8
    )
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    files.write_bytes(folder / f"{recording.name}.png", image.getvalue())


def _plain(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as a formula."""
    return text.replace("$", r"\$")
