"""The commands that save labelling: `suggest`, `find` and `add-classes`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from lara_jax.answers import suggest as questions
from lara_jax.answers.search import Match, Search
from lara_jax.app.pages.tables import Row, to_csv
from lara_jax.recognizer import Recognizer
from lara_jax.run import Run
from lara_jax.store import files
from lara_jax.store.workdir import Workdir
from lara_jax.training.codebook import from_file
from tfds_lara.catalog import INDEX, Catalog, scan
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats import answers
from tfds_lara.names import listing
from tfds_lara.preparing import open_catalog
from tfds_lara.tables import read_header

_EXAMPLE = re.compile(r"(.+):\s*(\d+)\s*[-:]\s*(\d+)\s*")
_log = logging.getLogger(__name__)


def suggest(data: Path, workdir: str | None, count: int, out: Path, seed: int) -> None:
    _check_replaceable(out, questions.Question._fields)
    recognizer, catalog, dataset = _open(data, workdir)
    asked = [(e.name, one.frame) for e in catalog.entries for one in e.answers if not one.activity]
    in_folder = out.resolve().parent == data.resolve() and answers.FILE_NAME.fullmatch(out.name)
    if (
        in_folder and out.exists()
    ):  # Its questions are about to be replaced, so they were never put.
        names = [summary.name for summary in dataset.summaries]
        pending = zip(names, answers.read_answers([File(out)], names)[0], strict=True)
        asked = sorted(set(asked) - {(name, one.frame) for name, own in pending for one in own})
    chosen = questions.suggest(dataset, count, recognizer, asked=asked, seed=seed)
    if not chosen:
        raise InputError("there is nothing left to ask: all time has a person's label")
    if len(chosen) < count:
        _log.warning("only %d moments are left to ask about", len(chosen))
    _write(out, questions.Question._fields, chosen)
    place = "" if in_folder else f", and save it beside {INDEX} with a name such as answers1.csv"
    _log.info("Add a column 'class' with the answers%s.", place)


def find(
    data: Path, workdir: str | None, like: str | None, attributes: str | None, count: int, out: Path
) -> None:
    if (like is None) == (attributes is None):
        raise InputError("give either --like=RECORDING:START-END or --attributes=NAME,NAME")
    if not (example := _EXAMPLE.fullmatch(like or "")) and like is not None:
        raise InputError(f"--like is '{like}'; give a recording and frames, as in anna:1200-1350")
    _check_replaceable(out, Match._fields)
    recognizer, _, dataset = _open(data, workdir)
    search = Search(dataset, recognizer)
    if example:
        found = search.like(example[1], int(example[2]), int(example[3]), count)
    else:
        found = search.having(attributes or "", count)
    _write(out, Match._fields, found)


def add_classes(workdir: str, codebook: Path, out: str) -> None:
    recognizer = Recognizer.load(workdir)
    Workdir(out).check_new()
    before, attributes = recognizer.model.spec, recognizer.model.spec.attribute_names
    if not attributes:
        raise InputError("this model has no attributes, so a new class needs labels: train --init")
    codes, names = from_file(codebook, before.class_names, attributes)
    for label, *flags in codes.tolist():
        if [label, *flags] not in map(list, before.codes):
            held = [name for name, flag in zip(attributes, flags, strict=True) if flag]
            recognizer = recognizer.with_class(names[label], held)
    if recognizer.model.spec is before:
        raise InputError(f"the model has every row of {codebook} already")
    recognizer.save(out)
    new = names[len(before.class_names) :]
    _log.info("wrote %s; its new classes: %s", out, listing(new) or "none, only further vectors")


def _open(data: Path, workdir: str | None) -> tuple[Recognizer | None, Catalog, Dataset]:
    recognizer, data = Recognizer.load(workdir) if workdir else None, data.resolve()
    run = recognizer.run if recognizer else Run()
    catalog = scan(data, run.modality)
    return recognizer, catalog, open_catalog(data, catalog, run.modality, run.split_seed)


def _check_replaceable(out: Path, columns: Sequence[str]) -> None:
    """Only a file that holds no more than we wrote, as it may have a person's answers."""
    if out.is_dir():
        raise InputError(f"--out is the folder {out}: name a file")
    if out.is_file() and out.stat().st_size:
        try:
            header = read_header(File(out), keys=columns[:1])
            ours = header.names == tuple(columns) and all(
                len(r) <= len(columns) for r in header.sample
            )
        except InputError:
            ours = False
        if not ours:
            raise InputError(f"{out} holds answers or other data: choose another --out")


def _write(out: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    files.write_bytes(out, to_csv(columns, rows))
    _log.info("wrote %d rows to %s", len(rows), out)
