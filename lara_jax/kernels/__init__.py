"""The decoders' arithmetic as pure JAX functions, for `jit`, `vmap` and `grad`.

Probabilities are logarithms. Minus infinity is legal input, and NaN never comes out.
"""

from lara_jax.kernels.forest import Forest, forest_from_sklearn, forest_log_probs
from lara_jax.kernels.gdap import dap_log_scores, gdap_log_scores
from lara_jax.kernels.hmm import (
    HMMChain,
    HMMPath,
    HMMPosterior,
    hmm_filter,
    hmm_filter_step,
    hmm_fit,
    hmm_smoother,
    hmm_viterbi,
)
from lara_jax.kernels.hsmm import hsmm_viterbi
from lara_jax.kernels.nearest import nearest_class, nearest_distances
from lara_jax.kernels.qda import (
    QDA,
    Gaussians,
    gaussian_fit,
    gaussian_log_likelihoods,
    qda_fit,
    qda_log_probs,
)

__all__ = [
    "QDA",
    "Forest",
    "Gaussians",
    "HMMChain",
    "HMMPath",
    "HMMPosterior",
    "dap_log_scores",
    "forest_from_sklearn",
    "forest_log_probs",
    "gaussian_fit",
    "gaussian_log_likelihoods",
    "gdap_log_scores",
    "hmm_filter",
    "hmm_filter_step",
    "hmm_fit",
    "hmm_smoother",
    "hmm_viterbi",
    "hsmm_viterbi",
    "nearest_class",
    "nearest_distances",
    "qda_fit",
    "qda_log_probs",
]
