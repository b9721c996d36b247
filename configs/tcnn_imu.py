"""The tCNN-IMU, with a branch for each limb, on LARa's inertial units.

python train.py --config=configs/tcnn_imu.py --data="IMU data.zip"
"""

from ml_collections import ConfigDict

from lara_jax.config import load


def get_config() -> ConfigDict:
    config = load("tcnn_attr_imu")
    config.network, config.scaling = "tcnn_imu", "deviations"
    return config
