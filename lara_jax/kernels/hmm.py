"""Hidden Markov models over given log likelihoods, with a transition matrix for each step.

Each function takes one sequence; batch with `vmap`. They share their arguments:

- `log_transitions` is `[C, C]` (from, to), or `[S, C, C]` with `steps[t]` choosing the matrix that
  leads into window `t`. A step out of range, such as -1, takes the mean of the matrices.
- Windows where `mask` is false are skipped, as if cut out. Their outputs are filler.
- A window that no state explains makes the score minus infinity; beliefs then mean nothing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from lara_jax.kernels import numerics
from lara_jax.kernels.numerics import floored, logsumexp, unfloored
from lara_jax.shapes import Array, Bool, Float, Int

Initial = Float[Array, " states"]
Transitions = Float[Array, "*steps states states"]
Likelihoods = Float[Array, "windows states"]
Steps = Int[Array, " windows"] | None
Mask = Bool[Array, " windows"] | None
_FEW_STATES = 8
_Reduction = Callable[[Array], Array]
_Window = tuple[Array, Array | None, Array | None]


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
    predicted = _propagate(floored(log_probs), floored(log_transitions), _sum)
    joint = predicted + floored(log_likelihoods)
    score = _sum(joint) + floored(log_probs).max()
    return HMMPosterior(unfloored(jax.nn.log_softmax(joint)), unfloored(score))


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
    joints, score = _forward(log_initial, tables, log_likelihoods, steps, mask, _sum)
    return HMMPosterior(unfloored(jax.nn.log_softmax(joints)), score)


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
    joints, score = _forward(log_initial, tables, log_likelihoods, steps, mask, _sum)
    reversed_tables = jnp.swapaxes(tables, -1, -2)

    def step(future: Array, window: _Window) -> tuple[Array, Array]:
        likelihoods, index, present = window
        earlier = _propagate(future + likelihoods, _pick(reversed_tables, index), _sum)
        return _keep(present, earlier, future), future

    windows = (_evidence(log_likelihoods, mask), steps, mask)
    _, futures = jax.lax.scan(step, jnp.zeros_like(joints[0]), windows, reverse=True)
    return HMMPosterior(unfloored(jax.nn.log_softmax(joints + futures)), score)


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
    scores, log_score = _forward(log_initial, tables, log_likelihoods, steps, mask, _best)
    reversed_tables = jnp.swapaxes(tables, -1, -2)

    # Finding each predecessor again takes one column, where storing them all takes the matrix.
    def step(state: Array, window: _Window) -> tuple[Array, Array]:
        before, index, present = window
        into_state = numerics.take(reversed_tables, state if index is None else (index, state))
        return _keep(present, _argmax(before + into_state), state), state

    windows = (jnp.roll(scores, 1, axis=0), steps, mask)
    _, path = jax.lax.scan(step, _argmax(scores[-1]), windows, reverse=True)
    return HMMPath(path, log_score)


def _forward(
    log_initial: Array,
    tables: Array,
    log_likelihoods: Array,
    steps: Steps,
    mask: Mask,
    add: _Reduction,
) -> tuple[Array, Array]:
    """Each window's joint scores, up to a constant, and the sequence's score.

    `add` sums over paths, or takes the best. The loop holds as little as it can, since on a CPU
    each further operation in it costs more than all its arithmetic.
    """
    evidence = _evidence(log_likelihoods, mask)
    first = 0 if mask is None else mask.argmax()
    later = None if mask is None else (mask & (jnp.arange(len(mask)) > first))[1:]

    def step(joint: Array, window: _Window) -> tuple[Array, Array]:
        likelihoods, index, present = window
        joint = _keep(present, _propagate(joint, _pick(tables, index), add) + likelihoods, joint)
        return joint, joint

    start = floored(log_initial) + evidence[first]
    windows = (evidence[1:], None if steps is None else steps[1:], later)
    joints = jnp.concatenate([start[None], jax.lax.scan(step, start, windows)[1]])
    peaks = jax.lax.stop_gradient(joints[:-1].max(1))
    return joints, unfloored(_keep(later, peaks, jnp.zeros_like(peaks)).sum() + add(joints[-1]))


def _propagate(scores: Array, log_transitions: Array, add: _Reduction) -> Array:
    """Moves scores along the transitions, less their peak, which keeps them small."""
    peak = jax.lax.stop_gradient(_best(scores) if add is _best else scores.max())
    return add((scores - peak)[:, None] + log_transitions)


def _sum(scores: Array) -> Array:
    return logsumexp(scores, 0)


def _best(scores: Array) -> Array:
    # Written out, the maximum of a few states fuses with the rest of the step.
    return functools.reduce(jnp.maximum, scores) if len(scores) <= _FEW_STATES else scores.max(0)


def _argmax(scores: Array) -> Array:
    states = jnp.arange(len(scores), dtype=jnp.int32)
    return -_best(jnp.where(scores == _best(scores), -states, -len(scores)))


def _evidence(log_likelihoods: Array, mask: Mask) -> Array:
    return floored(
        log_likelihoods if mask is None else jnp.where(mask[:, None], log_likelihoods, 0)
    )


def _tables(log_transitions: Array, steps: Steps) -> tuple[Array, Steps]:
    tables = floored(log_transitions)
    if tables.ndim == 2:
        return tables, None
    if steps is None:
        raise ValueError("log_transitions has a matrix for each step, so steps must be given")
    return numerics.with_fallback(tables, steps)


def _pick(tables: Array, index: Array | None) -> Array:
    return tables if index is None else numerics.take(tables, index)


def _keep(present: Array | None, new: Array, old: Array) -> Array:
    return new if present is None else jnp.where(present, new, old)
