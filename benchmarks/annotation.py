"""Times the annotation page in Chromium, on a simulated shift: 8 hours, 24 channels, 100 Hz.

python -m benchmarks.annotation

Each time runs from the key to the frame that shows the signals at their full sharpness.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import Page

from benchmarks.browser import chromium, new_page, serving, wait_until_drawn

_RATE, _CLASSES, _SEGMENT = 100, 8, 300
_TIMED_KEY = """async ([key, shiftKey, line]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const text = () => line && document.querySelector(line).textContent;
  const [before, start] = [text(), performance.now()];
  dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey }));
  do await frame();
  while (document.querySelector("#signals").ariaBusy === "true" || (line && text() === before));
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now() - start;
}"""
_TIMED_SAVE = """async (key) => {
  const [outbox, start] = [await import("./outbox.js"), performance.now()];
  dispatchEvent(new KeyboardEvent("keydown", { key }));
  await outbox.allSent();
  return performance.now() - start;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=8)
    hours, times = parser.parse_args().hours, dict[str, list[float]]()
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        os.environ |= {key: f"{name}/{key}" for key in ("TFDS_DATA_DIR", "XDG_CACHE_HOME")}
        write_shift(data := Path(name, "shift"), hours)
        for task in ("open, never read", "open, in a new server", "open, in a new server"):
            with serving(f"--data={data}") as server:
                page, start = new_page(browser), time.perf_counter()
                page.goto(server.address)
                wait_until_drawn(page)
                times.setdefault(task, []).append(1000 * (time.perf_counter() - start))
                if len(times.get("open, in a new server", ())) == 2:
                    times |= use(page)
                print(
                    f"{task}: peak GiB of the server and its processes", peaks(server.process.pid)
                )
                page.close()
    print("| task | median (ms) | slowest (ms) |\n|---|--:|--:|")
    for task, own in times.items():
        print(f"| {task} | {np.median(own):.0f} | {max(own):.0f} |")


def use(page: Page) -> dict[str, list[float]]:
    def press(key: str, shift: bool = False, line: str = "", pause: int = 100) -> float:
        page.wait_for_timeout(pause)
        return page.evaluate(_TIMED_KEY, [key, shift, line])

    zooms, pans = list[float](), list[float]()
    for _ in range(17):
        zooms.append(press("+"))
        pans += [press("ArrowDown", True), press("ArrowUp", True)]
    zooms += [press("-") for _ in range(17)]
    saves = [page.evaluate(_TIMED_SAVE, key) for key in "12" * 5]
    first = press("Q", True, "#lead")
    questions = [press("1", line="#lead", pause=1000) for _ in range(55)]
    timed = {"zoom": zooms, "pan": pans, "save an edit": saves}
    return timed | {"the first question": [first], "the next question": questions}


def write_shift(path: Path, hours: float) -> None:
    """The first half is labelled, with a segment every three seconds."""
    rng, count = np.random.default_rng(0), int(3600 * hours * _RATE / _SEGMENT)
    classes = np.cumsum(rng.integers(1, _CLASSES, count)) % _CLASSES
    frames = rng.normal(size=(_CLASSES, 24)).astype("f")[classes].repeat(_SEGMENT, axis=0)
    frames += rng.standard_normal(frames.shape, np.float32)
    channels = [
        f"s{n}_{kind}_{axis}" for n in range(4) for kind in ("acc", "gyr") for axis in "xyz"
    ]
    path.mkdir()
    pl.DataFrame(frames, channels, orient="row").write_csv(path / "day.csv", float_precision=3)
    starts = _SEGMENT * np.arange(count // 2)
    names = [f"work {label}" for label in classes[: count // 2]]
    labels = {"start_frame": starts, "end_frame": starts + _SEGMENT, "class": names}
    pl.DataFrame(labels).write_csv(path / "day_labels.csv")
    (path / "recordings.csv").write_text(f"recording,rate_hz\nday,{_RATE}\n")


def peaks(pid: int) -> list[float]:
    """Of a process and its children, as Linux counts them."""
    children = " ".join(p.read_text() for p in Path(f"/proc/{pid}").glob("task/*/children"))
    reports = (Path(f"/proc/{own}/status").read_text() for own in (pid, *children.split()))
    return [round(int(re.findall(r"VmHWM:\s*(\d+)", one)[0]) / 2**20, 2) for one in reports]


if __name__ == "__main__":
    main()
