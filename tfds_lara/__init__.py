"""Files to recordings to TFDS records. Importing this package registers the builder `lara`."""

from tfds_lara.builder import Lara
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.preparing import prepare
from tfds_lara.reading import read_recording
from tfds_lara.recording import Recording

__all__ = ["Dataset", "InputError", "Lara", "Recording", "prepare", "read_recording"]
