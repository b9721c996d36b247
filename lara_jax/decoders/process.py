"""What the labels alone tell about a process: which classes occur in which step, in what order."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels
from lara_jax.decoders.sequences import Sequences
from lara_jax.padding import padded

# A step's classes are mixed with this share of the overall prior, as any step can hold a surprise.
_SURPRISE = 0.01
_UNSEEN_TRANSITION = 0.01
# The joint chain's work grows with the square of its states.
_MOST_PAIRS = 256


class Process(NamedTuple):
    """Probabilities, not logarithms.

    Attributes:
      transitions: a matrix for each step, then the step-free one.
      pairs: the (step, class) states of the joint chain. A step of -1 is work outside the process.
    """

    prior: Float[np.ndarray, " classes"]
    step_prior: Float[np.ndarray, " steps"]
    class_given_step: Float[np.ndarray, "steps classes"]
    transitions: Float[np.ndarray, "steps+1 classes classes"]
    pairs: Int[np.ndarray, "pairs 2"]
    pair_prior: Float[np.ndarray, " pairs"]
    pair_transitions: Float[np.ndarray, "pairs pairs"]


def flat_process(classes: int) -> Process:
    """Stands in before anything is fitted."""
    prior, none = np.full(classes, 1 / classes), np.empty((0, classes))
    chain = np.tile(prior, (1, classes, 1))
    return Process(prior, none[:, 0], none, chain, np.empty((0, 2), int), none[:, 0], none[:, :0])


def fit_process(
    windows: Sequences,
    classes: int,
    steps: int,
    allowed: Bool[np.ndarray, "steps steps"] | None = None,
    paper: bool = False,
) -> Process:
    """Counts labelled windows. A transition leads across unlabelled windows to the next label.

    Outside the paper's form, a class without windows counts as an ordinary one in any step.
    """
    windows = windows.select(windows.classes >= 0)
    step_of = windows.steps.clip(-1)
    counts = np.zeros((steps + 1, classes))
    np.add.at(counts, (step_of, windows.classes), 1)
    unseen = (counts.sum(axis=0) == 0) & (not paper)
    counts[:, unseen] = counts.sum(axis=1, keepdims=True) / (classes - unseen.sum())
    prior = _normalised(counts.sum(0) + (1e-6 if paper else 1))
    borrowed = 1e-6 if paper else _SURPRISE * counts.sum(1, keepdims=True) + 1
    class_given_step = _normalised(counts + borrowed * prior)

    breaks = np.flatnonzero(windows.starts)
    labels, into = (padded(np.insert(row, breaks, -1), -1) for row in (windows.classes, step_of))
    # A step that no window has gives the step-free matrix.
    chain = kernels.hmm_fit(labels, classes, into, steps + 1, _UNSEEN_TRANSITION)
    changing = np.mean(np.diff(windows.classes, prepend=-1) != 0)
    transitions = opened(np.exp(np.asarray(chain.log_transitions)), unseen, prior, changing)

    pairs, states = _pairs(step_of, windows.classes, np.flatnonzero(unseen))
    moves = np.zeros((len(pairs), len(pairs)))
    np.add.at(moves, (states[:-1], states[1:]), ~windows.starts[1:])
    # Any class may follow any other, within a step or into a step that is known to come next.
    member = pairs[:, :1] == np.array([*range(steps), -1])
    follows = (member.T @ moves @ member > 0) | np.eye(steps + 1, dtype=bool)
    possible = np.ones_like(follows)
    if allowed is not None:
        follows[:steps, :steps] = possible[:steps, :steps] = allowed | np.eye(steps, dtype=bool)
    between = np.ix_(pairs[:, 0], pairs[:, 0])
    moves += (follows[between] + _UNSEEN_TRANSITION) * class_given_step[pairs[:, 0], pairs[:, 1]]
    new = unseen[pairs[:, 1]]
    pair_prior = _normalised(
        np.where(new, len(states) / classes, np.bincount(states, None, len(new)))
    )
    moves = _normalised(opened(_normalised(moves), new, pair_prior, changing) * possible[between])
    step_prior = _normalised(counts[:steps].sum(1) + 1)
    return Process(
        prior, step_prior, class_given_step[:steps], transitions, pairs, pair_prior, moves
    )


def _pairs(
    steps: Int[np.ndarray, " windows"], classes: Int[np.ndarray, " windows"], unseen: np.ndarray
) -> tuple[Int[np.ndarray, "pairs 2"], Int[np.ndarray, " windows"]]:
    """The joint chain's states, and each window's. The rarest count as outside the process."""
    count = int(max(classes.max(initial=0), unseen.max(initial=0))) + 1
    codes = count * steps.astype(int) + classes
    _, index, counts = np.unique(codes, return_inverse=True, return_counts=True)
    codes = np.where(
        np.argsort(np.argsort(-counts, kind="stable"))[index] < _MOST_PAIRS, codes, classes - count
    )
    pairs, states = np.unique(np.append(codes, unseen - count), return_inverse=True)
    return np.column_stack(np.divmod(pairs, count)), states[: len(codes)]


def opened(transitions: np.ndarray, new: np.ndarray, prior: np.ndarray, rate: float) -> np.ndarray:
    """Lets states that no window had be entered and left at the usual rate of change."""
    if not new.any():
        return transitions
    ordinary = (1 - rate) * np.eye(len(new)) + rate * prior
    return _normalised(np.where(new[:, None] | new, ordinary, transitions))


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
