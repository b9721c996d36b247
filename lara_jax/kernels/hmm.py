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

from lara_jax.kernels import in_chunks, numerics
from lara_jax.kernels.in_chunks import Move, Step
from lara_jax.kernels.numerics import floored, logsumexp, unfloored
from lara_jax.shapes import Array, Bool, Float, Int

Initial = Float[Array, " states"]
Transitions = Float[Array, "*steps states states"]
Likelihoods = Float[Array, "windows states"]
Steps = Int[Array, " windows"] | None
Mask = Bool[Array, " windows"] | None
_FEW_STATES, _MOST_STATES_IN_CHUNKS = 8, 64
# Between transitions within this of 0, what underflows in a sum is below e^-27 of it.
_MODERATE = 30.0
_Scan = Callable[..., Array]


class _Window(NamedTuple):
    """Its evidence, the matrix that leads into it, and whether any does."""

    scores: Array
    step: Array | None
    moves: Array


class _Chain(NamedTuple):
    first: Array
    tables: Array
    windows: _Window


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
    peak = jax.lax.stop_gradient(floored(log_probs).max())
    joint = _sum_paths(floored(log_probs) - peak, floored(log_transitions))
    joint += floored(log_likelihoods)
    score = logsumexp(joint, 0) + peak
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
    chain = _chain(log_initial, log_transitions, log_likelihoods, steps, mask)
    return _posterior(*_summing(_forward, chain))


@jax.jit
def hmm_smoother(
    log_initial: Initial,
    log_transitions: Transitions,
    log_likelihoods: Likelihoods,
    steps: Steps = None,
    mask: Mask = None,
) -> HMMPosterior:
    """`log p(state_t | all windows)` and the sequence's log likelihood."""

    def both_ways(chain: _Chain, move: Move, scan: _Scan) -> tuple[Array, Array]:
        joints, offset = _forward(chain, move, scan)
        return joints + _predictions(_backward(chain), move, scan, reverse=True), offset

    chain = _chain(log_initial, log_transitions, log_likelihoods, steps, mask)
    return _posterior(*_summing(both_ways, chain))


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

    def serial(chain: _Chain) -> tuple[Array, Array]:
        scores, offset = _forward(chain, _best_path, _in_turn)
        back = _backward(chain)

        def step(later: Array, window: _Window) -> tuple[Array, Array]:
            state = _predecessor(back.tables, later, window)
            return state, state

        windows = back.windows._replace(scores=scores)
        _, path = jax.lax.scan(step, _argmax(scores[-1]), windows, reverse=True)
        return path, offset + _best(scores[-1])

    def parallel(chain: _Chain) -> tuple[Array, Array]:
        scores, offset = _forward(chain, _best_path, _in_chunks)
        back, states = _backward(chain), jnp.arange(scores.shape[1], dtype=jnp.int32)
        of_each = jax.vmap(functools.partial(_predecessor, back.tables), (0, None))
        pointers = jax.vmap(of_each, (None, 0))(states, back.windows._replace(scores=scores))
        path = in_chunks.follow(pointers.at[-1].set(_argmax(scores[-1]))[::-1])[::-1]
        return path, offset + _best(scores[-1])

    chain = _chain(log_initial, log_transitions, log_likelihoods, steps, mask)
    path, score = _by_platform(chain, serial, parallel)
    return HMMPath(path, unfloored(score))


def _chain(
    log_initial: Array, log_transitions: Array, log_likelihoods: Array, steps: Steps, mask: Mask
) -> _Chain:
    tables, scores = floored(log_transitions), floored(log_likelihoods)
    if tables.ndim == 2:
        steps = None
    elif steps is None:
        raise ValueError("log_transitions has a matrix for each step, so steps must be given")
    else:
        tables, steps = numerics.with_fallback(tables, steps)
    moves = jnp.arange(len(scores)) > (0 if mask is None else mask.argmax())
    if mask is not None:
        scores, moves = jnp.where(mask[:, None], scores, 0), moves & mask
    return _Chain(floored(log_initial), tables, _Window(scores, steps, moves))


def _backward(chain: _Chain) -> _Chain:
    """The chain that leads into each window from the next."""
    steps, moves = jax.tree.map(lambda rows: jnp.roll(rows, -1), chain.windows[1:])
    windows = _Window(chain.windows.scores, steps, moves)
    return _Chain(jnp.zeros_like(chain.first), jnp.swapaxes(chain.tables, -1, -2), windows)


def _predictions(chain: _Chain, move: Move, scan: _Scan, reverse: bool = False) -> Array:
    """Each window's scores before its own evidence, less the peak of the window before."""

    def step(joint: Array, window: _Window) -> tuple[Array, Array]:
        joint -= jax.lax.stop_gradient(_best(joint))
        table = chain.tables if window.step is None else numerics.take(chain.tables, window.step)
        predicted = jnp.where(window.moves, move(joint, table), joint)
        return predicted + window.scores, predicted

    first = chain.first.astype(jnp.result_type(chain.first, chain.tables, chain.windows.scores))
    return scan(step, move, first, chain.windows, reverse)


def _forward(chain: _Chain, move: Move, scan: _Scan) -> tuple[Array, Array]:
    """Each window's joint scores, up to a constant, and the last window's constant."""
    joints = _predictions(chain, move, scan) + chain.windows.scores
    return joints, jax.lax.stop_gradient(chain.first.max() + joints[:-1].max(1).sum())


def _predecessor(tables: Array, later: Array, window: _Window) -> Array:
    """Finding it again takes one column, where storing them all takes the matrix."""
    into = numerics.take(tables, later if window.step is None else (window.step, later))
    return jnp.where(window.moves, _argmax(window.scores + into), later)


def _posterior(joints: Array, offset: Array) -> HMMPosterior:
    score = offset + logsumexp(joints[-1], 0)
    return HMMPosterior(unfloored(jax.nn.log_softmax(joints)), unfloored(score))


def _by_platform(chain: _Chain, serial: Callable[..., Any], parallel: Callable[..., Any]) -> Any:
    """Chunks multiply the work by the number of states, which only an accelerator has to spare."""
    if len(chain.first) > _MOST_STATES_IN_CHUNKS:
        return serial(chain)
    return jax.lax.platform_dependent(chain, cpu=serial, default=parallel)


def _in_turn(step: Step, move: Move, first: Array, windows: _Window, reverse: bool) -> Array:
    return jax.lax.scan(step, first, windows, reverse=reverse)[1]


def _in_chunks(step: Step, move: Move, first: Array, windows: _Window, reverse: bool) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    return in_chunks.scan(step, move, first, jax.tree.map(lambda x: x[order], windows))[order]


def _summing(run: Callable[[_Chain, Move, _Scan], Any], chain: _Chain) -> Any:
    """Calls `run` with the cheapest move and scan that sum the chain's paths exactly."""

    def serial(chain: _Chain) -> Any:
        return jax.lax.cond(
            numerics.all_in_batch((jnp.abs(chain.tables) < _MODERATE).all()),
            lambda: run(chain._replace(tables=jnp.exp(chain.tables)), _sum_moderate, _in_turn),
            lambda: run(chain, _sum_paths, _in_turn),
        )

    return _by_platform(chain, serial, lambda chain: run(chain, _sum_paths, _in_chunks))


def _sum_paths(scores: Array, log_transitions: Array) -> Array:
    return logsumexp(scores[:, None] + log_transitions, 0)


def _sum_moderate(scores: Array, transitions: Array) -> Array:
    """Equals `_sum_paths` with an exponential for each state, not for each pair of states."""
    if len(scores) > _FEW_STATES:
        return jnp.log(numerics.matmul(jnp.exp(scores), transitions))
    return jnp.log(
        functools.reduce(jnp.add, map(jnp.multiply, jnp.exp(scores), transitions, strict=True))
    )


def _best_path(scores: Array, log_transitions: Array) -> Array:
    return _best(scores[:, None] + log_transitions)


def _best(scores: Array) -> Array:
    # Written out, the maximum of a few states fuses with the rest of the step.
    return functools.reduce(jnp.maximum, scores) if len(scores) <= _FEW_STATES else scores.max(0)


def _argmax(scores: Array) -> Array:
    states = jnp.arange(len(scores), dtype=jnp.int32)
    return -_best(jnp.where(scores == _best(scores), -states, -len(scores)))
