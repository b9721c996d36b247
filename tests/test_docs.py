"""Runs the docs' examples, with short training. Those in doctest form run as doctests."""

import re
import runpy
import shlex
import shutil

import numpy as np
import pytest

from lara_jax import cli, config
from tests.support import ROOT, finish, start, write_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need LARa, a checkpoint or a cluster, or have a test of their own. Their flags must parse.
ONLY_PARSED = re.compile(r"annotate|demo|papers|import-torch|OMoCap|tcnn_attr")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in found if not block.startswith(">>>")]


def commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if found := re.match(r"(?:lara-jax (\S+)|python (train)\.py)(?! \.\.\.)(.*)", line):
            yield [found[1] or found[2], *shlex.split(found[3], comments=True)]


def _for_answers(path):
    """The folder `shifts`, with answers alone, and attributes for the guide's labels."""
    answers, new_classes = blocks(ROOT / "docs" / "answers.md", "csv")
    shutil.copytree(
        path / "my_recordings", path / "shifts", ignore=shutil.ignore_patterns("*_labels*")
    )
    (path / "shifts" / "answers0.csv").write_text(answers)
    (path / "new_classes.csv").write_text(new_classes)
    for labels in (path / "my_recordings").glob("*_labels.csv"):
        rows = zip(labels.read_text().split(), ("moving,low", "1,0", "0,1"), strict=True)
        labels.write_text("\n".join(map(",".join, rows)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The guide's folder and model. Training is cut short."""
    path, checked = tmp_path_factory.mktemp("home"), config.checked
    (data := path / "my_recordings").mkdir()
    people = ("anna", "ben", "cem")
    write_rows(
        data / "recordings.csv", [("recording", "rate_hz"), *((name, 50) for name in people)]
    )
    for number, name in enumerate(people):
        frames = (
            np.random.default_rng(number).normal(size=(910, 3)) + (np.arange(910) > 420)[:, None]
        )
        write_rows(data / f"{name}.csv", [("acc_x", "acc_y", "acc_z"), *frames])
        (data / f"{name}_labels.csv").write_text(blocks(ROOT / "docs" / "guide.md", "csv")[2])
    _for_answers(path)
    (path / "configs").symlink_to(ROOT / "configs")
    for name in ("monday", "tuesday", "new_shift"):
        shutil.copy(data / "anna.csv", path / f"{name}.csv")
    write_rows(path / "recordings.csv", [("recording", "rate_hz"), ("new_shift", 50)])

    def shortened(full):
        full.update(steps=20, width=8, blocks=2, optimizer="adamw", batch_size=64, run_length=16)
        return checked(full)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "checked", shortened)
        patch.chdir(path)
        assert (
            cli.main(["train", "--config=tcn", "--data=my_recordings", "--workdir=runs/mine"]) == 0
        )
        shutil.copytree("runs/mine", "runs/attributes")
        yield path


def test_the_examples_run(home):
    ran = 0
    for page in PAGES:
        for words in commands(page):
            cli._parse(["", *words])
            assert ONLY_PARSED.search(" ".join(words)) or cli.main(words) == 0, words
            ran += 1
        (script := home / f"{page.stem}_examples.py").write_text("\n".join(blocks(page, "python")))
        runpy.run_path(str(script), run_name="__main__")
    assert ran > 15
    assert all(
        (home / "runs" / name / "decoders.npz").exists() for name in ("arrays", "small", "two")
    )


def test_the_librarys_examples_are_short():
    arrays, own, _ = blocks(ROOT / "docs" / "library.md", "python")
    assert len(arrays.splitlines()) <= 10
    assert len(own.splitlines()) <= 30


def test_importing_the_package_is_enough_to_reach_its_modules():
    finish(start("-c", "import lara_jax as l; l.training.loop.train, l.config.load, l.fit"))


def test_the_readme_and_the_package_ask_for_the_tested_python():
    tested = (ROOT / ".python-version").read_text().strip()
    assert f'requires-python = ">={tested}"' in (ROOT / "pyproject.toml").read_text()
    assert f"python{tested} -m venv" in (ROOT / "README.md").read_text()
