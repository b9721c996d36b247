"""The best division of a sequence into segments, given how long each state tends to last."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lara_jax.kernels.hmm import HMMPath
from lara_jax.kernels.numerics import FLOOR, best_path, first_max, floored, matmul, take, unfloored
from lara_jax.shapes import Array, Bool, Float, Int

_BLOCK = 16


class _Model(NamedTuple):
    """`elapsed` counts from the start of each sequence."""

    moves: Float[Array, "states states"]
    durations: Float[Array, "ages states"]
    cut_short: Float[Array, "ages states"]
    likelihoods: Float[Array, "windows states"]
    elapsed: Int[Array, " windows"]


class _Trellis(NamedTuple):
    """For each window and state, the best scores of the paths that have a segment there.

    Attributes:
      entering, ended: whose segment starts with the window; ends with it.
      running: whose segment started with it or before. Like `entering`, without its evidence.
      gains: what the window added to all of these.
    """

    entering: Array
    ended: Array
    running: Array
    gains: Array


@jax.jit
def hsmm_viterbi(
    log_transitions: Float[Array, "states states"],
    log_durations: Float[Array, "states lengths"],
    log_likelihoods: Float[Array, "windows states"],
    starts: Bool[Array, " windows"] | None = None,
) -> HMMPath:
    """The best path of a hidden semi-Markov model, and its score. No score need be normalised.

    Args:
      log_transitions: from one segment to the next. The diagonal is not used.
      log_durations: of 1, 2, ... windows; the last also holds for all longer segments. A segment at
        either end of a sequence may have been cut short, and takes the best of its length or more.
      starts: true where a new sequence begins.

    >>> brief_is_rare = jnp.log(jnp.array([[0.01, 1.0], [0.01, 1.0]]))
    >>> flicker = jnp.log(jnp.array([[0.9, 0.1], [0.2, 0.8], [0.9, 0.1]]))
    >>> hsmm_viterbi(jnp.zeros((2, 2)), brief_is_rare, flicker).path
    Array([0, 0, 0], dtype=int32)
    """
    (windows, states), longest = log_likelihoods.shape, log_durations.shape[1]
    durations = jnp.pad(floored(log_durations).T, ((0, -longest % _BLOCK), (0, 0)), "edge")
    times = jnp.arange(windows, dtype=jnp.int32)
    model = _Model(
        jnp.where(jnp.eye(states, dtype=bool), FLOOR, floored(log_transitions)),
        durations,
        jax.lax.cummax(durations, reverse=True),
        floored(log_likelihoods),
        times if starts is None else _since(starts),
    )
    fixed = jax.lax.stop_gradient(model)
    path = _trace_back(fixed, _forward(fixed))
    return HMMPath(path, unfloored(_score(model, path)))


def _score(model: _Model, path: Int[Array, " windows"]) -> Float[Array, ""]:
    """What `hsmm_viterbi` maximises."""
    before, first = jnp.roll(path, 1), model.elapsed == 0
    begins = first | (path != before)
    ages = _since(begins)
    row = jnp.minimum(ages, len(model.durations) - 1)
    at_an_end = (ages == model.elapsed) | jnp.roll(first, -1)
    lengths = jnp.where(at_an_end, model.cut_short[row, path], model.durations[row, path])
    terms = jnp.where(jnp.roll(begins, -1), lengths, 0)
    terms += jnp.where(begins & ~first, model.moves[before, path], 0)
    return (terms + model.likelihoods[jnp.arange(len(path)), path]).sum()


def _forward(model: _Model) -> _Trellis:
    """A block of windows at a time. Only the segments that start within it take turns."""
    (longest, states), windows = model.durations.shape, len(model.elapsed)
    gains = model.likelihoods - model.likelihoods.max(axis=1, keepdims=True)
    nothing = jnp.full((longest, states), FLOOR, jnp.result_type(gains, *model[:2]))
    later_ages = np.minimum(np.arange(longest)[:, None] + np.arange(1, _BLOCK + 1), longest - 1)
    ahead = model.durations[later_ages].mT

    def window(carry: tuple, inputs: tuple) -> tuple[tuple, _Trellis]:
        (young, ended, running), (own, old_ends, is_start) = carry, inputs
        entering = jnp.where(is_start, 0, best_path(ended, model.moves))
        running = jnp.where(is_start, 0, jnp.maximum(running, entering))
        young = jnp.concatenate([entering[None], jnp.where(is_start, FLOOR, young[:-1])])
        young += own[None]
        ended = jnp.maximum(old_ends, best_path(young, model.durations[:_BLOCK]))
        return (young, ended, running + own), _Trellis(entering, ended, running, own)

    def block(carry: tuple, inputs: tuple) -> tuple[tuple, _Trellis]:
        """`open_[a]` scores the paths whose last segment has age `a`, or the last age or more."""
        (open_, ended, running, first), (own, is_start, cut_short) = carry, inputs
        # Each window's evidence since the block began and, for a first segment, since that did.
        lasting = jnp.cumsum(jnp.where(is_start[:, None], FLOOR, own), axis=0)
        firsts = _sums_since(is_start, own, first)
        by_age = (part.reshape(-1, _BLOCK, *part.shape[1:]) for part in (open_[..., None], ahead))
        old_ends = jnp.maximum(best_path(*by_age).max(0).T + lasting, firsts + cut_short)
        (young, ended, running), found = jax.lax.scan(
            window, (nothing[:_BLOCK], ended, running), (own, old_ends, is_start)
        )
        aged = jnp.concatenate([young, open_ + lasting[-1:]])
        open_ = jnp.concatenate([aged[: longest - 1], aged[longest - 1 :].max(0, keepdims=True)])
        carry, peak = (open_, ended, running, firsts[-1]), running.max()
        return jax.tree.map(lambda x: x - peak, carry), found._replace(gains=own.at[-1].add(-peak))

    def in_blocks(rows: Array) -> Array:
        padding = [(0, -windows % _BLOCK)] + [(0, 0)] * (rows.ndim - 1)
        return jnp.pad(rows, padding).reshape(-1, _BLOCK, *rows.shape[1:])

    cut_short = take(model.cut_short, jnp.minimum(model.elapsed, longest - 1))
    inputs = jax.tree.map(in_blocks, (gains, model.elapsed == 0, cut_short))
    _, trellis = jax.lax.scan(block, (nothing, *nothing[:3]), inputs)
    return jax.tree.map(lambda rows: rows.reshape(-1, states)[:windows], trellis)


def _trace_back(model: _Model, trellis: _Trellis) -> Int[Array, " windows"]:
    """A segment at a time. Finding its length again is far less work than storing all lengths."""
    longest, states = model.durations.shape
    ages, is_last = jnp.arange(longest, dtype=jnp.int32), jnp.roll(model.elapsed == 0, -1)
    run_ages = _since(trellis.entering == trellis.running)

    def best_segment(end: Array, state: Array) -> tuple[Array, Array]:
        """Its score, and the window at which it starts."""
        at, elapsed = (jnp.maximum(end - ages, 0), state), model.elapsed[end]
        begun = take(trellis.entering, at).at[-1].set(trellis.running[at[0][-1], state])
        cut = is_last[end] | (ages == elapsed)
        lengths = jnp.where(cut, model.cut_short[:, state], model.durations[:, state])
        scores = begun + jnp.cumsum(take(trellis.gains, at)) + lengths
        score, age = first_max(jnp.where(ages <= elapsed, scores, -jnp.inf))
        return score, end - age - jnp.where(age == longest - 1, run_ages[at[0][-1], state], 0)

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        end, later, marks = carry
        scores = jax.lax.cond(
            is_last[end],
            lambda: jax.vmap(best_segment, (None, 0))(end, jnp.arange(states, dtype="i"))[0],
            lambda: trellis.ended[end] + model.moves[:, later],
        )
        _, start = best_segment(end, state := first_max(scores)[1])
        return start - 1, state, marks.at[start].set(state)

    carry = (jnp.int32(len(is_last) - 1), jnp.int32(0), jnp.full(len(is_last), -1, jnp.int32))
    *_, marks = jax.lax.while_loop(lambda carry: carry[0] >= 0, step, carry)
    return marks[jnp.arange(len(marks), dtype="i") - _since(marks >= 0)]


def _since(flags: Bool[Array, "windows ..."]) -> Int[Array, "windows ..."]:
    """How many windows ago each last held, or the first window was."""
    times = jax.lax.broadcasted_iota(jnp.int32, flags.shape, 0)
    return times - jax.lax.cummax(jnp.where(flags, times, 0))


def _sums_since(flags: Bool[Array, " rows"], rows: Array, earlier: Array) -> Array:
    """Running sums that go on from `earlier`, and start anew at each flag."""
    numbers = jnp.cumsum(flags, dtype=jnp.int32)
    together = jnp.tril(numbers[:, None] == numbers[None]).astype(rows.dtype)
    return matmul(together, rows) + jnp.where(numbers[:, None] == 0, earlier[None], 0)
