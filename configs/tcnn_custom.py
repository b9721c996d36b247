"""The tCNN with a recipe for small data sets. Set the window to a few seconds of frames.

python train.py --config=configs/tcnn_custom.py --data=DIR --config.window=128 --config.stride=16

docs/accuracy.md has its scores.
"""

from ml_collections import ConfigDict

from lara_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.window, config.stride = 128, 16
    config.filters = 16
    config.labels = "centre"
    config.scaling = "standard"
    config.augment.noise = 0.05
    config.augment.gain = config.augment.offset = config.augment.rotation = 0.1
    config.augment.speed = 0.2
    config.dropout = 0.1
    config.optimizer, config.learning_rate, config.schedule = "adamw", 2e-3, "anneal"
    config.batch_size, config.run_length = 128, 4
    config.steps = 1000
    config.patience = 0
    return config
