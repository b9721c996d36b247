"""The page in Chromium, with no model."""

import shutil

import numpy as np
import pytest

from benchmarks.browser import serving, wait_until_drawn
from tests.support import ROOT, write_rows
from tfds_lara import lara, read_recording
from tfds_lara.simulate import write_shift

CASES = ROOT / "tests" / "fixtures" / "cases"
NAMES = ["<img src=x onerror=alert(1)>", *"filmed in_order borders tabs outside wavy".split()]
TWO = [("start_frame", "end_frame", "class"), (0, 100, "pack"), (100, 200, "walk")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server, and a recording of 400 frames at 20 Hz for each test."""
    path = tmp_path_factory.mktemp("site")
    frames = np.sin(np.arange(400)[:, None] / [3, 7, 11]).round(3)
    for name in NAMES:
        write_rows(path / f"{name}.csv", [("acc_x", "acc_y", "acc_z"), *frames])
    for name in ("borders", "tabs", "outside"):
        write_rows(path / f"{name}_labels.csv", TWO)
    shutil.copy(CASES / "bvh" / "rec.bvh", path / "body.bvh")
    shutil.copy(ROOT / "tests" / "fixtures" / "ramp.webm", path / "filmed.webm")
    index = [("recording", "rate_hz"), *((name, 20) for name in NAMES), ("body", "")]
    write_rows(path / "recordings.csv", index)
    with serving(f"--data={path}") as server:
        yield path, f"{server.address}#"


def key_of(tab, name):
    return tab.page.locator(f"#classes button[title='{name}'] kbd").inner_text()


def test_it_lists_zooms_and_plays_both_ways(site, open_tab):
    tab = open_tab(site[1] + "wavy")
    tab("#recordings button[title^=borders]").to_contain_text("50%")
    tab("#recordings").to_contain_text(NAMES[0])
    tab("img").to_have_count(0)
    whole = tab.picture("#signals")
    tab.seek(200)
    tab.press("+ " * 8)
    wait_until_drawn(tab.page)
    assert tab.state("view") == {"start": 194, "end": 206}
    assert tab.picture("#signals") != whole
    tab.press("] ] Space")
    tab("#position").to_contain_text("frame 399")
    assert (tab.state("direction"), tab.state("view.end")) == (0, 400)
    tab.press("] ] Shift+Space")
    tab("#position").to_have_text("16\N{MULTIPLICATION SIGN} · 0:00.00 · frame 0")
    tab.press("?")
    tab("dialog").to_contain_text("split at the cursor")


def test_the_skeleton_moves_and_turns(site, open_tab):
    tab, pictures = open_tab(site[1] + "body"), set()
    tab.page.wait_for_function("() => document.querySelector('#figure').width !== 300")
    for keys in ("Home", ">", "End"):
        tab.press(keys)
        pictures.add(tab.picture("#figure"))
    assert len(pictures) == 3


def test_the_video_follows_with_its_offset(site, open_tab):
    def arrives_at(seconds):
        check = f"() => Math.abs(document.querySelector('video').currentTime - {seconds}) < 0.01"
        tab.page.wait_for_function(check)

    tab = open_tab(site[1] + "filmed")
    tab.seek(100)
    arrives_at(5)
    tab.press("Shift+V 2 . 5 Enter")
    arrives_at(7.5)
    tab.press("Space")
    tab.page.wait_for_function("() => document.querySelector('video').currentTime > 8")
    tab.press("Space")
    arrives_at(int(tab.state("cursor")) / 20 + 2.5)
    tab.page.reload()
    arrives_at(2.5)


def test_labelling_in_order_from_the_keyboard(site, open_tab):
    tab, file = open_tab(site[1] + "in_order"), site[0] / "in_order_labels.csv"
    tab.press("n")
    tab.type("=<b>lift</b>")
    key = key_of(tab, "=<b>lift</b>")
    tab.press(f"{'Shift+ArrowRight ' * 3} {key} Shift+ArrowRight 0")
    assert tab.saved(file) == ["0 30 '=<b>lift</b> person", "30 40 other person", "40 400  nobody"]
    tab.press("ArrowLeft ArrowLeft x Delete End v Shift+ArrowLeft c")
    tab.type("Other")
    tab.press("Shift+N")
    tab.type("=<b>lift</b>")
    tab.type("heben ü")
    tab("#message").to_contain_text("is now heben ü")
    expected = ["0 30 heben ü person", "30 38 other person", "38 389  nobody"]
    assert tab.saved(file) == [*expected, "389 399 other person", "399 400  nobody"]
    assert key_of(tab, "heben ü") == key
    one = read_recording(site[0] / "in_order.csv")
    assert (one.class_names, one.by_person().sum()) == (("heben ü", "other"), 48)


def test_borders_splits_and_merges_are_undone_and_redone(site, open_tab):
    tab, file = open_tab(site[1] + "borders"), site[0] / "borders_labels.csv"
    mouse, steps = tab.page.mouse, [["0 100 pack person", "100 200 walk person"]]
    mouse.move(tab.x(100), tab.y(40))
    mouse.down()
    mouse.move(tab.x(120), tab.y(40), steps=3)
    mouse.up()
    steps.append(tab.saved(file))
    for frame, key in ((210, "b"), (150, "x"), (50, "m")):
        tab.seek(frame)
        tab.press(key)
        steps.append(tab.saved(file))
    assert [[row.removesuffix(" person") for row in rows] for rows in steps[1:]] == [
        ["0 120 pack", "120 200 walk"],
        ["0 120 pack", "120 210 walk"],
        ["0 120 pack", "120 150 walk", "150 210 walk"],
        ["0 150 pack", "150 210 walk"],
    ]
    for key, states in (("Control+z", steps[-2::-1]), ("Shift+Z", steps[1:])):
        for expected in states:
            tab.press(key)
            assert tab.saved(file) == expected


def test_two_tabs_merge_or_say_that_they_clash(site, open_tab):
    file = site[0] / "tabs_labels.csv"
    first, second = open_tab(site[1] + "tabs"), open_tab(site[1] + "tabs")
    second.page.route("**/api/state*", lambda route: route.abort())  # It stays behind.
    first.press("0")
    assert first.saved(file)[0] == "0 100 other person"
    second.press("ArrowDown Delete")
    assert second.saved(file) == ["0 100 other person"]
    first("#message").to_contain_text("changed in another tab")
    second.press("Home ArrowRight x")
    second("#message").to_contain_text("was not made")
    assert second.saved(file) == ["0 100 other person"]
    second("#target").to_contain_text("other")


def test_a_file_that_is_changed_outside_is_not_overwritten(site, open_tab):
    tab, file = open_tab(site[1] + "outside"), site[0] / "outside_labels.csv"
    file.write_text(broken := "start_frame,end_frame,class\n0,100,pack\n100,x,walk\n")
    tab.press("0")
    tab("#saved").to_contain_text("row 3")
    assert file.read_text() == broken
    write_rows(file, [*TWO, (300, 310, "pack")])
    assert tab.saved(file) == ["0 100 other person", "100 200 walk person", "300 310 pack person"]


def test_edits_outlive_a_kill_and_a_stopped_server(data, open_tab):
    file = data / "r0_labels.csv"
    with serving(f"--data={data}") as server:
        tab = open_tab(server.address)
        tab.press("0")
        tab("#saved").to_have_text("Saved")
        server.process.kill()
        assert tab.saved(file)[0] == "0 50 other 0 0 person"
    tab.press("ArrowDown ArrowDown 0")
    tab("#saved").to_have_text("Not saved: the server does not answer")
    with serving(f"--data={data}") as again:
        assert again.address != server.address
        tab("#saved").to_contain_text("printed last")
        rows = open_tab(again.address).saved(file)
        assert rows[:2] == ["0 50 other 0 0 person", "100 150 other 0 0 person"]


def test_laras_rules_hold_and_its_files_stay(tmp_path, open_tab):
    def held():
        tab.saved(revised)
        return {lara.ATTRIBUTES[at][:5] for at in read_recording(signal).attributes[0].nonzero()[0]}

    write_shift(tmp_path, frames=600)
    signal = min(tmp_path.glob("*/*_norm_data.csv"))
    for other in set(tmp_path.glob("S*/")) - {signal.parent}:
        shutil.rmtree(other)
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    revised = signal.with_name(signal.name.replace("norm_data", "revised"))
    with serving(f"--data={tmp_path}") as server:
        tab = open_tab(server.address)
        tab("#figure").to_be_visible()
        tab.press(key_of(tab, "Walking"))
        walking = held()
        assert "I-A_G" in walking
        tab.press("Shift+A Tab Space")
        assert held() == walking - {"I-A_G"} | {"I-B_S"}
        tab.press("Space")
        tab("#message").to_contain_text("needs one of I-A_GaitCycle")
        tab("input[name=I-B_Step]").to_be_checked()
        tab.press("Escape Shift+E")
        with tab.page.expect_download() as download:
            tab.press("Tab Enter")
        assert download.value.path().read_text().partition("[")[0].endswith(", 1, ")
    assert before == {path: path.read_bytes() for path in before}
