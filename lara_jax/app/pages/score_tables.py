"""An evaluation's scores as tables."""

from collections.abc import Mapping
from typing import Any

from lara_jax.app.pages.tables import Table
from lara_jax.evaluation import published
from lara_jax.evaluation.scores import Scores

HEADINGS = {
    "accuracy": "accuracy",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "frame_accuracy": "frame acc.",
    "frame_weighted_f1": "frame wF1",
    "f1_at_10": "F1@10",
    "f1_at_25": "F1@25",
    "f1_at_50": "F1@50",
    "edit": "edit",
    "calibration_error": "ECE",
    "misplaced_time": "misplaced",
}


def decoder_table(scores: Scores) -> Table:
    headings, keys = [*HEADINGS.values(), "validation"], [*HEADINGS, "validation_accuracy"]
    rows = [[name, *(getattr(own, key) for key in keys)] for name, own in scores.decoders.items()]
    caption = (
        "The first three scores are over windows, the next two over frames, the next four over "
        "segments. ECE is how far the confidence is from the accuracy, and misplaced is the share "
        "of all time that a study gives to the wrong activity. The default, in bold, did "
        "best on the validation split, for frames and segments together."
    )
    if scores.data == "mocap" and not scores.simulated:
        headings += ["2020 accuracy", "2020 wF1", "2021 accuracy", "2021 wF1"]
        for row in rows:
            for paper in (published.OVERALL_2020, published.OVERALL_2021):
                row.extend(paper.get(row[0].replace("-paper", ""), (None, None)))
        caption += " The last columns are the papers'; that of 2021 scored one scenario only."
    title = f"Decoders on the {scores.split} split" + " (simulated data)" * scores.simulated
    columns = {"decoder": ""} | dict.fromkeys(headings, ".3f")
    return Table("decoders", title, columns, rows, caption, marked=scores.default_decoder)


def detail_tables(scores: Scores) -> list[Table]:
    """The default decoder's scores by class and person, and the network's by attribute."""

    def table(file: str, title: str, what: str, rows: Mapping[str, Any]) -> Table:
        keys = vars(next(iter(rows.values())))
        columns = {what: ""} | {
            key.replace("_", " ").replace("f1", "F1"): "d" if key == "support" else ".3f"
            for key in keys
        }
        return Table(file, title, columns, [[k, *vars(row).values()] for k, row in rows.items()])

    parts = (
        ("classes", f"Classes ({scores.default_decoder})", "class", scores.default.classes),
        ("people", f"People ({scores.default_decoder})", "person", scores.default.people),
        ("attributes", "Attributes (the network)", "attribute", scores.attributes),
    )
    return [table(*part) for part in parts if part[-1]]


def study_table(scores: Scores) -> Table:
    study = scores.study
    caption = (
        f"Over all frames, {study.misplaced_time:.1%} of the time is misplaced, and "
        f"{study.unknown_time:.1%} of the work is unknown. The work has {study.segments} segments, "
        f"and {study.true_segments} in truth."
    )
    if found := study.cycles:
        truth = f"{found.true_count} of {found.true_mean:.1f} s" if found.true_mean else "none"
        caption += (
            f" {found.count} cycles begin with {found.marker} and take {found.mean:.1f} s on "
            f"average; the labels have {truth}."
        )
    columns = {"activity": "", "true minutes": ".2f", "minutes": ".2f"}
    rows = [[name, *vars(row).values()] for name, row in study.activities.items()]
    title = f"The time study ({scores.default_decoder})"
    return Table("study", title, columns | {"true count": "d", "count": "d"}, rows, caption)


def confusion_table(scores: Scores, decoder: str) -> Table:
    names, matrix = scores.class_names, scores.decoders[decoder].confusion
    return Table(
        f"confusion_{decoder.replace('+', '_')}",
        f"Confusion matrix ({decoder})",
        [("truth", ""), *((name, "d") for name in names)],
        [[name, *row] for name, row in zip(names, matrix, strict=True)],
        "Windows; rows are the truth, columns the prediction.",
    )


def experiment_tables(scores: Scores) -> list[Table]:
    tables = []
    if by_step := scores.classes_by_step:
        caption = (
            f"Mutual information of class and step: {by_step.mutual_information:.2f} bits, of the "
            f"classes' entropy of {by_step.class_entropy:.2f} bits."
        )
        columns = [("step", ""), *((name, ".3f") for name in scores.class_names)]
        rows = [[step, *shares] for step, shares in by_step.shares.items()]
        tables.append(Table("classes_by_step", "Classes by step", columns, rows, caption))
    if noise := scores.step_noise:
        columns = [("decoder", ""), ("score", ""), *((f"p={p:g}", ".3f") for p in noise.levels)]
        rows = [
            [name, f"{HEADINGS[score]}, {statistic}", *values]
            for name, curves in noise.decoders.items()
            for score, curve in curves.items()
            for statistic, values in vars(curve).items()
        ]
        caption = f"Each window's step is wrong with probability p; {noise.repeats} repeats."
        tables.append(Table("step_noise", "Wrong steps", columns, rows, caption))
    return tables


def format_scores(scores: Scores) -> str:
    parts = [decoder_table(scores).text(), f"default decoder: {scores.default_decoder}"]
    tables = [study_table(scores), *experiment_tables(scores)]
    parts += [f"{table.text()}\n{table.caption}" for table in tables]
    return "\n\n".join([*parts, "\n".join(scores.notes)])
