"""A real server and a real Chromium."""

import csv
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks import browser as chrome

expect.set_options(timeout=30_000)


class Tab:
    """The page, as a person uses it."""

    def __init__(self, page, address):
        self.page, self.address, self.errors = page, address, []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(address)
        chrome.wait_until_drawn(page)

    def __call__(self, selector):
        return expect(self.page.locator(selector))

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)
            self.page.evaluate("new Promise(requestAnimationFrame)")

    def type(self, text):
        self.page.locator("dialog[open] input").fill(text)
        self.press("Enter")

    def state(self, path):
        return self.page.evaluate(f"import('./state.js').then((module) => module.state.{path})")

    def x(self, frame):
        box, view = self.page.locator("#timeline").bounding_box(), self.state("view")
        share = (frame - view["start"]) / (view["end"] - view["start"])
        return box["x"] + 112 + share * (box["width"] - 112)

    def y(self, depth):
        return self.page.locator("#timeline").bounding_box()["y"] + depth

    def seek(self, frame):
        self.page.mouse.click(self.x(frame + 0.5), self.y(18))
        missed = frame - int(self.state("cursor"))
        self.press("ArrowRight " * missed + "ArrowLeft " * -missed)

    def saved(self, path):
        """The rows of a file, once the page says that all is on disk."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self("#saved").to_have_text("Saved")
        with path.open(encoding="utf-8-sig") as file:
            return [" ".join(row).strip() for row in list(csv.reader(file))[1:]]

    def picture(self, canvas):
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return self.page.locator(canvas).evaluate("(canvas) => canvas.toDataURL()")


@pytest.fixture(scope="module")
def browser():
    if not chrome.CHROMIUM:
        pytest.skip("there is no chromium on the PATH")
    with chrome.chromium() as running:
        yield running


@pytest.fixture
def open_tab(browser):
    """Tabs of one window. None may have had a script's error."""
    first, tabs = chrome.new_page(browser), []

    def opened(address):
        tabs.append(Tab(first.context.new_page(), address))
        return tabs[-1]

    yield opened
    first.context.close()
    assert not [error for tab in tabs for error in tab.errors]


@pytest.fixture
def data(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "data")
