"""The page of an evaluation."""

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from lara_jax.app.pages import page, score_tables
from lara_jax.decoders.decoder import Path
from lara_jax.decoders.table import DESIGNS
from lara_jax.evaluation.outputs import Truth
from lara_jax.evaluation.scores import Scores, StepNoise
from lara_jax.store.workdir import History

_MOST_TIMELINES = 40


def evaluation_files(
    scores: Scores, recordings: Sequence[Truth], path: Path, history: History
) -> dict[str, bytes]:
    shown = [scores.default_decoder, scores.default_decoder_without_steps, *scores.decoders][:3]
    confusions = [score_tables.confusion_table(scores, name) for name in dict.fromkeys(shown)]
    tables = [score_tables.decoder_table(scores), *score_tables.detail_tables(scores), *confusions]
    tables.append(score_tables.study_table(scores))
    plots = {"training": _svg(_training_curves(history))} if history else {}
    if scores.step_noise:
        plots["step_noise"] = _svg(_step_noise(scores, scores.step_noise))
    names = [*scores.class_names, None]
    files = page.page_files(
        "evaluation.html",
        tables + score_tables.experiment_tables(scores),
        scores=scores,
        notes=scores.notes,
        confusions=confusions,
        plots={name: base64.b64encode(plot).decode() for name, plot in plots.items()},
        timeline=[row for r in recordings[:_MOST_TIMELINES] for row in _timeline(r, path, names)],
        palettes=dict.fromkeys(("truth", "predicted"), page.colours(scores.class_names)),
    )
    return files | {f"{name}.svg": plot for name, plot in plots.items()}


def _timeline(truth: Truth, path: Path, names: Sequence[str | None]) -> list[Mapping[str, object]]:
    classes, windows, lengths = truth.pieces(*path)
    edges = np.append(0, np.cumsum(lengths)) / (truth.rate_hz or 1)
    lanes = (("truth", classes), ("predicted", path.classes[windows]))
    tracks = [page.Track(k, edges[:-1], edges[1:], [names[c] for c in lane]) for k, lane in lanes]
    return page.timeline(truth.name, tracks)


def _training_curves(history: History) -> Figure:
    figure, titles = Figure((10, 2.8)), {"loss": "training loss", "accuracy": "validation accuracy"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        points = np.reshape([(row["step"], row[key]) for row in history if key in row], (-1, 2))
        axes.plot(*points.T, marker="o" if len(points) < 30 else "")
        axes.set(xlabel="step", title=title)
    return figure


def _step_noise(scores: Scores, noise: StepNoise) -> Figure:
    figure = Figure((10, 4))
    axes = figure.subplots()
    for name, curves in noise.decoders.items():
        mean, spread = np.array(curves["weighted_f1"].mean), np.array(curves["weighted_f1"].std)
        colour = axes.plot(noise.levels, mean, label=name)[0].get_color()
        axes.fill_between(noise.levels, mean - spread, mean + spread, color=colour, alpha=0.2, lw=0)
        axes.axhline(scores.decoders[str(DESIGNS[name].twin)].weighted_f1, color=colour, ls=":")
    title = "dotted: without steps" + " (simulated data)" * scores.simulated
    axes.set(xlabel="share of wrong steps", ylabel="weighted F1", title=title)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "lara-jax"}):  # Else its ids are random.
        figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return image.getvalue()
