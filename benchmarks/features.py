"""The commands from a recording to a study, on a simulated shift of an hour and of ten."""

import tempfile
import time
from pathlib import Path

from benchmarks.annotation import peaks, write_shift
from benchmarks.browser import chromium, new_page, serving, wait_until_drawn
from benchmarks.timing import Row, command


def run(hours: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_shift(folder := scratch / "shift", hours)
        data, model = f"--data={folder}", f"--workdir={scratch / 'run'}"
        out = f"--out={scratch / 'study'}"
        commands = {
            "`check`": ("check", data),
            "`train`, 100 steps": ("train", "--config=tcn", "--config.steps=100", data, model),
            "`eval`": ("eval", model),
            "`predict`, with a study": ("predict", model, out, "--spot-checks=100", folder),
            "`suggest`": ("suggest", data, model, f"{out}_questions.csv"),
            "`find`": ("find", data, model, "--like=day:0-300", f"{out}_matches.csv"),
        }
        rows = [command(f"{task}, {hours} h", *line) for task, line in commands.items()]
        with chromium() as browser, serving(data) as server:
            page, start = new_page(browser), time.perf_counter()
            page.goto(server.address)
            wait_until_drawn(page)
            seconds, peak = time.perf_counter() - start, max(peaks(server.process.pid))
    return [*rows, Row(f"`annotate`, first drawn, {hours} h", "s", seconds, peak_gib=peak)]
