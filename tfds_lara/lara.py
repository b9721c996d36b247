"""Facts about the LARa data set: names, channels, splits and archives."""

import dataclasses
import re

CLASSES = (
    "Standing",
    "Walking",
    "Cart",
    "Handling(upwards)",
    "Handling(centred)",
    "Handling(downwards)",
    "Synchronization",
)
NONE_CLASS = len(CLASSES)

ATTRIBUTES = (
    *("I-A_GaitCycle", "I-B_Step", "I-C_StandingStill"),
    *("II-A_Upwards", "II-B_Centred", "II-C_Downwards", "II-D_NoIntentionalMotion"),
    *("II-E_TorsoRotation", "III-A_Right", "III-B_Left", "III-C_NoArms"),
    *("IV-A_BulkyUnit", "IV-B_HandyUnit", "IV-C_UtilityAux", "IV-D_Cart", "IV-E_Computer"),
    *("IV-F_NoItem", "V-A_None", "VI-A_Error"),
)

ERROR_ATTRIBUTE = ATTRIBUTES[-1]

_LIMB = ("collar", "elbow", "femur", "foot", "humerus", "tibia", "toe", "wrist", "wrist end")
REFERENCE_SEGMENT = "lower back"
SEGMENTS = (
    *("head", "head end"),
    *(f"L {part}" for part in _LIMB),
    REFERENCE_SEGMENT,
    *(f"R {part}" for part in _LIMB),
    "root",
)
AXES = ("RX", "RY", "RZ", "TX", "TY", "TZ")
REFERENCE_CHANNELS = tuple(f"{REFERENCE_SEGMENT}_{axis}" for axis in AXES)

_ARM, _LEG = "(collar|elbow|humerus|wrist)", "(femur|foot|tibia|toe)"
_LIMBS = {
    "LA": f"^L {_ARM}|^LA_|_L$",
    "LL": f"^L {_LEG}|^LL_",
    "N": "^head|^root|^N_|_T$",
    "RA": f"^R {_ARM}|^RA_|_R$",
    "RL": f"^R {_LEG}|^RL_",
}

FILE_NAME = re.compile(
    r"(?P<scenario>L\d\d)_(?P<subject>S\d\d)_(?P<take>R\d\d)(_A\d+_N\d+)?", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Archive:
    """A v1 download. Third parties recorded the checksums."""

    url: str
    algorithm: str
    checksum: str


@dataclasses.dataclass(frozen=True)
class Modality:
    """One kind of sensor. People who are not named here train."""

    channels: tuple[str, ...]
    rate_hz: float
    validation: tuple[str, ...]
    test: tuple[str, ...]
    archive: Archive | None = None

    @property
    def limbs(self) -> dict[str, tuple[str, ...]]:
        """The channels of each limb that has any, as the tCNN-IMU's branches take them."""
        limbs = {
            limb: tuple(c for c in self.channels if re.search(own, c))
            for limb, own in _LIMBS.items()
        }
        return {limb: channels for limb, channels in limbs.items() if channels}

    def split(self, subject: str) -> str:
        if subject in self.test:
            return "test"
        return "validation" if subject in self.validation else "train"


_ZENODO = "https://zenodo.org/api/records/3862782/files/{}%20data.zip/content"

MODALITIES = {
    "mocap": Modality(
        channels=tuple(f"{s}_{axis}" for s in SEGMENTS if s != REFERENCE_SEGMENT for axis in AXES),
        rate_hz=200.0,
        validation=("S05", "S11", "S12"),
        test=("S06", "S13", "S14"),
        archive=Archive(_ZENODO.format("OMoCap"), "md5", "9055d879ec6c0e63a8e3190276f06a66"),
    ),
    "mbientlab": Modality(
        channels=tuple(
            f"{place}_{sensor}{axis}"
            for place in ("LA", "LL", "N", "RA", "RL")
            for sensor in ("Accelerometer", "Gyroscope")
            for axis in "XYZ"
        ),
        rate_hz=100.0,
        validation=("S11", "S12"),
        test=("S13", "S14"),
        archive=Archive(
            _ZENODO.format("IMU"),
            "sha512",
            "3609fc9f610aec8aa01b6aa0c4c63927ccb309b68a89dab625e1673dd9724fe8"
            "da94a2c42466ee4976ebd96c72b9ef337cdc837fbc944b69172e76d7887ca868",
        ),
    ),
    "motionminers": Modality(
        channels=tuple(
            f"{sensor}{axis}_{place}"
            for place in "LTR"
            for sensor in ("Acc", "Gyr", "Mag")
            for axis in "XYZ"
        ),
        rate_hz=100.0,
        validation=("S11", "S12"),
        test=("S13", "S14"),
    ),
}


def scenario(name: str) -> str:
    """The scenario performed in a recording. S01 to S06 did only the first, whatever the name."""
    parts = FILE_NAME.match(name.upper())
    return parts["scenario"] if parts and parts["subject"] > "S06" else "L01"
