"""The best division of a sequence into segments, given how long each state tends to last."""

import jax
import jax.numpy as jnp

from lara_jax.kernels.hmm import HMMPath
from lara_jax.kernels.numerics import FLOOR, first_max, floored, unfloored
from lara_jax.shapes import Array, Bool, Float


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
    likelihoods, durations = floored(log_likelihoods), floored(log_durations).T
    (windows, states), longest = likelihoods.shape, len(durations)
    moves = jnp.where(jnp.eye(states, dtype=bool), FLOOR, floored(log_transitions))
    cut_short, ages = jax.lax.cummax(durations, reverse=True), jnp.arange(longest, dtype=jnp.int32)
    times = jnp.arange(windows, dtype=jnp.int32)
    starts = (times == 0) | (False if starts is None else starts)
    elapsed = times - jax.lax.cummax(jnp.where(starts, times, 0))

    def forward(carry: tuple[Array, ...], window: tuple[Array, ...]) -> tuple[tuple, tuple]:
        """`open_[a]` scores the paths whose last segment is `a + 1` windows old, or `oldest`."""
        (open_, oldest, ended), (own, since, last) = carry, window
        ways = ended[:, None] + jnp.where(since == 0, 0, moves)
        entering, before = first_max(ways)
        aged = jnp.concatenate([entering[None], jnp.where(since == 0, FLOOR, open_[:-1])])
        stays = (since > 0) & (open_[-1] >= aged[-1])
        aged = jnp.where((ages == longest - 1)[:, None] & stays[None], open_[-1:], aged)
        peak, oldest = ended.max(), jnp.where(stays, oldest + 1, longest)
        open_ = jnp.maximum(aged - peak + own[None], FLOOR)
        table = jnp.where((last | (ages == since))[:, None], cut_short, durations)
        ended, age = first_max(open_ + table)
        length = jnp.where(age == longest - 1, oldest, age + 1)
        return (open_, oldest, ended), (before, length, peak)

    nothing = jnp.zeros_like(durations + likelihoods[:1])
    carry = (nothing, jnp.zeros(states, jnp.int32), nothing[0])
    (*_, ended), (befores, lengths, peaks) = jax.lax.scan(
        forward, carry, (likelihoods, elapsed, jnp.roll(starts, -1))
    )

    def backward(carry: tuple[Array, Array], window: tuple[Array, Array]) -> tuple[tuple, Array]:
        (state, left), (before, length) = carry, window
        left = jnp.where(left == 0, length[state], left) - 1
        return (jnp.where(left == 0, before[state], state), left), state

    score, final = first_max(ended)
    _, path = jax.lax.scan(backward, (final, jnp.int32(0)), (befores, lengths), reverse=True)
    return HMMPath(path, unfloored(score + peaks.sum()))
