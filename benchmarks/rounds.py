"""Times the commands of a round of answers, on an hour of recordings and on eight.

python -m benchmarks.rounds DATA

The folders hold copies of the recordings of DATA; where those run out, played backwards.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.answering import Person
from benchmarks.answers import split
from benchmarks.timing import Row, command, markdown
from tfds_lara import Recording

_ROUNDS, _COUNT = 6, 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a labelled folder of at least four hours")
    recordings, rows = split(parser.parse_args().data, "test")[0], list[Row]()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ |= {key: str(scratch / key) for key in ("TFDS_DATA_DIR", "XDG_CACHE_HOME")}
        hour, shift = scratch / "hour", scratch / "shift"
        person, model = _write(recordings, hour, 1), list[str]()
        for number in range(1, _ROUNDS + 1):
            rows.append(_ask(f"round {number}: suggest", person, hour, number, model))
            start = [f"--init={scratch / str(number - 1)}"] if model else ["--config=tcn"]
            model = [f"--workdir={scratch / str(number)}"]
            rows.append(
                command(f"round {number}: train", "train", f"--data={hour}", *start, *model)
            )
        person = _write(recordings, shift, 8)
        for number, task in enumerate(("files never read", "after new answers"), start=1):
            rows.append(_ask(f"suggest on 8 hours, {task}", person, shift, number, model))
        arguments = ("suggest", f"--data={shift}", *model, f"--out={scratch / 'more.csv'}")
        command("", *arguments)
        rows.append(command("suggest on 8 hours, as after train", *arguments))
    print(markdown(rows))


def _write(recordings: list[Recording], folder: Path, hours: float) -> Person:
    """Without labels, and from all over the list."""
    folder.mkdir()
    seconds = sum(len(one.frames) / (one.rate_hz or 1) for one in recordings)
    spread = recordings[:: max(int(seconds / 3600 / hours), 1)]
    backwards = (one.part(slice(None, None, -1), f"{one.name}_back") for one in spread)
    kept, left = [], 3600 * hours
    for one in itertools.chain(spread, backwards):
        if left > 0:
            kept.append(one)
            left -= len(one.frames) / (one.rate_hz or 1)
            pl.DataFrame(one.frames[:], list(one.channels), orient="row").write_csv(
                folder / f"{one.name}.csv"
            )
    index = [(one.name, one.subject, one.rate_hz) for one in kept]
    table = pl.DataFrame(index, ["recording", "subject", "rate_hz"], orient="row")
    table.write_csv(folder / "recordings.csv")
    return Person(kept)


def _ask(task: str, person: Person, folder: Path, number: int, model: list[str]) -> Row:
    out = folder / f"answers{number}.csv"
    row = command(task, "suggest", f"--data={folder}", *model, f"--count={_COUNT}", f"--out={out}")
    person.answer((questions := pl.read_csv(out)).rows())
    activities = pl.Series("class", [person.answers[one] for one in questions.rows()])
    questions.with_columns(activities).write_csv(out)
    return row


if __name__ == "__main__":
    main()
