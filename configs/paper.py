"""The 2020 paper's settings, exactly. `tcnn_attr` is the same network, and far quicker to train.

lara-jax papers --data="OMoCap data.zip"
"""

from ml_collections import ConfigDict

from lara_jax.config import load


def get_config() -> ConfigDict:
    config = load("tcnn_attr")
    config.run_length = 1
    config.precision = "float32"
    config.labels = "authors"
    config.spare_outputs = 1  # The softmax has a unit for None, which no window trains.
    config.stop_by = "nn"
    return config
