"""The recommended network, for any data. Its sizes follow from the rate and amount of the data.

python train.py --config=configs/tcn.py --data=DIR

docs/accuracy.md has its scores and times.
"""

from ml_collections import ConfigDict

from lara_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.network, config.head = "tcn", "both"
    config.other = True
    config.window = config.stride = None  # A tenth of a second.
    config.scaling, config.cues, config.long_context = "robust", True, True
    config.augment.noise = 0.0
    config.augment.gain = config.augment.offset = 0.15
    config.augment.rotation = 0.12
    config.augment.speed = config.augment.sensor_dropout = 0.25
    config.dropout, config.input_dropout, config.neighbours = 0.15, 0.25, 10
    config.optimizer, config.learning_rate, config.schedule = "muon", 7e-3, "anneal"
    config.weight_decay = 0.1
    config.batch_size, config.run_length = 2048, None
    config.epochs, config.steps_a_segment, config.min_steps = 115.0, 3.0, 3000
    config.final_fit, config.round_steps = 0.6, 300
    config.patience = 0
    return config
