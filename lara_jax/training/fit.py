"""From recordings to a model that is ready to use, without a file."""

from collections.abc import Iterable

from ml_collections import ConfigDict

from lara_jax import config as configs
from lara_jax.model import Model
from lara_jax.recognizer import Recognizer
from lara_jax.training.course import Course
from lara_jax.training.finishing import profile_for
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.recording import Recording
from tfds_lara.splits import for_training


def fit(
    recordings: Recording | Iterable[Recording],
    config: str | ConfigDict = "tcn",
    init: Recognizer | None = None,
) -> Recognizer:
    """Trains a network and fits its decoders.

    A fifth of the people, or of the time, validates; unless the labels are mostly single frames.

    Args:
      config: a preset's name, the path of a config file, or a config.
      init: a model to start from. Its channels, scaling, network and classes stay.
    """
    if not isinstance(config, str | ConfigDict) or not isinstance(init, Recognizer | None):
        raise InputError("fit takes recordings, a preset's name or a ConfigDict, and a Recognizer")
    config = configs.load(config) if isinstance(config, str) else configs.checked(config)
    dataset = for_training(Dataset.of(recordings, "train"), config.split_seed)
    course = Course.of(config, dataset, init)
    for progress in course.trainer.run(course.first_state(), [], course.swap):
        if progress.model:
            kept = progress.model
    model = Model.from_arrays(course.spec, kept.arrays())
    profile = profile_for(course.spec, course.dataset)
    return Recognizer(model, course.decoders(model), course.run, profile, course.memory())
