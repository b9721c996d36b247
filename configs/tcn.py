"""The recommended network, for any data. Its sizes follow from the rate and amount of the data.

python train.py --config=configs/tcn.py --data=DIR

docs/accuracy.md has its scores and times.
"""

from ml_collections import ConfigDict

from lara_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.network, config.head = "tcn", "both"
    config.window = config.stride = None  # A tenth of a second.
    config.scaling = "standard"
    config.augment.noise = 0.0
    config.augment.gain = config.augment.offset = 0.15
    config.augment.channel_dropout = 0.3
    config.augment.rotation = 0.12
    config.augment.speed = 0.25
    config.dropout, config.neighbours = 0.15, 10
    config.optimizer, config.learning_rate, config.schedule = "muon", 1e-2, "anneal"
    config.weight_decay = 0.1
    config.batch_size, config.run_length = 8 * 256, 256
    config.epochs, config.min_steps = 30.0, 2400
    config.patience = 0
    return config
