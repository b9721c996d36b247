"""The page of an evaluation."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lara_jax import storage
from lara_jax.evaluation.outputs import RecordingFrames
from lara_jax.reports import page
from lara_jax.reports import results as tables_of
from lara_jax.reports.results import Results

_MOST_TIMELINES = 40


def write_evaluation_report(
    folder: Path,
    results: Results,
    recordings: Sequence[RecordingFrames],
    predicted: np.ndarray,
    history: Sequence[Mapping[str, float]],
) -> None:
    defaults = dict.fromkeys(
        [
            results["default_decoder"],
            results["default_decoder_without_steps"],
            next(iter(results["decoders"])),
        ]
    )
    confusions = [tables_of.confusion_table(results, name) for name in defaults]
    tables = [
        tables_of.decoder_table(results),
        *tables_of.detail_tables(results),
        *confusions,
        *tables_of.experiment_tables(results),
    ]
    plots = {"training": _svg(_training_curves(history))} if history else {}
    if "step_noise" in results:
        plots["step_noise"] = _svg(_step_noise(results))
    names = [*results["class_names"], None]
    files = page.page_files(
        "evaluation.html",
        tables,
        results=results,
        notes=results["notes"],
        confusions=confusions,
        plots={name: base64.b64encode(plot).decode() for name, plot in plots.items()},
        timeline=[
            row for r in recordings[:_MOST_TIMELINES] for row in _timeline(r, predicted, names)
        ],
        palettes=dict.fromkeys(("truth", "predicted"), page.colours(results["class_names"])),
    )
    files |= {f"{name}.svg": plot for name, plot in plots.items()}
    for name, data in files.items():
        storage.write_bytes(folder / name, data)
    for earlier in (*folder.glob("*_table.csv"), *folder.glob("step_noise.svg")):
        if earlier.name not in files and earlier.name.startswith(
            ("confusion_", "step_noise", "classes_by_step")
        ):
            earlier.unlink()


def _timeline(
    recording: RecordingFrames, predicted: np.ndarray, names: Sequence[str | None]
) -> list[Mapping[str, object]]:
    edges = np.append(0, np.cumsum(recording.lengths)) / (recording.rate_hz or 1)
    lanes = {"truth": recording.classes, "predicted": predicted[recording.windows]}
    tracks = [
        page.Track(label, edges[:-1], edges[1:], [names[c] for c in classes])
        for label, classes in lanes.items()
    ]
    return page.timeline(recording.name, tracks)


def _training_curves(history: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure((10, 2.8))
    for axes, (key, title) in zip(
        figure.subplots(1, 2),
        (("loss", "training loss"), ("accuracy", "validation accuracy")),
        strict=True,
    ):
        rows = [row for row in history if key in row]
        axes.plot(
            [row["step"] for row in rows],
            [row[key] for row in rows],
            marker="o" if len(rows) < 30 else "",
        )
        axes.set(xlabel="step", title=title)
    return figure


def _step_noise(results: Results) -> Figure:
    figure, noise = Figure((10, 4)), results["step_noise"]
    axes = figure.subplots()
    for name, scores in noise["decoders"].items():
        mean, spread = (np.array(scores["weighted_f1"][key]) for key in ("mean", "std"))
        [line] = axes.plot(noise["levels"], mean, label=name)
        axes.fill_between(
            noise["levels"],
            mean - spread,
            mean + spread,
            color=line.get_color(),
            alpha=0.2,
            linewidth=0,
        )
        axes.axhline(
            results["decoders"][name.removesuffix("+steps")]["weighted_f1"],
            color=line.get_color(),
            linestyle=":",
        )
    title = "dotted: without steps" + " (simulated data)" * results["simulated"]
    axes.set(xlabel="share of wrong steps", ylabel="weighted F1", title=title)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return image.getvalue()
