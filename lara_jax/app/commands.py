"""What each command does. Each imports only what it needs, as imports are most of a short run."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import jax

from lara_jax.app.compilations import keep_compilations
from tfds_lara.errors import InputError


def check(data: Path, modality: str, pictures: Path | None) -> int:
    from tfds_lara.check import check as check_source

    if pictures:
        from lara_jax.app.pages.picture import draw

        lines, problems = check_source(data, modality, look=lambda one: draw(one, pictures))
        lines += [f"drew each recording that was read in {pictures}"] * pictures.exists()
    else:
        lines, problems = check_source(data, modality)
    print(*lines, "", *(f"problem: {problem}" for problem in problems), sep="\n")
    print(f"{len(problems)} problem(s)" if problems else "no problems")
    return int(bool(problems))


def train(
    config: str | None,
    overrides: dict[str, str],
    data: Path | None,
    workdir: str | None,
    init: str | None,
    **cluster: Any,
) -> None:
    if not (config or init):
        raise InputError("flag --config is required, such as --config=tcn")
    if init and not workdir:
        raise InputError("with --init, give --workdir: the folder for the new model")
    if cluster["distributed"] or cluster["coordinator"]:
        from lara_jax.training.hosts import own_gpus

        try:
            # Its own handler would swallow the SIGTERM that training saves on.
            jax.config.update("jax_enable_preemption_service", False)
            place = (cluster["coordinator"], cluster["hosts"], cluster["host"])
            jax.distributed.initialize(*place, own_gpus())
        except ValueError as error:
            advice = "Outside a cluster, give --coordinator, --hosts and --host"
            raise InputError(f"{error} {advice}") from None
    keep_compilations()
    from lara_jax.training import loop

    chosen = loop.config_for(config, overrides, init)
    loop.train(chosen, workdir or Path("runs", Path(str(config)).stem), data, init)


def suggest(**options: Any) -> None:
    keep_compilations()
    from lara_jax.app import labelling

    labelling.suggest(**options)


def find(**options: Any) -> None:
    keep_compilations()
    from lara_jax.app import labelling

    labelling.find(**options)


def add_classes(**options: Any) -> None:
    from lara_jax.app import labelling

    labelling.add_classes(**options)


def annotate(**options: Any) -> None:
    from lara_jax.app.annotation.server import serve

    serve(**options)


def eval(**options: Any) -> None:  # noqa: A001 (the command's name)
    keep_compilations()
    from lara_jax.app.evaluate import evaluate
    from lara_jax.app.pages.score_tables import format_scores

    print(format_scores(evaluate(**options)))


def cross_validate(
    config: str, overrides: dict[str, str], workdir: str | None, **options: Any
) -> None:
    keep_compilations()
    from lara_jax.app import cross_validation
    from lara_jax.config import load

    workdir = workdir or f"runs/{Path(config).stem}_cross"
    print(cross_validation.cross_validate(load(config, overrides), workdir, **options).text())


def predict(files: list[Path], workdir: str, out: Path | None, screen: bool, **options: Any) -> int:
    keep_compilations()
    from lara_jax.recognizer import Recognizer

    decoding = {name: options.pop(name) for name in ("decoder", "rate_hz", "step_error")}
    if (rate_hz := decoding["rate_hz"]) is not None and not 0 < rate_hz < float("inf"):
        raise InputError(f"--rate-hz is {rate_hz}; it must be above 0")
    recognizer = Recognizer.load(workdir)
    recognizer = recognizer if screen else dataclasses.replace(recognizer, profile=None)
    if files == [Path("-")]:
        from lara_jax.app.follow import follow

        if wished := [name.replace("_", "-") for name, value in options.items() if value]:
            raise InputError(f"--{wished[0]} is for a study of files, not for standard input")
        follow(recognizer, sys.stdin.buffer, sys.stdout, **decoding)
        return 0
    if out is None:
        raise InputError("give --out, the folder to write the predictions to")
    from lara_jax.app.predict import predict_files
    from lara_jax.app.study_report import Wishes

    return int(bool(predict_files(recognizer, files, out, **decoding, wishes=Wishes(**options))))


def export(workdir: str, out: Path) -> None:
    from lara_jax.export import export as to_bytes
    from lara_jax.recognizer import Recognizer
    from lara_jax.store.files import write_bytes

    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}; name a file that ends in .onnx")
    write_bytes(out, to_bytes(Recognizer.load(workdir)))
    print(f"wrote {out}")


def papers(config: str, overrides: dict[str, str], data: Path, workdir: str) -> None:
    keep_compilations()
    from lara_jax.app.papers import reproduce
    from lara_jax.config import load

    print(reproduce(load(config, overrides), data, workdir))


def import_torch(files: list[Path], **options: Any) -> None:
    from lara_jax.app.torch_import import import_checkpoint

    import_checkpoint(files[0], **options)


def demo(workdir: Path) -> None:
    keep_compilations()
    from lara_jax.app.demo import run_demo

    run_demo(workdir)
