"""A recognizer as one ONNX file, for devices that have no JAX."""

import json
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lara_jax import kernels
from lara_jax.decoders.codebook import Codebook
from lara_jax.decoders.emissions import GDAP, NEVER, NetworkView, normalised
from lara_jax.decoders.segmental import Segmental
from lara_jax.decoders.table import DESIGNS
from lara_jax.networks.base import Logits
from lara_jax.recognizer import Recognizer
from lara_jax.spec import ModelSpec
from tfds_lara.errors import InputError

_log = logging.getLogger(__name__)


def export(recognizer: Recognizer) -> bytes:
    """From unscaled `frames` to `logits`, and to the `scores` that the metadata's model decodes."""
    try:
        import onnx

        from lara_jax.to_onnx import to_onnx
    except ImportError:
        raise InputError("this needs onnx: install lara-jax with its export extra") from None
    spec, network = recognizer.model.spec, recognizer.model.network
    if spec.network == "own":
        raise InputError("a network of your own is stored for a few lengths, and ONNX needs any")
    decoder = recognizer.decoders[name := _exportable_decoder(recognizer)]
    segments = Segmental.of(decoder)

    def outputs(frames: jax.Array) -> dict[str, jax.Array]:
        logits = {head: own[0] for head, own in network(spec.scaled(frames)[None]).items()}
        view = _class_log_probs(logits, spec.codebook, "classes" in logits and not _lacks(spec))
        own = (
            _class_log_probs(logits, spec.codebook, False)
            if DESIGNS[name].emission is GDAP
            else view
        )
        joined = jnp.concatenate([logits[head] for head, _ in network.heads.sizes], axis=1)
        return {"logits": joined, "scores": segments.scores(own, view)}

    model = to_onnx(outputs, spec.window, len(spec.channels))
    fields = ("channels", "rate_hz", "window", "stride", "class_names", "attribute_names", "heads")
    about: dict[str, Any] = {field: getattr(spec, field) for field in fields} | {
        "context": network.encoder.context,
        "decoder": name,
        "states": [spec.class_names[label] for label in segments.classes],
        "log_transitions": segments.log_transitions.tolist(),
        "log_durations": segments.log_durations.tolist(),
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model.SerializeToString()


def _exportable_decoder(recognizer: Recognizer) -> str:
    """The default without steps or, if that has a classifier of its own, the best that has none."""
    decoders, spec = recognizer.decoders, recognizer.model.spec
    kinds = (GDAP,) if _lacks(spec) else (GDAP, NetworkView)
    names = [n for n in decoders.names if DESIGNS[n].emission in kinds and not DESIGNS[n].twin]
    if (default := decoders.defaults[0]) in names:
        return default
    best = max(names, key=lambda name: decoders.validation_accuracy.get(name, 0))
    _log.warning("the default decoder, %s, cannot be exported: the file has %s", default, best)
    return best


def _lacks(spec: ModelSpec) -> bool:
    """Whether its class head lacks a class that its attributes know."""
    return len(spec.heads) > 1 and not spec.codebook.trained.all()


def _class_log_probs(logits: Logits, codebook: Codebook, by_class_head: bool) -> jax.Array:
    """GDAP is its plain sum here, as its kernel's loops need fixed lengths."""
    classes = len(codebook.trained)
    if by_class_head:
        return normalised(logits["classes"][:, :classes])
    terms = kernels.dap_log_scores(logits["attributes"], codebook.vectors) + codebook.log_shares
    terms = jnp.where(codebook.classes[:, None] == np.arange(classes), terms[..., None], NEVER)
    peaks = terms.max(axis=1)
    sums = jnp.log(jnp.exp(terms - peaks[:, None]).sum(axis=1)) + peaks
    return normalised(sums + codebook.head_starts)
