"""The papers' figures for LARa's motion capture."""

# Accuracy and weighted F1: the 2020 paper's Table 10, and the 2021 paper's Table 2.
OVERALL_2020 = {"softmax": (0.6888, 0.6443), "nn": (0.7515, 0.7362)}
OVERALL_2021 = {
    "gdap": (0.636, 0.628),
    "nn": (0.621, 0.614),
    "qda": (0.670, 0.650),
    "hmm": (0.685, 0.672),
    "rf": (0.688, 0.674),
    "qda+steps": (0.721, 0.711),
    "hmm+steps": (0.719, 0.708),
    "rf+steps": (0.710, 0.715),
}
