"""What each command does. Each imports only what it needs, as imports are most of a short run."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from tfds_lara.errors import InputError


@contextlib.contextmanager
def console() -> Iterator[None]:
    """Shows our own log above any progress bar, and keeps the libraries' chatter out."""
    for library in ("absl", "asyncio"):  # asyncio repeats each failed read of a damaged checkpoint.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_loop_closed
    log = logging.getLogger("lara_jax")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    with logging_redirect_tqdm([log]):
        yield


def _unless_loop_closed(unraisable: Any) -> None:
    # When a checkpoint fails, each write still under way reports to an event loop that is gone.
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def check(data: Path, modality: str) -> int:
    from tfds_lara.check import check as check_source

    lines, problems = check_source(data, modality)
    print(*lines, "", *(f"problem: {problem}" for problem in problems), sep="\n")
    print(f"{len(problems)} problem(s)" if problems else "no problems")
    return int(bool(problems))


def train(
    config: str,
    overrides: dict[str, str],
    data: Path | None,
    workdir: Path | None,
    distributed: bool,
    coordinator: str | None,
    hosts: int | None,
    host: int | None,
) -> None:
    import jax

    from lara_jax.config import load

    loaded = load(config, overrides)
    if distributed or coordinator:
        try:
            # Its own handler would swallow the SIGTERM that training saves on.
            jax.config.update("jax_enable_preemption_service", False)
            jax.distributed.initialize(coordinator, hosts, host)
        except ValueError as error:
            raise InputError(
                f"{error} Outside a cluster, give --coordinator, --hosts and --host"
            ) from None
    keep_compilations()
    from lara_jax.training import loop

    loop.train(loaded, workdir or Path("runs", Path(config).stem), data)


def eval(**options: Any) -> None:  # noqa: A001 (the command's name)
    keep_compilations()
    from lara_jax.evaluation.evaluate import evaluate
    from lara_jax.reports.results import format_evaluation

    print(format_evaluation(evaluate(**options)))


def cross_validate(
    config: str, overrides: dict[str, str], workdir: Path | None, **options: Any
) -> None:
    keep_compilations()
    from lara_jax.config import load
    from lara_jax.evaluation import cross_validation
    from lara_jax.reports.results import format_summary

    if options["seeds"] < 1:
        raise InputError("--seeds must be at least 1")
    workdir = workdir or Path("runs", f"{Path(config).stem}_cross")
    print(
        format_summary(cross_validation.cross_validate(load(config, overrides), workdir, **options))
    )


def predict(files: list[Path], workdir: Path, out: Path | None, **options: Any) -> int:
    keep_compilations()
    from lara_jax.recognizer import Recognizer

    recognizer = Recognizer.load(workdir)
    if files == [Path("-")]:
        from lara_jax.prediction.follow import follow

        follow(recognizer, sys.stdin.buffer, sys.stdout, **options)
        return 0
    if out is None:
        raise InputError("give --out, the folder to write the predictions to")
    from lara_jax.prediction.batch import predict_files

    return int(bool(predict_files(recognizer, files, out, **options)))


def import_torch(**options: Any) -> None:
    from lara_jax.torch_import import import_checkpoint

    import_checkpoint(**options)


def demo(workdir: Path) -> None:
    keep_compilations()
    from lara_jax.demo import run_demo

    run_demo(workdir)


def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has set it up."""
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(home / "lara-jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
