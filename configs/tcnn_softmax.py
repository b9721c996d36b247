"""The 2020 paper's tCNN with a softmax over classes in place of attributes.

python train.py --config=configs/tcnn_softmax.py --data="OMoCap data.zip"
"""

from ml_collections import ConfigDict

from lara_jax.config import load


def get_config() -> ConfigDict:
    config = load("tcnn_attr")
    config.head = "classes"
    return config
