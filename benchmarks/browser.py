"""Runs `lara-jax annotate`, and a Chromium to drive its page. The tests use it too."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, NamedTuple

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LAPTOP = 1366, 680


class Server(NamedTuple):
    process: subprocess.Popen[str]
    address: str


@contextlib.contextmanager
def serving(*flags: str, log: IO[str] | None = None) -> Iterator[Server]:
    """It is killed at the end."""
    command = [sys.executable, "-m", "lara_jax.cli", "annotate", "--no-browser", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            assert process.stdout
            yield Server(process, process.stdout.readline().strip())
        finally:
            process.kill()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def new_page(browser: Browser) -> Page:
    return browser.new_context(viewport={"width": LAPTOP[0], "height": LAPTOP[1]}).new_page()


def wait_until_drawn(page: Page) -> None:
    """With the signals at their full sharpness."""
    page.evaluate("new Promise(requestAnimationFrame)")
    page.wait_for_selector("#signals[aria-busy=false]")
