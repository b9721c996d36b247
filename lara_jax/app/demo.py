"""The whole product on a simulated shift."""

import logging
import shlex
from pathlib import Path

from lara_jax import config
from lara_jax.app.evaluate import evaluate
from lara_jax.app.pages.score_tables import format_scores
from lara_jax.app.predict import predict_files
from lara_jax.recognizer import Recognizer
from lara_jax.store.workdir import Workdir
from lara_jax.training.loop import train
from tfds_lara import lara
from tfds_lara.catalog import SIMULATED_MARK
from tfds_lara.simulate import write_shift

_log = logging.getLogger(__name__)

_FRAMES = 12_000
_SHORT_RUN = {"steps": "250", "batch_size": "1024", "run_length": "128", "width": "32"}
_SHORT_RUN |= {"augment.rotation": "0"}  # Simulated people all face the same way.


def run_demo(workdir: Path) -> None:
    """The simulated files go beside the workdir, as `WORKDIR_data`."""
    data = Path(f"{Workdir(workdir).path}_data")
    if not (data / SIMULATED_MARK).exists():
        Workdir(data).check_new()
        _log.info("simulating a shift in %s", data)
        write_shift(data, frames=_FRAMES)
    train(config.load("tcn", _SHORT_RUN), workdir, data)
    print(format_scores(evaluate(workdir)))
    people = [data / subject for subject in lara.MODALITIES["mocap"].test]
    predict_files(Recognizer.load(workdir), people, workdir / "study")
    print("To see and label this data in a browser:")
    print(shlex.join(["lara-jax", "annotate", f"--data={data}", f"--workdir={workdir}"]))
