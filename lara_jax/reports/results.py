"""The contents of metrics.json and summary.json as tables."""

from collections.abc import Mapping
from typing import Any

from lara_jax.reports.tables import Table

Results = Mapping[str, Any]

_HEADINGS = {
    "accuracy": "accuracy",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "frame_accuracy": "frame acc.",
    "frame_weighted_f1": "frame wF1",
    "f1_at_10": "F1@10",
    "f1_at_25": "F1@25",
    "f1_at_50": "F1@50",
    "edit": "edit",
}
# Accuracy and weighted F1 on LARa's motion capture, from the papers' Table 10 and Table 2.
_PUBLISHED_2020 = {"softmax": (0.6888, 0.6443), "nn": (0.7515, 0.7362)}
_PUBLISHED_2021 = {
    "gdap": (0.636, 0.628),
    "nn": (0.621, 0.614),
    "qda": (0.670, 0.650),
    "hmm": (0.685, 0.672),
    "rf": (0.688, 0.674),
    "qda+steps": (0.721, 0.711),
    "hmm+steps": (0.719, 0.708),
    "rf+steps": (0.710, 0.715),
}


def decoder_table(results: Results) -> Table:
    columns = ["decoder", *_HEADINGS.values(), "validation"]
    keys = [*_HEADINGS, "validation_accuracy"]
    rows = [[name, *(scores[key] for key in keys)] for name, scores in results["decoders"].items()]
    caption = (
        "The first three scores are over windows, the next two over frames, the next four over "
        "segments. The default, in bold, did best in cross-validation on the validation split."
    )
    if results["data"] == "mocap" and not results["simulated"]:
        columns += ["2020 accuracy", "2020 wF1", "2021 accuracy", "2021 wF1"]
        for row in rows:
            for published in (_PUBLISHED_2020, _PUBLISHED_2021):
                row.extend(published.get(row[0].replace("-paper", ""), (None, None)))
        caption += " The last columns are the papers'; that of 2021 scored one scenario only."
    title = f"Decoders on the {results['split']} split" + " (simulated data)" * results["simulated"]
    formats = ["", *[".3f"] * (len(columns) - 1)]
    return Table(
        "decoders", title, columns, formats, rows, caption, marked=results["default_decoder"]
    )


def detail_tables(results: Results) -> list[Table]:
    """The default decoder's scores by class and person, and the network's by attribute."""
    name = results["default_decoder"]
    default, scores = results["decoders"][name], ("precision", "recall", "f1", "support")
    frame_scores = ("frame_accuracy", "frame_weighted_f1", "frame_macro_f1")
    parts = (
        ("classes", f"Classes ({name})", "class", default["classes"], scores),
        ("people", f"People ({name})", "person", default["people"], frame_scores),
        (
            "attributes",
            "Attributes (the network)",
            "attribute",
            results["attributes"],
            ("accuracy", *scores),
        ),
    )
    return [
        Table(
            file,
            title,
            [what, *(key.replace("_", " ").replace("f1", "F1") for key in keys)],
            ["", *("d" if key == "support" else ".3f" for key in keys)],
            [[label, *(row[key] for key in keys)] for label, row in rows.items()],
        )
        for file, title, what, rows, keys in parts
        if rows
    ]


def confusion_table(results: Results, decoder: str) -> Table:
    names, matrix = results["class_names"], results["decoders"][decoder]["confusion"]
    rows = [[name, *row] for name, row in zip(names, matrix, strict=True)]
    file, caption = (
        f"confusion_{decoder.replace('+', '_')}",
        "Windows; rows are the truth, columns the prediction.",
    )
    return Table(
        file,
        f"Confusion matrix ({decoder})",
        ["truth", *names],
        ["", *"d" * len(names)],
        rows,
        caption,
    )


def experiment_tables(results: Results) -> list[Table]:
    tables = []
    if by_step := results.get("classes_by_step"):
        names = results["class_names"]
        caption = (
            "Mutual information of class and step: {mutual_information:.2f} bits, of the classes' "
            "entropy of {class_entropy:.2f} bits."
        ).format(**by_step)
        rows = [[step, *shares] for step, shares in by_step["shares"].items()]
        tables.append(
            Table(
                "classes_by_step",
                "Classes by step",
                ["step", *names],
                ["", *[".3f"] * len(names)],
                rows,
                caption,
            )
        )
    if noise := results.get("step_noise"):
        levels = [f"p={level:g}" for level in noise["levels"]]
        rows = [
            [name, f"{_HEADINGS[score]}, {statistic}", *values]
            for name, scores in noise["decoders"].items()
            for score, curves in scores.items()
            for statistic, values in curves.items()
        ]
        caption = f"Each window's step is wrong with probability p; {noise['repeats']} repeats."
        tables.append(
            Table(
                "step_noise",
                "Wrong steps",
                ["decoder", "score", *levels],
                ["", "", *[".3f"] * len(levels)],
                rows,
                caption,
            )
        )
    return tables


def format_evaluation(results: Results) -> str:
    parts = [decoder_table(results).text(), f"default decoder: {results['default_decoder']}"]
    parts += [f"{table.text()}\n{table.caption}" for table in experiment_tables(results)]
    return "\n\n".join([*parts, "\n".join(results["notes"])])


def format_summary(summary: Results) -> str:
    keys = [key for key in _HEADINGS if key in summary["decoders"]["default"]]
    rows = [
        [name, *("{mean:.3f} ± {std:.3f}".format(**scores[key]) for key in keys)]
        for name, scores in summary["decoders"].items()
    ]
    title = (
        f"Mean ± standard deviation, {summary['seeds']} seed(s), {summary['folds'] or 1} fold(s)"
    )
    title += " (simulated data)" * summary["simulated"]
    return Table(
        "summary",
        title,
        ["decoder", *map(_HEADINGS.__getitem__, keys)],
        [""] * (len(keys) + 1),
        rows,
    ).text()
