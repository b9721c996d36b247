"""What the labels, and any earlier model, say about every moment."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels
from lara_jax.answers.classifier import Classifier, Examples, distances
from lara_jax.answers.moments import Moments
from lara_jax.decoders.chains import Chain
from lara_jax.decoders.emissions import NEVER, LogProbs, NetworkView, normalised
from lara_jax.recognizer import Recognizer
from tfds_lara.names import positions
from tfds_lara.recording import OTHER
from tfds_lara.summary import Summary

_MOST_ANSWERS, _MOST_FROM_INTERVALS, _MOST_GUESSES = 3000, 1200, 500
_FIRM, _LOOSE = 0.01, 0.2
# A guess is dropped if it lies as near to a new class as this share of its answers do.
_AS_NEAR = 0.8
# Exponents on the advice. A model that learnt from answers would mostly confirm its own mistakes.
_TRUSTS, _MOST_TRUST_IN_A_PUPIL = np.array([1.0, 0.5, 0.25, 0.0]), 0.5
_LEAST_ADVISED = 0.02
_FOUND, _MOST_HEAD_START = 0.7, 1.5
_EVIDENCE, _UNSEEN_TRANSITION = 2.0, 0.3
# Moments further away than this hardly change a posterior.
_REACH = 8

Posteriors = Float[np.ndarray, "rows classes"]


@dataclasses.dataclass(frozen=True)
class Teacher:
    """Attributes:
    rows: the moments that are the classifier's examples.
    advice: what an earlier model that cannot have seen these answers adds to the log probabilities.
    firm: the moments whose labels stand. Those of a model, and intervals of `other`, may give way.
    new: the classes that only answers have.
    log_probs: of each moment by itself.
    """

    moments: Moments
    classifier: Classifier
    examples: Examples
    rows: Int[np.ndarray, " examples"]
    advice: LogProbs
    firm: Bool[np.ndarray, " moments"]
    new: Bool[np.ndarray, " classes"]
    log_probs: LogProbs

    @classmethod
    def fit(
        cls, moments: Moments, class_names: Sequence[str], earlier: Recognizer | None = None
    ) -> Self:
        """`earlier` is the model whose logits the moments have."""
        count, [other] = len(class_names), positions([OTHER], class_names)
        firm = moments.answered | (moments.checked & (moments.classes != other))
        advice = _advice(moments, class_names, earlier)
        labels = moments.classes
        if earlier and not earlier.memory:
            labels = np.where(labels < 0, advice.argmax(axis=1), labels)
        kinds = (moments.answered, firm & ~moments.answered, ~firm & (labels >= 0))
        limits = (_MOST_ANSWERS, _MOST_FROM_INTERVALS, _MOST_GUESSES)
        rows = np.concatenate([_thinned(labels, *one) for one in zip(kinds, limits, strict=True)])
        examples = Examples(
            moments.features[rows], labels[rows], np.where(firm[rows], _FIRM, _LOOSE)
        )
        classifier = Classifier.fit(examples, count)

        new = ~np.isin(range(count), labels[~moments.answered])
        if (doubtful := _like_a_new_class(classifier, examples, new) & ~firm[rows]).any():
            rows, examples = rows[~doubtful], examples.select(~doubtful)
            classifier = Classifier.fit(examples, count)
        asked = moments.answered[rows]
        trust = _trust(classifier.left_out[asked], advice[rows[asked]], labels[rows[asked]])
        if pupil := bool(earlier and earlier.decoders.estimate):
            trust = min(trust, _MOST_TRUST_IN_A_PUPIL)
        lead = _head_starts(classifier.left_out, examples.classes, new)
        log_probs = normalised(classifier.log_probs(moments.features) + trust * advice + lead)
        return cls(
            moments, classifier, examples, rows, trust * advice * (not pupil), firm, new, log_probs
        )

    def without(self, left_out: Int[np.ndarray, " some"], trees: int) -> Posteriors:
        """Those of these examples, had their labels not been given."""
        others = self.examples.select(np.delete(np.arange(len(self.rows)), left_out))
        classifier, own = Classifier.fit(others, len(self.new), trees), self.rows[left_out]
        around = (own[:, None] + np.arange(-_REACH, _REACH + 1)).clip(0, len(self.firm) - 1)
        rows, log_probs, firm = np.unique(around), np.zeros_like(self.log_probs), self.firm.copy()
        log_probs[rows] = classifier.log_probs(self.moments.features[rows]) + self.advice[rows]
        firm[own] = False
        return self._smoothed(log_probs, firm)[own]

    def posteriors(self) -> Posteriors:
        """By a hidden Markov model that passes through the firm labels."""
        return self._smoothed(self.log_probs, self.firm)

    def _smoothed(self, log_probs: LogProbs, firm: Bool[np.ndarray, " moments"]) -> Posteriors:
        moments, count = self.moments, len(self.new)
        likeliest = self.log_probs.argmax(axis=1)
        moves = np.full((count, count), _UNSEEN_TRANSITION)
        np.add.at(moves, (likeliest[:-1], likeliest[1:]), ~moments.starts[1:])
        moves /= moves.sum(axis=1, keepdims=True)
        pinned = np.where(moments.classes[:, None] == np.arange(count), 0, NEVER / 100)
        scores = np.where(firm[:, None], pinned, _EVIDENCE * log_probs)
        chain = Chain(np.arange(count), np.full(count, 1 / count), moves[None])
        lattice = chain.lattice(scores, moments.starts, None).padded()
        return np.exp(np.asarray(kernels.hmm_smoother(*lattice).log_probs)[: len(moments), :count])


def adviser(earlier: Recognizer | None, summaries: Sequence[Summary]) -> Recognizer | None:
    """None for a model that learnt all that it knows from answers that are here."""
    nothing_new = not any(summary.rehearsals for summary in summaries)
    return (
        None
        if earlier and earlier.decoders.estimate and earlier.memory and nothing_new
        else earlier
    )


def _advice(moments: Moments, class_names: Sequence[str], earlier: Recognizer | None) -> LogProbs:
    """Each class's log odds against the likeliest, by the model or else by a model's labels.

    A class that these do not know is as good as their best guess.
    """
    if earlier:
        spec = earlier.model.spec
        chances = np.exp(NetworkView(spec.codebook).log_probs(moments.logits, np.empty(0, int)))
        places = positions(class_names, spec.class_names)
        chances, known = chances[:, places], (places >= 0) & spec.codebook.trained[places]
    else:
        guessed = np.where(moments.checked, -1, moments.classes)
        chances = np.float32(guessed[:, None] == np.arange(len(class_names)))
        known = chances.any(axis=0)
    odds = np.log(np.where(known, chances, 0) + _LEAST_ADVISED, dtype=np.float32)
    return np.where(known, odds - odds.max(axis=1, keepdims=True), np.float32(-1e-3))


def _trust(left_out: LogProbs, advice: LogProbs, truth: Int[np.ndarray, " answers"]) -> float:
    """The exponent that explains the answers best. It takes some evidence to lower it."""
    fits = [normalised(left_out + t * advice)[np.arange(len(truth)), truth].sum() for t in _TRUSTS]
    return float(_TRUSTS[np.argmax(fits + 2 * _TRUSTS)])


def _head_starts(
    left_out: LogProbs, classes: Int[np.ndarray, " examples"], new: Bool[np.ndarray, " classes"]
) -> Float[np.ndarray, " classes"]:
    """Beside classes with many examples, a new one gets what it takes to find its own answers."""
    leads = np.zeros(len(new), np.float32)
    for label in np.unique(classes[new[classes]]) if not new.all() else ():
        own = left_out[classes == label]
        leads[label] = np.quantile(own[:, ~new].max(axis=1) - own[:, label], _FOUND)
    return leads.clip(0, _MOST_HEAD_START)


def _thinned(
    labels: Int[np.ndarray, " moments"], among: Bool[np.ndarray, " moments"], most: int
) -> Int[np.ndarray, " chosen"]:
    """Evenly spaced within each class. A class's number grows with the root of its share."""
    rows = np.flatnonzero(among)
    if len(rows) <= most:
        return rows
    classes, counts = np.unique(labels[rows], return_counts=True)
    wanted = np.minimum(np.ceil(most * counts**0.5 / np.sum(counts**0.5)).astype(int), counts)
    return np.concatenate(
        [
            rows[labels[rows] == label][(2 * np.arange(n) + 1) * count // (2 * n)]
            for label, count, n in zip(classes, counts, wanted, strict=True)
        ]
    )


def _like_a_new_class(
    classifier: Classifier, examples: Examples, new: Bool[np.ndarray, " classes"]
) -> Bool[np.ndarray, " examples"]:
    """Whoever did not know a class gave its time another name."""
    near = np.zeros(len(examples.classes), bool)
    for label in np.flatnonzero(new):
        if (own := examples.classes == label).sum() > 1:
            apart = distances(classifier.points, classifier.points[own])
            near |= apart.min(axis=1) < np.quantile(np.sort(apart[own])[:, 1], _AS_NEAR)
    return near
