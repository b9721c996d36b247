"""From an unlabelled folder to a study, in Chromium."""

import csv
import re

import numpy as np
import pytest

from benchmarks.browser import serving
from tests.support import tiny_flags, write_rows
from tests.wearers import CHANNELS, RATE, WORK, shift
from tfds_lara import read_recording

TRUTH = {f"r{seed}": shift(seed) for seed in (1, 2)}
PATIENT = 200_000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It has no `recordings.csv`."""
    path = tmp_path_factory.mktemp("loop")
    for name, one in TRUTH.items():
        rows = np.c_[np.arange(len(one.frames)) / RATE, one.frames].round(4)
        write_rows(path / f"{name}.csv", [("time", *CHANNELS), *rows])
    with serving(f"--data={path}", *tiny_flags("tcn", other=True, steps=120)) as server:
        yield path, server.address


def true_class(stop):
    one = TRUTH[stop["recording"]]
    return (*one.class_names, "other")[one.classes[(stop["start"] + stop["end"]) // 2]]


def stop_number(tab, number):
    tab("#lead").to_contain_text(re.compile(rf"^{number}\b"), timeout=PATIENT)
    return tab.state("lead")["stops"][number - 1]


def answer(tab, numbers):
    stops = []
    for number in numbers:
        stops.append(stop_number(tab, number))
        tab.press(str(("other", *WORK).index(true_class(stops[-1]))))
    stop_number(tab, numbers[-1] + 1)
    return stops


def test_questions_training_review_search_spot_checks_and_study(site, open_tab):
    path, tab = site[0], open_tab(site[1])
    tab.press("Shift+O")
    tab("#message").to_contain_text("needs a model")
    for name in WORK:
        tab.press("n")
        tab.type(name)
        tab("#classes").to_contain_text(name)

    tab.press("Shift+Q")
    passed = stop_number(tab, 1)
    assert tab.state("loop")["start"] <= passed["start"] < tab.state("loop")["end"]
    tab.press("Backspace")
    stop_number(tab, 2)
    tab.press("0")
    stop_number(tab, 3)
    tab.press("z")
    asked = answer(tab, range(2, 57))
    assert len({(one["recording"], one["start"]) for one in (passed, *asked)}) == 56
    tab.press("Shift+T")
    tab("#progress").to_be_visible()
    asked += answer(tab, [57])
    tab("#saved").to_have_text("Saved")
    for name in TRUTH:
        one, own = (
            read_recording(path / f"{name}.csv"),
            [s for s in asked if s["recording"] == name],
        )
        given = {at: one.class_names[one.classes[at]] for at in np.flatnonzero(one.classes >= 0)}
        assert given == {stop["start"]: true_class(stop) for stop in own}
    tab.press("Escape")
    tab("#accuracy").to_contain_text("Accuracy about", timeout=PATIENT)

    tab.press("Escape PageUp Home")
    tab("#recording").to_have_text("r1")
    tab("#choices button").to_have_count(3, timeout=PATIENT)
    file, middle = path / "r1_labels.csv", 380
    tab.seek(middle)
    tab.press("Enter")
    tab.saved(file)
    accepted = read_recording(path / "r1.csv")
    assert accepted.class_names[accepted.classes[middle]] == "seal"
    tab.seek(middle)
    tab("#choices button >> nth=0").to_contain_text("seal")
    second = tab.page.locator("#choices button").nth(1).get_attribute("title")
    tab.press(".")
    tab("#target").to_contain_text(f"{second}, by a person")

    tab.press("z Shift+L")
    liked = stop_number(tab, 1)
    tab.press("Enter")
    rejected = stop_number(tab, 2)
    tab.press("Backspace")
    stop_number(tab, 3)
    assert true_class(liked) == "seal"
    rows = tab.saved(path / f"{liked['recording']}_labels.csv")
    assert f"{liked['start']} {liked['end']} seal person" in rows
    assert str(rejected["start"]) in (path / ".annotation" / "notes.json").read_text()

    tab.press("Escape Shift+R")
    doubtful = stop_number(tab, 1)
    assert doubtful["end"] - doubtful["start"] <= 1.5 * RATE
    tab.press("Enter")
    stop_number(tab, 2)
    tab.saved(file := path / f"{doubtful['recording']}_labels.csv")
    signal = path / f"{doubtful['recording']}.csv"
    assert read_recording(signal).by_person()[doubtful["start"] : doubtful["end"]].all()

    tab.press("Escape Shift+F")
    tab("#recordings [aria-current]").to_have_attribute("title", re.compile(r"[5-9]\d% by a model"))

    tab.press("Shift+S")
    checks = answer(tab, range(1, 25))
    before = [tab.saved(path / f"{name}_labels.csv") for name in TRUTH]
    tab.press("Backspace")
    tab("#lead").to_contain_text("the last one")
    tab.press("1")
    assert before == [tab.saved(path / f"{name}_labels.csv") for name in TRUTH]
    tab("#choices").to_be_hidden()
    tab("#target").to_be_empty()
    with next(path.glob(".annotation/study_*/spot_checks.csv")).open() as stored:
        assert [row[2] for row in csv.reader(stored)][1:] == [*map(true_class, checks), "?"]

    tab.press("Escape Shift+N")
    tab.type("seal")
    tab.type("close")
    tab("#message").to_contain_text("is now close")
    tab.press("Shift+O")
    report = tab.page.frame_locator("iframe").locator("body").inner_text(timeout=PATIENT)
    assert "1 of 25 spot checks have no answer" in report
    assert "close" in report
    assert "seal" not in report
    assert "has a person's labels in place of the model's" in report
