"""The attribute tCNN on LARa's inertial units.

python train.py --config=configs/tcnn_attr_imu.py --data="IMU data.zip"
"""

from ml_collections import ConfigDict

from lara_jax.config import load


def get_config() -> ConfigDict:
    config = load("tcnn_attr")
    config.modality = "mbientlab"
    config.window, config.stride = 100, 12
    return config
