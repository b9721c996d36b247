"""Gives a trained model a class that it knows by its attributes alone."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lara_jax.decoders.emissions import GDAP
from lara_jax.decoders.fitted import Decoders
from lara_jax.decoders.widening import with_new_class
from lara_jax.memory import Piece
from lara_jax.model import Model
from lara_jax.spec import ModelSpec
from lara_jax.windows import centres
from tfds_lara.errors import InputError
from tfds_lara.names import listing, positions, translate
from tfds_lara.recording import match_columns

# The class head's logit for it, which no window has trained.
_RULED_OUT = -20.0
_TAKEN, _MOST_HEAD_START = 0.025, 12.0


def with_class(
    model: Model, decoders: Decoders, memory: Sequence[Piece], name: str, attributes: Sequence[str]
) -> tuple[Model, Decoders]:
    """With one more row in the codebook. A new class comes last, or before `other`."""
    spec = model.spec
    vector, [label] = _vector(spec, name, attributes), positions([name], spec.class_names).tolist()
    if [label, *vector] in map(list, spec.codes):
        return model, decoders
    if label >= 0:
        spec = dataclasses.replace(spec, codes=[*spec.codes, [label, *vector]])
        classifiers = {
            key: dataclasses.replace(one, codebook=spec.codebook)
            for key, one in decoders.classifiers.items()
        }
        decoders = dataclasses.replace(decoders, codebook=spec.codebook, classifiers=classifiers)
        return Model.from_arrays(spec, model.arrays()), decoders

    if twins := [spec.class_names[old] for old, *flags in spec.codes if flags == vector]:
        raise InputError(
            f"'{name}' has the attributes of '{twins[0]}': only labels tell them apart"
        )
    at, arrays = len(spec.class_names) - spec.other, model.arrays()
    for key in arrays if "classes" in spec.heads else ():
        if "heads/" in key:
            fill = _RULED_OUT if key.endswith("bias") else 0
            arrays[key] = np.insert(arrays[key], spec.heads["attributes"] + at, fill, axis=-1)
    spec = dataclasses.replace(
        spec,
        class_names=[*spec.class_names[:at], name.strip(), *spec.class_names[at:]],
        codes=[*([old + (old >= at), *flags] for old, *flags in spec.codes), [at, *vector]],
        heads={head: size + (head == "classes") for head, size in spec.heads.items()},
        untrained=[*spec.untrained, name.strip()],
    )
    head_start = _head_start(Model.from_arrays(spec, arrays), memory, at)
    spec = dataclasses.replace(spec, head_starts={**spec.head_starts, name.strip(): head_start})
    return Model.from_arrays(spec, arrays), with_new_class(decoders, spec.codebook, at)


def _head_start(model: Model, memory: Sequence[Piece], label: int) -> float:
    """A network sees the vectors that it knows everywhere, so a new one would hardly ever win.

    It gets as much as leaves nearly all of the remembered work to the known classes.
    """
    spec, view, behind = model.spec, GDAP(model.spec.codebook), [np.empty(0)]
    for one in (piece.recording for piece in memory):
        if len(middles := centres(spec, np.arange(len(one.frames))).astype(int)):
            classes = translate(np.asarray(one.classes)[middles], one.class_names, spec.class_names)
            log_probs = view.log_probs(model.logits([one.frames]), classes)
            known = log_probs[(classes >= 0) & (classes < label)]
            behind.append(np.delete(known, label, axis=1).max(axis=1) - known[:, label])
    if not len(leads := np.concatenate(behind)):
        return 0.0
    return float(np.quantile(leads, _TAKEN).clip(0, _MOST_HEAD_START))


def _vector(spec: ModelSpec, name: str, attributes: Sequence[str]) -> list[int]:
    if not (spec.attribute_names and "attributes" in spec.heads):
        raise InputError("this model has no attributes, so a new class needs labels: train --init")
    if isinstance(attributes, str) or not (name.strip() and attributes):
        known = listing(spec.attribute_names, 40)
        raise InputError(f"a class needs a name, and a list of some of the attributes {known}")
    held = match_columns(spec.attribute_names, attributes, "the model", "attribute")
    return [int(at in held) for at in range(len(spec.attribute_names))]
