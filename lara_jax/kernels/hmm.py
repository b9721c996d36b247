"""Hidden Markov models over given log likelihoods, with a transition matrix for each step.

Each function takes one sequence; batch with `vmap`. They share their arguments:

- `log_transitions` is `[C, C]` (from, to), or `[S, C, C]` with `steps[t]` choosing the matrix that
  leads into window `t`. A step out of range, such as -1, takes the mean of the matrices.
- Windows where `mask` is false are skipped, as if cut out. Their outputs are filler.
- A window that no state explains makes the score minus infinity; beliefs then mean nothing.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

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
# Between transitions within this of 0, what underflows in a sum is below e^-27 of it.
_MODERATE = 30.0
_Move = Callable[[Array, Array], Array]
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
    joint = _sum_paths(floored(log_probs), floored(log_transitions)) + floored(log_likelihoods)
    score = logsumexp(joint, 0) + floored(log_probs).max()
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
    forward = functools.partial(_forward, log_initial, log_likelihoods, steps, mask)
    joints, offset = _summing(forward, tables)
    return _posterior(joints, offset)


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

    def both_ways(tables: Array, move: _Move) -> tuple[Array, Array]:
        joints, offset = _forward(log_initial, log_likelihoods, steps, mask, tables, move)
        reversed_tables = jnp.swapaxes(tables, -1, -2)

        def step(future: Array, window: _Window) -> tuple[Array, Array]:
            likelihoods, index, present = window
            earlier = move(future + floored(likelihoods), _pick(reversed_tables, index))
            return _keep(present, earlier, future), future

        windows = (_blanked(log_likelihoods, mask), steps, mask)
        _, futures = jax.lax.scan(step, jnp.zeros_like(joints[0]), windows, reverse=True)
        return joints + futures, offset

    return _posterior(*_summing(both_ways, tables))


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
    scores, offset = _forward(log_initial, log_likelihoods, steps, mask, tables, _best_path)
    reversed_tables = jnp.swapaxes(tables, -1, -2)

    # Finding each predecessor again takes one column, where storing them all takes the matrix.
    def step(into_next: Array, window: _Window) -> tuple[Array, Array]:
        own, index, present = window
        state = _argmax(own + into_next)
        into_state = numerics.take(reversed_tables, state if index is None else (index, state))
        return _keep(present, into_state, into_next), state

    _, path = jax.lax.scan(step, jnp.zeros_like(scores[0]), (scores, steps, mask), reverse=True)
    return HMMPath(path, unfloored(offset + _best(scores[-1])))


def _forward(
    log_initial: Array,
    log_likelihoods: Array,
    steps: Steps,
    mask: Mask,
    tables: Array,
    move: _Move,
) -> tuple[Array, Array]:
    """Each window's joint scores, up to a constant, and the last window's constant.

    `move` takes scores along the transitions, less their peak, which keeps them small. The loop
    holds as little as it can: on a CPU, each operation in it costs more than all its arithmetic.
    """
    initial, log_likelihoods = floored(log_initial), numerics.as_float(log_likelihoods)
    later = jnp.arange(len(log_likelihoods)) > (0 if mask is None else mask.argmax())

    def step(joint: Array, window: tuple[_Window, Array]) -> tuple[Array, Array]:
        (likelihoods, index, present), follows = window
        predicted = jnp.where(follows, move(joint, _pick(tables, index)), initial)
        joint = _keep(present, predicted + floored(likelihoods), joint)
        return joint, joint

    windows = (_blanked(log_likelihoods, mask), steps, mask)
    _, joints = jax.lax.scan(step, jnp.zeros_like(log_likelihoods[0] + initial), (windows, later))
    moved = jnp.roll(later if mask is None else later & mask, -1)
    return joints, jnp.where(moved, jax.lax.stop_gradient(joints.max(1)), 0).sum()


def _posterior(joints: Array, offset: Array) -> HMMPosterior:
    score = offset + logsumexp(joints[-1], 0)
    return HMMPosterior(unfloored(jax.nn.log_softmax(joints)), unfloored(score))


def _summing(run: Callable[[Array, _Move], Any], tables: Array) -> Any:
    """Calls `run` with the tables and the cheapest move that sums their paths exactly."""
    return jax.lax.cond(
        numerics.all_in_batch((jnp.abs(tables) < _MODERATE).all()),
        lambda: run(jnp.exp(tables), _sum_moderate_paths),
        lambda: run(tables, _sum_paths),
    )


def _sum_paths(scores: Array, log_transitions: Array) -> Array:
    return logsumexp((scores - jax.lax.stop_gradient(scores.max()))[:, None] + log_transitions, 0)


def _sum_moderate_paths(scores: Array, transitions: Array) -> Array:
    """Equals `_sum_paths` with an exponential for each state, not for each pair of states."""
    weights = jnp.exp(scores - jax.lax.stop_gradient(_best(scores)))
    if len(scores) > _FEW_STATES:
        return jnp.log(numerics.matmul(weights, transitions))
    return jnp.log(functools.reduce(jnp.add, map(jnp.multiply, weights, transitions)))


def _best_path(scores: Array, log_transitions: Array) -> Array:
    return _best(scores[:, None] + log_transitions) - jax.lax.stop_gradient(_best(scores))


def _best(scores: Array) -> Array:
    # Written out, the maximum of a few states fuses with the rest of the step.
    return functools.reduce(jnp.maximum, scores) if len(scores) <= _FEW_STATES else scores.max(0)


def _argmax(scores: Array) -> Array:
    states = jnp.arange(len(scores), dtype=jnp.int32)
    return -_best(jnp.where(scores == _best(scores), -states, -len(scores)))


def _blanked(log_likelihoods: Array, mask: Mask) -> Array:
    return log_likelihoods if mask is None else jnp.where(mask[:, None], log_likelihoods, 0)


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
