"""The 2020 paper's attribute tCNN on LARa's motion capture, trained the fast way.

python train.py --config=configs/tcnn_attr.py --data="OMoCap data.zip"
"""

from ml_collections import ConfigDict

from lara_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.window, config.stride = 200, 25
    config.head = "attributes"
    config.scaling = "range"
    config.augment.noise = 0.01
    config.dropout = 0.5
    config.optimizer, config.learning_rate = "rmsprop", 1e-5
    config.batch_size = 400
    config.patience = 5
    return config
