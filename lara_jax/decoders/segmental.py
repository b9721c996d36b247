"""Any decoder without steps, as a hidden semi-Markov model. One short program decodes all."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from lara_jax.decoders.decoder import Decoder
from lara_jax.decoders.emissions import NEVER, normalised


class Segmental(NamedTuple):
    """The arguments of `hsmm_viterbi`.

    Attributes:
      classes: that of each state.
      scores: of each window and state, from the emission's and the network's log probabilities.
    """

    classes: Int[np.ndarray, " states"]
    log_transitions: Float[np.ndarray, "states states"]
    log_durations: Float[np.ndarray, "states lengths"]
    scores: Callable[[Any, Any], Any]

    @classmethod
    def of(cls, decoder: Decoder) -> Self:
        count, chain, durations = len(decoder.prior), decoder.chain, decoder.durations
        log_prior = np.log(decoder.prior, dtype=np.float32)
        classes, moves, lengths = np.arange(count), np.zeros((count, count)), np.zeros((count, 1))
        if durations:
            classes, (moves, lengths) = (
                durations.classes(count),
                durations.tables(decoder.segmenting),
            )
        elif chain:
            # Each window pays for staying, and a change of state gets that back.
            classes, lengths = chain.classes, np.zeros((len(chain.classes), 1))
            initial, moves = (np.log(p.clip(1e-30)) for p in (chain.initial, chain.transitions[-1]))
            stays = moves.diagonal()
            moves = moves - stays

        def scores(own: Any, network: Any) -> Any:
            found = decoder.weighed(own - log_prior, network)
            if durations:
                return durations.gains(
                    jnp.exp(normalised(found)), decoder.prior, decoder.segmenting
                )
            if chain:
                first = jnp.arange(found.shape[0])[:, None] == 0
                return found[:, classes] + jnp.where(first, initial, stays)
            return found

        return cls(classes, np.where(np.eye(len(classes)), NEVER, moves), lengths, scores)
