"""Hidden Markov models over given log likelihoods, with a transition matrix for each step.

Each function takes one sequence; batch with `vmap`. They share their arguments:

- `log_transitions` is `[C, C]` (from, to), or `[S, C, C]` with `steps[t]` choosing the matrix that
  leads into window `t`. A step out of range, such as -1, takes the mean of the matrices.
- Windows where `mask` is false are skipped, as if cut out. Their outputs are filler.
- A window that no state explains makes the score minus infinity, and its evidence is ignored.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.kernels.numerics import FLOOR, IMPOSSIBLE, floored, logsumexp, unfloored
from lara_jax.shapes import Array, Bool, Float, Int

Initial = Float[Array, " states"]
Transitions = Float[Array, "*steps states states"]
Likelihoods = Float[Array, "windows states"]
Steps = Int[Array, " windows"] | None
Mask = Bool[Array, " windows"] | None
_Reduction = Callable[[Array, int], Array]


class HMMChain(NamedTuple):
    log_initial: Float[Array, " states"]
    log_transitions: Float[Array, "... states states"]


class HMMPosterior(NamedTuple):
    log_probs: Float[Array, "... states"]
    log_likelihood: Float[Array, "..."]


class HMMPath(NamedTuple):
    path: Int[Array, "... windows"]
    log_score: Float[Array, "..."]


@functools.partial(jax.jit, static_argnames=("num_states", "num_steps"))
def hmm_fit(
    labels: Int[Array, "*sequences windows"],
    num_states: int,
    steps: Int[Array, "*sequences windows"] | None = None,
    num_steps: int = 0,
    smoothing: float | Float[Array, ""] = 1e-3,
) -> HMMChain:
    """Counts the transitions of labelled sequences. A label of -1 breaks a sequence or pads it.

    The initial distribution is the states' frequency, as a recording may begin anywhere.
    `smoothing` is added to every count. With `steps`, a row that a step never visits is the
    step-free row. For Gaussian likelihoods, see `gaussian_fit`.
    """
    before, after = labels[..., :-1].ravel(), labels[..., 1:].ravel()
    pairs = ((before >= 0) & (after >= 0)).astype(float)
    counts = jnp.zeros((num_states, num_states)).at[before, after].add(pairs)
    if steps is not None:
        into = steps[..., 1:].ravel()
        by_step = jnp.zeros((num_steps, num_states, num_states))
        by_step = by_step.at[into, before, after].add(jnp.where(into >= 0, pairs, 0), mode="drop")
        counts = jnp.where(by_step.any(-1, keepdims=True), by_step, counts[None])
    visits = jax.ops.segment_sum(jnp.ones(labels.size), labels.ravel(), num_states)
    return HMMChain(*(numerics.log_frequencies(n + smoothing) for n in (visits, counts)))


@jax.jit
def hmm_filter_step(
    log_probs: Float[Array, " states"],
    log_transitions: Float[Array, "states states"],
    log_likelihoods: Float[Array, " states"],
) -> HMMPosterior:
    """One window of `hmm_filter`, for live use: the new belief and the window's log likelihood.

    For the first window, pass `log_initial` and the logarithm of the identity matrix.
    """
    predicted = logsumexp(floored(log_probs)[:, None] + floored(log_transitions), 0)
    belief, score = _update(predicted, floored(log_likelihoods), logsumexp)
    return HMMPosterior(unfloored(belief), unfloored(score))


@jax.jit
def hmm_filter(
    log_initial: Initial,
    log_transitions: Transitions,
    log_likelihoods: Likelihoods,
    steps: Steps = None,
    mask: Mask = None,
) -> HMMPosterior:
    """`log p(state_t | windows up to t)` and the sequence's log likelihood.

    >>> stay = jnp.log(jnp.eye(2))
    >>> hmm_filter(stay[0], stay, jnp.array([[0.0, 0.0], [-200.0, 0.0]])).log_likelihood
    Array(-200., dtype=float32)
    """
    tables, steps = _tables(log_transitions, steps)
    beliefs, score = _forward(log_initial, tables, log_likelihoods, steps, mask, logsumexp)
    return HMMPosterior(unfloored(beliefs), score)


@jax.jit
def hmm_smoother(
    log_initial: Initial,
    log_transitions: Transitions,
    log_likelihoods: Likelihoods,
    steps: Steps = None,
    mask: Mask = None,
) -> HMMPosterior:
    """`log p(state_t | all windows)` and the sequence's log likelihood."""
    tables, steps = _tables(log_transitions, steps)
    beliefs, score = _forward(log_initial, tables, log_likelihoods, steps, mask, logsumexp)
    evidence = floored(log_likelihoods)
    explained = (beliefs + evidence).max(1, keepdims=True) > IMPOSSIBLE
    reversed_tables = jnp.swapaxes(tables, -1, -2)

    def step(
        future: Array, window: tuple[Array, Array | None, Array | None]
    ) -> tuple[Array, Array]:
        likelihoods, index, present = window
        earlier = logsumexp((future + likelihoods)[:, None] + _pick(reversed_tables, index), 0)
        return _keep(present, jnp.maximum(earlier - earlier.max(), FLOOR), future), future

    windows = (jnp.where(explained, evidence, 0), steps, mask)
    _, futures = jax.lax.scan(step, jnp.zeros_like(beliefs[0]), windows, reverse=True)
    return HMMPosterior(unfloored(jax.nn.log_softmax(beliefs + futures)), score)


@jax.jit
def hmm_viterbi(
    log_initial: Initial,
    log_transitions: Transitions,
    log_likelihoods: Likelihoods,
    steps: Steps = None,
    mask: Mask = None,
) -> HMMPath:
    """The likeliest path and its joint log probability. Ties go to the lowest state.

    >>> keep_or_swap = jnp.log(jnp.array([[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]]))
    >>> start, flat = keep_or_swap[0, 0], jnp.zeros((3, 2))
    >>> hmm_viterbi(start, keep_or_swap, flat, steps=jnp.array([0, 1, 0])).path
    Array([0, 1, 1], dtype=int32)
    """
    tables, steps = _tables(log_transitions, steps)
    scores, log_score = _forward(log_initial, tables, log_likelihoods, steps, mask, jnp.max)
    reversed_tables = jnp.swapaxes(tables, -1, -2)

    # Finding each predecessor again takes one column, where storing them all takes the matrix.
    def step(state: Array, window: tuple[Array, Array | None, Array | None]) -> tuple[Array, Array]:
        before, index, present = window
        into_state = reversed_tables[state] if index is None else reversed_tables[index, state]
        return _keep(present, (before + into_state).argmax(), state), state

    windows = (jnp.roll(scores, 1, axis=0), steps, mask)
    _, path = jax.lax.scan(step, scores[-1].argmax(), windows, reverse=True)
    return HMMPath(path, log_score)


def _forward(
    log_initial: Array,
    tables: Array,
    log_likelihoods: Array,
    steps: Steps,
    mask: Mask,
    add: _Reduction,
) -> tuple[Array, Array]:
    """The forward pass, normalised at each window. `add` sums over paths, or takes the best."""
    initial, evidence = floored(log_initial), floored(log_likelihoods)
    is_first = jnp.arange(len(evidence)) == (0 if mask is None else mask.argmax())

    def step(
        belief: Array, window: tuple[Array, Array, Array | None, Array | None]
    ) -> tuple[Array, HMMPosterior]:
        likelihoods, first, index, present = window
        predicted = jnp.where(first, initial, add(belief[:, None] + _pick(tables, index), 0))
        updated, score = _update(predicted, likelihoods, add)
        belief = _keep(present, updated, belief)
        return belief, HMMPosterior(belief, _keep(present, score, jnp.zeros_like(score)))

    if mask is not None:
        evidence = jnp.where(mask[:, None], evidence, 0)
    _, each = jax.lax.scan(step, initial, (evidence, is_first, steps, mask))
    return each.log_probs, unfloored(each.log_likelihood.sum())


def _update(predicted: Array, likelihoods: Array, add: _Reduction) -> tuple[Array, Array]:
    joint = predicted + likelihoods
    score = add(joint, 0)
    return jnp.maximum(jnp.where(score > IMPOSSIBLE, joint - score, predicted), FLOOR), score


def _tables(log_transitions: Array, steps: Steps) -> tuple[Array, Steps]:
    tables = floored(log_transitions)
    if tables.ndim == 2:
        return tables, None
    if steps is None:
        raise ValueError("log_transitions has a matrix for each step, so steps must be given")
    return numerics.with_fallback(tables, steps)


def _pick(tables: Array, index: Array | None) -> Array:
    return tables if index is None else tables[index]


def _keep(present: Array | None, new: Array, old: Array) -> Array:
    return new if present is None else jnp.where(present, new, old)
