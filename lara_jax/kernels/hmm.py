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

from lara_jax.kernels import in_chunks, in_probabilities, numerics
from lara_jax.kernels.chain import Chain, Window, backward, chain_of
from lara_jax.kernels.in_chunks import Move, Step
from lara_jax.kernels.numerics import best_path, floored, fold, logsumexp, unfloored
from lara_jax.shapes import Array, Bool, Float, Int

Initial = Float[Array, " states"]
Transitions = Float[Array, "*steps states states"]
Likelihoods = Float[Array, "windows states"]
Steps = Int[Array, " windows"] | None
Mask = Bool[Array, " windows"] | None
_MOST_STATES_IN_CHUNKS = 64
_Scan = Callable[..., Any]


class _Scores(NamedTuple):
    """The scores before a window; then, less their peak, without and with its evidence."""

    before: Array
    peak: Array
    predicted: Array
    joint: Array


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
    return _posterior(chain_of(log_initial, log_transitions, log_likelihoods, steps, mask), False)


@jax.jit
def hmm_smoother(
    log_initial: Initial,
    log_transitions: Transitions,
    log_likelihoods: Likelihoods,
    steps: Steps = None,
    mask: Mask = None,
) -> HMMPosterior:
    """`log p(state_t | all windows)` and the sequence's log likelihood."""
    return _posterior(chain_of(log_initial, log_transitions, log_likelihoods, steps, mask), True)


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

    def serial(chain: Chain) -> tuple[Array, Array]:
        def step(state: Array, window: Window) -> tuple[Array, Array]:
            return _predecessor(chain, state, window), state

        windows, last, score = _best_paths(chain, _in_turn)
        return jax.lax.scan(step, last, windows, reverse=True)[1], score

    def parallel(chain: Chain) -> tuple[Array, Array]:
        windows, last, score = _best_paths(chain, _in_chunks)
        of_each = jax.vmap(functools.partial(_predecessor, chain), (0, None))
        pointers = jax.vmap(of_each, (None, 0))(jnp.arange(len(chain.first), dtype="i"), windows)
        return in_chunks.follow(jnp.roll(pointers[::-1], 1, axis=0).at[0].set(last))[::-1], score

    chain = chain_of(log_initial, log_transitions, log_likelihoods, steps, mask)
    path, score = _by_platform(chain, serial, parallel)
    return HMMPath(path, unfloored(score))


def _posterior(chain: Chain, smooth: bool) -> HMMPosterior:
    def in_logarithms(chain: Chain, scan: _Scan) -> tuple[Array, Array]:
        forward = _recurse(chain, _sum_paths, scan)
        joints, log_likelihood = forward.joint, forward.peak.sum() + logsumexp(forward.joint[-1], 0)
        if smooth:
            joints += _recurse(backward(chain), _sum_paths, scan, reverse=True).predicted
        return unfloored(jax.nn.log_softmax(joints)), unfloored(log_likelihood)

    def serial(chain: Chain) -> tuple[Array, Array]:
        return jax.lax.cond(
            in_probabilities.is_exact(chain),
            lambda: in_probabilities.posterior(chain, smooth),
            lambda: in_logarithms(chain, _in_turn),
        )

    return HMMPosterior(
        *_by_platform(chain, serial, lambda chain: in_logarithms(chain, _in_chunks))
    )


def _recurse(chain: Chain, move: Move, scan: _Scan, reverse: bool = False) -> _Scores:
    first = chain.first.astype(jnp.result_type(chain.first, chain.tables, chain.windows.scores))
    return scan(functools.partial(_step, chain, move), move, first, chain.windows, reverse)


def _step(chain: Chain, move: Move, before: Array, window: Window) -> tuple[Array, _Scores]:
    peak = jax.lax.stop_gradient(_best(before))
    predicted = jnp.where(window.moves, move(before, chain.table(window)), before) - peak
    joint = predicted + floored(window.scores)
    return joint, _Scores(before, peak, predicted, joint)


def _best_paths(chain: Chain, scan: _Scan) -> tuple[Window, Array, Array]:
    """The windows with the scores before each, and the best path's last state and score."""
    found = _recurse(chain, best_path, scan)
    window, last = jax.tree.map(lambda rows: rows[-1], (chain.windows, found.before))
    last, _ = _step(chain, best_path, last, window)
    return (
        chain.windows._replace(scores=found.before),
        _argmax(last),
        found.peak.sum() + _best(last),
    )


def _predecessor(chain: Chain, state: Array, window: Window) -> Array:
    """Finding it again takes one column, where storing them all takes the matrix."""
    into = numerics.take(chain.tables.mT, state if window.step is None else (window.step, state))
    return jnp.where(window.moves, _argmax(window.scores + into), state)


def _by_platform(chain: Chain, serial: Callable[..., Any], parallel: Callable[..., Any]) -> Any:
    """Chunks multiply the work by the number of states, which only an accelerator has to spare."""
    # Even to trace them would slow every command's start.
    if len(chain.first) > _MOST_STATES_IN_CHUNKS or jax.default_backend() == "cpu":
        return serial(chain)
    return jax.lax.platform_dependent(chain, cpu=serial, default=parallel)


def _in_turn(step: Step, move: Move, first: Array, windows: Window, reverse: bool) -> Any:
    return jax.lax.scan(step, first, windows, reverse=reverse)[1]


def _in_chunks(step: Step, move: Move, first: Array, windows: Window, reverse: bool) -> Any:
    ordered = functools.partial(jax.tree.map, lambda rows: rows[::-1] if reverse else rows)
    found = in_chunks.scan(step, move, first, ordered(windows))
    # What enters a chunk is right but for a constant.
    peaks = jnp.append(first.max(), found.joint[:-1].max(axis=1))
    return ordered(found._replace(peak=jax.lax.stop_gradient(peaks)))


def _sum_paths(scores: Array, log_transitions: Array) -> Array:
    return logsumexp(scores[:, None] + log_transitions, 0)


def _best(scores: Array) -> Array:
    return fold(jnp.maximum, scores)


def _argmax(scores: Array) -> Array:
    if len(scores) > numerics.FEW_STATES:
        return numerics.first_max(scores)[1]
    best, place = scores[0], jnp.int32(0)
    for state in range(1, len(scores)):
        better = scores[state] > best
        best, place = jnp.where(better, scores[state], best), jnp.where(better, state, place)
    return place
