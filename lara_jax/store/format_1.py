"""Turns what format 1 stored into today's form, in memory."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np


def run_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Of `run.json`. Heads were counted, not named."""
    spec = dict(fields["spec"])
    sizes = {"attributes": spec.pop("attribute_outputs"), "classes": spec.pop("class_outputs")}
    spec["heads"] = {name: size for name, size in sizes.items() if size}
    spec["codes"], spec["clip"] = spec.pop("codebook"), 0.99 if spec["clip"] else None
    return fields | {"spec": spec, "downloaded": fields["source"] is None}


def weight_name(name: str) -> str:
    """Today's name of a weight. Today's names stay."""
    name = re.sub(r"^(convolutions|sliding)/", r"branches/0/\1/", name)
    return re.sub(
        r"^(?!encoder/|heads/|exported/|held_out/)",
        "encoder/",
        re.sub("^head/", "heads/dense/", name),
    )


def old_weight_name(name: str) -> str:
    return re.sub("^encoder/(branches/0/)?", "", name).replace("heads/dense/", "head/")


def decoder_fields(
    parts: dict[str, dict[str, Any]], notes: Mapping[str, Any]
) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Of `decoders.npz`. QDA's priors stood beside it, and the paper's took steps from outside."""
    fields = dict(notes)
    exponents = fields["exponents"] = dict(fields.pop("weights"))
    for name in parts.keys() & {"gaussians", "paper_gaussians"}:
        parts[name]["log_priors"] = parts[name]["log_prior"][None]
    if "qda-paper+steps" in exponents:
        plain, by_step = parts["paper_gaussians"], parts["paper_process"]["class_given_step"]
        log_priors = np.vstack([np.log(by_step), plain["log_priors"]], dtype=np.float32)
        parts["paper_step_gaussians"] = plain | {"log_priors": log_priors}
        exponents["qda-paper+steps"] = [*exponents["qda-paper+steps"][:3], 0.0]
    return parts, fields
