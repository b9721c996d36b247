"""The `lara-jax` command's flags. The work is in `commands`, which is slow to import."""

import argparse
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

_DATA = "a LARa zip, an unpacked LARa folder or a recording folder"
_OVERRIDES = "Set any field of the config with --config.FIELD=VALUE."


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    flags, rest = parser.parse_known_args(arguments)
    if "config" in flags:
        flags.overrides = _overrides(rest, parser)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")

    # Imports make many objects that last; collecting among them is a tenth of a short run.
    gc.set_threshold(200_000)
    from lara_jax import commands
    from tfds_lara.errors import InputError

    options = vars(flags)
    command = getattr(commands, options.pop("command").replace("-", "_"))
    try:
        with commands.console():
            return command(**options) or 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _overrides(rest: list[str], parser: argparse.ArgumentParser) -> dict[str, str]:
    overrides, words = {}, iter(rest)
    for word in words:
        if not word.startswith("--config."):
            parser.error(f"unrecognized argument: {word}")
        field, equals, value = word.removeprefix("--config.").partition("=")
        overrides[field] = value if equals else next(words, "")
    return overrides


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lara-jax", description="Recognises what a worker is doing.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )

    demo = add("demo", "Simulate a shift, train, evaluate and report. Downloads nothing.")
    demo.add_argument("--workdir", type=Path, default=Path("runs/demo"), help="default: runs/demo")

    check = add("check", "Show what a data set holds, and every problem in it.")
    check.add_argument("--data", type=Path, required=True, help=_DATA)
    check.add_argument("--modality", default="mocap", help="which of LARa's, if there are several")

    train = add("train", "Train a network, or resume its training.", _OVERRIDES)
    folds = add("cross-validate", "Train and score over seeds and folds of people.", _OVERRIDES)
    for command in (train, folds):
        command.add_argument("--config", required=True, help="a preset, such as tcn, or a file")
        command.add_argument("--data", type=Path, help=f"{_DATA}; without it, LARa is downloaded")
        command.add_argument("--workdir", type=Path, help="default: runs/ and the config's name")
    train.add_argument(
        "--distributed", action="store_true", help="join the other hosts of a cluster"
    )
    train.add_argument(
        "--coordinator", metavar="HOST:PORT", help="the first host, outside a cluster"
    )
    train.add_argument("--hosts", type=int, help="with --coordinator: how many hosts there are")
    train.add_argument("--host", type=int, help="with --coordinator: which one this is, from 0")
    folds.add_argument("--seeds", type=int, default=1, help="how many seeds; default: 1")
    folds.add_argument("--folds", type=int, default=0, help="default: the data's own splits")

    evaluate = add("eval", "Fit the decoders on the validation people, and score them.")
    evaluate.add_argument("--workdir", type=Path, required=True)
    evaluate.add_argument("--data", type=Path, help=f"{_DATA}; default: the run's own")
    evaluate.add_argument("--split", choices=("train", "validation", "test"), default="test")
    evaluate.add_argument("--transitions", type=Path, help="a CSV file of allowed steps: from,to")
    evaluate.add_argument("--classes-by-step", action="store_true", help="add the paper's Table 1")
    evaluate.add_argument("--step-noise", action="store_true", help="add the paper's Figure 5")
    for command in (evaluate, folds):
        command.add_argument("--paper", action="store_true", help="add the paper's plain decoders")

    predict = add("predict", "Label recordings, and write a time study of them.")
    predict.add_argument(
        "files", type=Path, nargs="+", help="files or folders; - follows standard input"
    )
    predict.add_argument("--workdir", type=Path, required=True)
    predict.add_argument("--out", type=Path, help="the folder to write to; not needed with -")
    predict.add_argument("--decoder", help="default: the best on the validation people")
    predict.add_argument("--rate-hz", type=float, help="the files' rate, if nothing else gives it")
    predict.add_argument(
        "--step-error", type=float, help="the share of wrong steps; default: estimated"
    )

    imported = add("import-torch", "Turn one of the LARa authors' checkpoints into a workdir.")
    imported.add_argument("file", type=Path)
    imported.add_argument("--workdir", type=Path, required=True)
    imported.add_argument(
        "--scaling",
        type=Path,
        help="a CSV file of channel,min,max; default: pretrained_scaling.csv beside FILE",
    )
    imported.add_argument("--codebook", type=Path, help="needed if the checkpoint has no att_rep")
    return parser


if __name__ == "__main__":
    sys.exit(main())
