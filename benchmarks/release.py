"""Times `eval` and `predict` beside those of release 0.1.0, each with a `tcn` of its own.

python -m benchmarks.release DATA_ROOT/hapt

It takes the release from this clone's history, and runs it on the same libraries.
"""

import argparse
import dataclasses
import io
import itertools
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.answers import split
from benchmarks.timing import Row, command, markdown

_RELEASE, _CLONE = "fbf6eb7", Path(__file__).parent.parent
_FILES, _SECONDS = 2000, 60


@dataclasses.dataclass
class Side:
    """The code in `source`, with the records, compiled programs and model in `home`."""

    source: Path
    home: Path

    def run(self, *arguments: object) -> Row:
        places = {"TFDS_DATA_DIR": "records", "XDG_CACHE_HOME": "cache"}
        env = os.environ | {name: str(self.home / place) for name, place in places.items()}
        return command("", *arguments, f"--workdir={self.home / 'run'}", cwd=self.source, env=env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=_CLONE)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch / "source")
        ours, theirs = Side(_CLONE, scratch / "ours"), Side(scratch / "source", scratch / "theirs")
        for side in (ours, theirs):
            side.run("train", "--config=tcn", "--config.steps=300", f"--data={data}")
        rate = f"--rate-hz={_write_files(data, many := scratch / 'many')}"
        outs = (f"--out={scratch / str(number)}" for number in itertools.count())

        def race(task: str, rounds: int, *arguments: object, refit: bool = False) -> Row:
            def run(side: Side) -> Row:
                more = [next(outs), rate] if arguments[0] == "predict" else []
                return side.run(*arguments, *more, *["--refit"] * (refit and side is ours))

            found = [(run(ours), run(theirs)) for _ in range(rounds)]
            own, peer = (min(rows, key=lambda row: row.ours) for rows in zip(*found, strict=True))
            return dataclasses.replace(own, task=task, peer="0.1.0", theirs=peer.ours)

        rows = [
            race("fitting all decoders and scoring", 2, "eval", refit=True),
            race("`eval`, which in 0.1.0 also fits", 1, "eval"),
            race("`predict`, a file of a minute", 6, "predict", many / "0.csv"),
            race(f"`predict`, {_FILES:,} such files", 1, "predict", many),
        ]
    print(markdown(rows))


def _write_files(data: Path, folder: Path) -> float | None:
    """Different pieces of the recordings. Returns their rate."""
    folder.mkdir()
    recordings = split(data, "test")[0]
    for number, one in zip(range(_FILES), itertools.cycle(recordings)):
        length = round(_SECONDS * (one.rate_hz or 1))
        start = number * 37 % (len(one.frames) - length)
        table = pl.DataFrame(one.frames[start : start + length], list(one.channels), orient="row")
        table.write_csv(folder / f"{number}.csv", float_precision=4)
    return recordings[0].rate_hz


if __name__ == "__main__":
    main()
