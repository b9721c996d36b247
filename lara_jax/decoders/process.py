"""What the labels alone tell about a process: which classes occur in which step, in what order."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lara_jax import kernels
from lara_jax.decoders.sequences import Sequences
from tfds_lara.files import File
from tfds_lara.names import listing, positions
from tfds_lara.tables import read_header, read_table

# A step's classes are mixed with this share of the overall prior, as any step can hold a surprise.
_SURPRISE = 0.01
_UNSEEN_TRANSITION = 0.01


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
    prior, none = np.full(classes, 1 / classes), np.empty(0)
    transitions = np.tile(prior, (1, classes, 1))
    return Process(
        prior,
        none,
        np.empty((0, classes)),
        transitions,
        np.empty((0, 2), int),
        none,
        np.empty((0, 0)),
    )


def fit_process(
    windows: Sequences,
    classes: int,
    steps: int,
    allowed: Bool[np.ndarray, "steps steps"] | None = None,
    paper: bool = False,
) -> Process:
    """Counts labelled windows. A transition leads across unlabelled windows to the next label."""
    windows = windows.select(windows.classes >= 0)
    step_of = np.where(windows.steps < 0, -1, windows.steps)
    counts = np.zeros((steps + 1, classes))
    np.add.at(counts, (step_of, windows.classes), 1)
    prior = _normalised(counts.sum(0) + (1e-6 if paper else 1))
    borrowed = 1e-6 if paper else _SURPRISE * counts.sum(1, keepdims=True) + 1
    class_given_step = _normalised(counts + borrowed * prior)

    breaks = np.flatnonzero(windows.starts)
    labels, into = (np.insert(values, breaks, -1) for values in (windows.classes, step_of))
    # A step that no window has gives the step-free matrix.
    chain = kernels.hmm_fit(labels, classes, into, steps + 1, _UNSEEN_TRANSITION)

    pairs, states = np.unique(np.stack([step_of, windows.classes], 1), axis=0, return_inverse=True)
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
    return Process(
        prior=prior,
        step_prior=_normalised(counts[:steps].sum(1) + 1),
        class_given_step=class_given_step[:steps],
        transitions=np.exp(np.asarray(chain.log_transitions)),
        pairs=pairs,
        pair_prior=_normalised(np.bincount(states)),
        pair_transitions=_normalised(moves * possible[between]),
    )


def read_allowed(path: Path, step_names: tuple[str, ...]) -> Bool[np.ndarray, "steps steps"]:
    """Reads a CSV file with the columns `from` and `to`: the steps that may follow each other."""
    file = File(path)
    table = read_table(file, read_header(file, keys=("from",)))
    ends = []
    for column in map(table.header.require, ("from", "to")):
        ends.append(positions(table.text(column), step_names))
        table.refuse(ends[-1] < 0, column, f"is not among the data's steps ({listing(step_names)})")
    allowed = np.zeros((len(step_names),) * 2, bool)
    allowed[tuple(ends)] = True
    return allowed


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
