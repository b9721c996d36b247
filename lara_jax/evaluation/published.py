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

# The 2020 paper's Table 9: recall, then precision, in per cent, for each class.
CLASSES_2020 = {
    "softmax": (
        (3.11, 71.96, 71.34, 61.39, 87.40, 65.30, 0.0),
        (73.00, 45.29, 81.35, 57.10, 70.85, 80.72, 0.0),
    ),
    "nn": (
        (55.86, 54.31, 76.12, 69.16, 80.99, 74.36, 69.84),
        (24.22, 60.59, 92.13, 79.08, 82.94, 74.63, 89.31),
    ),
}


def _rows(text: str) -> list[list[float]]:
    return [list(map(float, row.split())) for row in text.split(";")]


# Its Tables 11 and 12. Rows are the truth.
CONFUSION_2020 = {
    "softmax": _rows(
        """311 1807 211 134 7446 86 0; 42 3776 461 35 918 15 0; 1 928 9005 4 2684 1 0;
        0 92 152 4188 2389 1 0; 72 1681 1233 1717 36587 572 0; 0 51 2 12 1437 2826 0;
        0 2 6 1245 178 0 0"""
    ),
    "nn": _rows(
        """2421 1492 506 268 4668 219 421; 633 3179 691 47 649 41 7; 44 298 11630 20 629 2 0;
        71 44 32 5395 1218 20 42; 1085 825 2403 1919 34719 832 79; 73 15 16 9 982 3230 3;
        7 0 0 143 3 0 1278"""
    ),
}
# Its Table 13: accuracy, precision and recall, in per cent, for each attribute.
ATTRIBUTES_2020 = _rows(
    """89.3 76.9 84.5 93.9 81.7 96.4 82.5 96.9 92.0 79.1 90.3 76.2 71.7 85.2 91.3 98.3 90.2 100 100;
    79.0 82.8 83.4 80.4 85.6 76.7 86.3 0 92.8 81.6 91.9 48.7 60.4 74.3 88.8 98.8 95.4 0 0;
    82.1 70.3 92.0 73.1 83.9 68.7 72.0 0 98.5 92.4 36.2 37.2 63.0 26.8 74.2 49.5 41.0 0 0"""
)
# The 2021 paper's section 4.2, in bits: the entropy, what the step leaves of it, the difference.
INFORMATION_2021 = (2.44, 1.55, 0.89)
