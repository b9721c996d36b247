"""Settings and fixtures for all tests, the docs' examples among them."""

import dataclasses
import os
from pathlib import Path
from unittest import mock

# The tests' programs are small, so compiling them costs more than running them. And with a worker
# on each core, a library's waiting threads only take time from the other worker.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# With a data set's scaling as an argument and no constant, other tests reuse the program.
os.environ.setdefault("JAX_EMBEDDED_CONSTANTS_MAX_BYTES", "4")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import hypothesis
import jax
import pytest

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The files that train come first, so that all workers end together on quick ones."""
    quick = {"kernels", "decoders", "study", "tfds_lara", "docs"}
    items.sort(
        key=lambda item: (item.path.parent.name in quick, item.path.parent.name != "training")
    )


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keeps records and compiled programs out of the user's home, and shares the programs."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["TFDS_DATA_DIR"] = str(own / "records")
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")
    jax.config.update("jax_compilation_cache_dir", str(shared / "cache" / "lara-jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    """A test that forgets `--data` must fail, not fetch LARa."""
    from tfds_lara import lara

    for name, modality in lara.MODALITIES.items():
        monkeypatch.setitem(lara.MODALITIES, name, dataclasses.replace(modality, archive=None))


@pytest.fixture(scope="session")
def real_data():
    path = Path(__file__).parent.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the real data is not beside the repository")
    return path


@pytest.fixture
def strict():
    """Refuses silent broadcasting and silent changes of dtype."""
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A small recording folder. Tests that change it take a copy."""
    from tests.support import write_folder

    return write_folder(tmp_path_factory.mktemp("data") / "folder")


@pytest.fixture(scope="session")
def packer():
    """A tiny TCN for `tests.wearers`, with the class `other`."""
    from lara_jax import fit
    from tests.support import tiny
    from tests.wearers import shift

    return fit([shift(seed) for seed in range(1, 6)], tiny("tcn", other=True, steps=200))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, folder):
    """The workdir of a tiny TCN, evaluated with every experiment."""
    from lara_jax.app.evaluate import evaluate
    from lara_jax.training.loop import train
    from tests.support import tiny

    workdir = tmp_path_factory.mktemp("runs") / "tcn"
    train(tiny("tcn"), workdir, folder)
    with mock.patch("lara_jax.evaluation.experiments.REPEATS", 3):
        evaluate(workdir, refit=True, paper=True, classes_by_step=True, step_noise=True)
    return workdir
