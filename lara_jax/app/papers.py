"""Runs both papers' experiments on LARa's motion capture, and sets each table beside theirs."""

import copy
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

import tfds_lara
from lara_jax import config as configs
from lara_jax.app.evaluate import evaluate
from lara_jax.app.pages.score_tables import experiment_tables
from lara_jax.app.pages.tables import Table, to_csv
from lara_jax.evaluation import published
from lara_jax.evaluation.scores import Scores
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training.loop import train
from tfds_lara import lara
from tfds_lara.errors import InputError

_NETWORKS = {"softmax": "softmax", "nn": "attributes"}


def reproduce(config: ConfigDict, data: Path, workdir: str) -> str:
    """Trains both networks, or resumes that, and returns the text that it writes as tables.txt."""
    dataset, root = tfds_lara.prepare(data), Workdir(workdir).path
    if dataset.kind != "mocap":
        raise InputError(f"{data} holds {dataset.kind}, and the papers used LARa's motion capture")
    scores = {}
    for decoder, name in _NETWORKS.items():
        own = copy.deepcopy(config)
        own.head = "classes" if decoder == "softmax" else "attributes"
        train(own, root / name, dataset)
        scores[decoder] = evaluate(root / name, dataset, paper=decoder == "nn")
    tables, notes = list(_tables_2020(scores)), []

    # The 2021 paper scored only the recordings that have process steps.
    stepped = [s for s in dataset.summaries if s.split == "train" or any(s.step_frames.values())]
    if {s.split for s in stepped} >= {"validation", "test"}:
        part = dataclasses.replace(dataset, summaries=tuple(stepped))
        options = {"paper": True, "classes_by_step": True, "step_noise": True}
        tables += _tables_2021(evaluate(root / "attributes", part, **options))  # type: ignore[arg-type]
    else:
        tables += _tables_2021(scores["nn"])
        notes.append("The data has no process steps, so the rows that need them are empty.")
    theirs, ours = (configs.flatten(one.to_dict()) for one in (configs.load("paper"), config))
    if changed := [f"{field}={value}" for field, value in ours.items() if value != theirs[field]]:
        notes.append(f"These are not the papers' settings: {', '.join(changed)}.")
    if dataset.simulated:
        notes.append("The data is simulated: our figures say nothing about LARa.")
        tables = [dataclasses.replace(t, title=f"{t.title} (simulated data)") for t in tables]
    text = "\n\n".join([*(f"{table.text()}\n{table.caption}".strip() for table in tables), *notes])
    files.write_bytes(root / "tables.txt", f"{text}\n".encode())
    for table in tables:
        files.write_bytes(root / f"{table.name}_table.csv", to_csv(table.headings, table.rows))
    return text


def _beside(*headings: str, form: str = ".2f") -> dict[str, str]:
    return {f"{heading}{whose}": form for heading in headings for whose in ("", ", paper")}


def _tables_2020(scores: dict[str, Scores]) -> Iterator[Table]:
    rows = [
        [_NETWORKS[name], label, 100 * own.recall, recall, 100 * own.precision, precision]
        for name in scores
        for (label, own), recall, precision in zip(
            scores[name].decoders[name].classes.items(), *published.CLASSES_2020[name], strict=True
        )
    ]
    yield Table(
        "2020_9",
        "2020, Table 9: classes (%)",
        {"output": "", "class": ""} | _beside("recall", "precision"),
        rows,
    )
    rows = []
    for name, (accuracy, f1) in published.OVERALL_2020.items():
        own = scores[name].decoders[name]
        rows.append(
            [_NETWORKS[name], *(100 * x for x in (own.accuracy, accuracy, own.weighted_f1, f1))]
        )
    yield Table(
        "2020_10",
        "2020, Table 10: overall (%)",
        {"output": ""} | _beside("accuracy", "weighted F1"),
        rows,
    )
    for number, name in enumerate(scores, start=11):
        matrices = scores[name].decoders[name].confusion, published.CONFUSION_2020[name]
        rows = [
            [label, whose, *row]
            for label, *pair in zip(lara.CLASSES, *matrices, strict=True)
            for whose, row in zip(("ours", "paper"), pair, strict=True)
        ]
        columns = {"truth": "", "": ""} | dict.fromkeys(lara.CLASSES, ".0f")
        yield Table(
            f"2020_{number}",
            f"2020, Table {number}: confusion with {_NETWORKS[name]}",
            columns,
            rows,
        )
    rows = [
        [
            name,
            100 * own.accuracy,
            accuracy,
            100 * own.precision,
            precision,
            100 * own.recall,
            recall,
        ]
        for (name, own), accuracy, precision, recall in zip(
            scores["nn"].attributes.items(), *published.ATTRIBUTES_2020, strict=True
        )
    ]
    columns = {"attribute": ""} | _beside("accuracy", "precision", "recall", form=".1f")
    yield Table("2020_13", "2020, Table 13: attributes (%)", columns, rows)


def _tables_2021(scores: Scores) -> Iterator[Table]:
    rows = []
    for name, (accuracy, f1) in published.OVERALL_2021.items():
        base, plus, steps = name.partition("+")
        own = scores.decoders.get(name if base in ("gdap", "nn") else f"{base}-paper{plus}{steps}")
        rows.append([name, own and own.accuracy, accuracy, own and own.weighted_f1, f1])
    yield Table(
        "2021_2",
        "2021, Table 2: decoders",
        {"decoder": ""} | _beside("accuracy", "weighted F1", form=".3f"),
        rows,
    )
    if scores.step_noise:
        by_step, noise = experiment_tables(scores)
        theirs = "The paper has {2} of {0} bits.".format(*published.INFORMATION_2021)
        yield dataclasses.replace(
            by_step, title="2021, Table 1: classes by step", caption=f"{by_step.caption} {theirs}"
        )
        rows = [list(row) for row in noise.rows if "-paper" in row[0] and "F1" in row[1]]
        theirs = "In the paper, the forest keeps its gain up to p=0.5, and QDA up to p=0.2."
        yield dataclasses.replace(
            noise,
            title="2021, Figure 5: wrong steps",
            rows=rows,
            caption=f"{noise.caption} {theirs}",
        )
