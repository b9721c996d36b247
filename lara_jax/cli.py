"""The `lara-jax` command's flags. The work is in `app.commands`, which is slow to import."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from absl import app, flags


class _Flag(NamedTuple):
    parser: flags.ArgumentParser
    help: str
    default: Any = None
    required: bool = False


class _Command(NamedTuple):
    summary: str
    flags: dict[str, _Flag]
    operands: str = ""


class _PathParser(flags.ArgumentParser):
    def parse(self, argument: str) -> Path:
        # A shell leaves the tilde in `--flag=~/x`. `Path.expanduser` raises on a name like `~x`.
        return Path(os.path.expanduser(argument))  # noqa: PTH111


_TEXT: flags.ArgumentParser[str] = flags.ArgumentParser()
_PATH, _SWITCH = _PathParser(), flags.BooleanParser()
_DATA = "a LARa zip, an unpacked LARa folder or a recording folder"
_WORKDIR = {"workdir": _Flag(_TEXT, "the model's directory", required=True)}
_PAPER = {"paper": _Flag(_SWITCH, "add the 2021 paper's plain decoders", False)}
_TRAINING = {
    "config": _Flag(
        _TEXT, "a preset, such as tcn, or a file; --config.FIELD=VALUE sets a field", required=True
    ),
    "data": _Flag(
        _PATH, f"{_DATA}; by default that of a run that goes on, or else LARa, downloaded"
    ),
    "workdir": _Flag(_TEXT, "a folder or gs://bucket/run; by default runs/ and the config's name"),
}
_SEARCHING = {
    "data": _Flag(_PATH, _DATA, required=True),
    "workdir": _Flag(_TEXT, "a model's directory, if there is one yet"),
    "out": _Flag(_PATH, "the CSV file to write", required=True),
}

_COMMANDS = {
    "demo": _Command(
        "Simulate a shift, train, evaluate and report. Downloads nothing.",
        {"workdir": _Flag(_PATH, "where to put the run", "runs/demo")},
    ),
    "check": _Command(
        "Show what a data set holds, and every problem in it.",
        {
            "data": _Flag(_PATH, _DATA, required=True),
            "modality": _Flag(_TEXT, "which of LARa's, if there are several", "mocap"),
            "pictures": _Flag(_PATH, "a folder to draw each recording's signals and labels in"),
        },
    ),
    "train": _Command(
        "Train a network and fit its decoders, or resume that.",
        {
            **_TRAINING,
            "config": _TRAINING["config"]._replace(required=False),
            "init": _Flag(_TEXT, "a model's directory to go on from; its config is the default"),
            "distributed": _Flag(_SWITCH, "join the other hosts of a cluster", False),
            "coordinator": _Flag(_TEXT, "HOST:PORT of the first host, outside a cluster"),
            "hosts": _Flag(flags.IntegerParser(1), "with --coordinator: how many hosts there are"),
            "host": _Flag(flags.IntegerParser(0), "with --coordinator: which one this is, from 0"),
        },
    ),
    "annotate": _Command(
        "Label recordings, train and open their study, in a browser.",
        {
            "data": _Flag(_PATH, "a folder of recordings, or an unpacked LARa", required=True),
            "workdir": _Flag(_TEXT, "a model's directory, or a new one for the models to come"),
            "config": _Flag(_TEXT, "for training; by default the model's, or tcn"),
            "port": _Flag(flags.IntegerParser(0, 65535), "by default one that goes with --data"),
            "no-browser": _Flag(_SWITCH, "only print the address", False),
        },
    ),
    "suggest": _Command(
        "Choose the moments that are most worth labelling.",
        {
            **_SEARCHING,
            "count": _Flag(flags.IntegerParser(1), "how many", 50),
            "seed": _Flag(flags.IntegerParser(0), "another one gives other moments", 0),
        },
    ),
    "find": _Command(
        "Rank the stretches that are like an example, or that have some attributes.",
        {
            **_SEARCHING,
            "like": _Flag(_TEXT, "the example, as RECORDING:START-END in frames"),
            "attributes": _Flag(_TEXT, "names with commas between; 'not NAME' must not hold"),
            "count": _Flag(flags.IntegerParser(1, 10_000), "how many", 10),
        },
    ),
    "add-classes": _Command(
        "Copy a model, with more classes that it knows by their attributes alone.",
        {
            **_WORKDIR,
            "codebook": _Flag(_PATH, "a CSV file of class and the attributes", required=True),
            "out": _Flag(_TEXT, "the directory for the new model", required=True),
        },
    ),
    "cross-validate": _Command(
        "Train and score over seeds and folds of people.",
        {
            **_TRAINING,
            **_PAPER,
            "seeds": _Flag(flags.IntegerParser(1), "how many seeds", 1),
            "folds": _Flag(flags.IntegerParser(0), "how many folds; 0 takes the data's splits", 0),
        },
    ),
    "eval": _Command(
        "Score a model. Without --refit, this changes nothing that predict uses.",
        {
            **_WORKDIR,
            **_PAPER,
            "data": _Flag(_PATH, f"{_DATA}; by default the run's own"),
            "split": _Flag(flags.EnumParser(["train", "validation", "test"]), "to score", "test"),
            "refit": _Flag(_SWITCH, "fit the decoders anew on this data, and store them", False),
            "live": _Flag(_SWITCH, "score what a stream gives, into eval/SPLIT_live", False),
            "transitions": _Flag(_PATH, "a CSV file of the steps that may follow: from,to"),
            "classes-by-step": _Flag(_SWITCH, "add the 2021 paper's Table 1", False),
            "step-noise": _Flag(_SWITCH, "add the 2021 paper's Figure 5", False),
        },
    ),
    "predict": _Command(
        "Label files or folders, and write a time study of them; - follows standard input.",
        {
            **_WORKDIR,
            "out": _Flag(_PATH, "the folder to write to; not needed with -"),
            "decoder": _Flag(_TEXT, "by default the best on the validation split"),
            "rate-hz": _Flag(flags.FloatParser(), "the files' rate, if nothing else gives it"),
            "step-error": _Flag(flags.FloatParser(), "the share of wrong steps; else estimated"),
            "screen": _Flag(_SWITCH, "compare the input with the training data", True),
            "spot-checks": _Flag(
                flags.IntegerParser(0, 100_000), "moments for a person to name", 0
            ),
            "groups": _Flag(_PATH, "a CSV file that groups the activities: class,group"),
            "compare": _Flag(_TEXT, "person, recording, date or a column of recordings.csv"),
            "cycle": _Flag(_TEXT, "the activity or step that starts a cycle; else it is found"),
            "anonymous": _Flag(_SWITCH, "number people and recordings in the study", False),
        },
        "FILE...",
    ),
    "export": _Command(
        "Write a model as one ONNX file, for a device without JAX.",
        {**_WORKDIR, "out": _Flag(_PATH, "the .onnx file to write", required=True)},
    ),
    "papers": _Command(
        "Run the papers' experiments on LARa, and print each table beside theirs.",
        {
            "data": _Flag(_PATH, "LARa's motion capture, zipped or not", required=True),
            "workdir": _Flag(_TEXT, "where to put both networks and the tables", "runs/papers"),
            "config": _Flag(_TEXT, "the recipe; --config.FIELD=VALUE departs from it", "paper"),
        },
    ),
    "import-torch": _Command(
        "Turn one of the LARa authors' checkpoints into a workdir.",
        {
            **_WORKDIR,
            "scaling": _Flag(_PATH, "channel,min,max; else pretrained_scaling.csv beside FILE"),
            "codebook": _Flag(_PATH, "needed if the checkpoint has no att_rep"),
            "rate-hz": _Flag(flags.FloatParser(), "the rate that it was trained at"),
        },
        "FILE",
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line under absl, and returns its exit code."""
    argv = ["lara-jax", *(sys.argv[1:] if arguments is None else arguments)]
    try:
        app.run(_run, argv, flags_parser=_parse)
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(bool(end.code))
    return 0


def _parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    name, *words = argv[1:] or [""]
    if name not in _COMMANDS:
        lines = (f"  {key:<16}{command.summary}" for key, command in _COMMANDS.items())
        usage = "\n".join(["usage: lara-jax COMMAND [--help]", "", *lines])
        _leave(usage, "" if _asks_for_help([name]) else f"'{name}' is not a command")
    command, values = _COMMANDS[name], flags.FlagValues()
    for key, flag in command.flags.items():
        kind: Callable[..., Any] = flags.DEFINE_bool if flag.parser is _SWITCH else flags.DEFINE
        first = () if flag.parser is _SWITCH else (flag.parser,)
        kind(*first, key, flag.default, flag.help, flag_values=values, required=flag.required)
    values["verbosity"] = flags.FLAGS["verbosity"]
    usage = f"usage: lara-jax {name} [FLAGS] {command.operands}".rstrip()
    if _asks_for_help(words):
        own = values.get_help(include_special_flags=False).split("\n")
        _leave("\n".join([usage, "", command.summary, "", *(x for x in own if x[:1] == " ")]), "")
    try:
        words = values.read_flags_from_files(words)
        overrides = _take_overrides(words) if "config" in command.flags else {}
        operands = values([name, *words])[1:]
    except flags.Error as error:
        _leave(usage, str(error).replace("must have a value other than None", "is required"))
    if len(operands) not in {"": [0], "FILE": [1]}.get(command.operands, range(1, sys.maxsize)):
        _leave(usage, f"unexpected: {' '.join(operands)}" if operands else "name a file")
    flags.FLAGS.mark_as_parsed()
    options = {key.replace("-", "_"): values[key].value for key in command.flags}
    options |= {"files": list(map(Path, operands))} if command.operands else {}
    return name, options | ({"overrides": overrides} if "config" in command.flags else {})


def _take_overrides(words: list[str]) -> dict[str, str]:
    """Removes `--config.FIELD=VALUE`, which can be parsed only once the config is loaded."""
    overrides, place = {}, 0
    while place < len(words):
        if match := re.fullmatch(r"--config\.([^=]*)(?:=(.*))?", words[place], re.DOTALL):
            overrides[match[1]] = (
                "".join(words[place + 1 : place + 2]) if match[2] is None else match[2]
            )
            del words[place : place + 1 + (match[2] is None)]
        else:
            place += 1
    return overrides


def _asks_for_help(words: Sequence[str]) -> bool:
    return bool({"-h", "--help", "--helpshort", "--helpfull"} & set(words))


def _leave(usage: str, problem: str) -> NoReturn:
    print(usage + f"\nerror: {problem}" * bool(problem), file=sys.stderr if problem else sys.stdout)
    sys.exit(2 if problem else 0)


def _run(parsed: tuple[str, dict[str, Any]]) -> int:
    # Imports make many objects that last; collecting among them is a tenth of a short run,
    # and as much again at its end.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from lara_jax.app import commands, console
    from tfds_lara.errors import InputError

    name, options = parsed
    try:
        with console.logging_shown():
            return getattr(commands, name.replace("-", "_"))(**options) or 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
