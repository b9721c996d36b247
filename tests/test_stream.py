import csv
import dataclasses
import io
import logging
import shutil

import numpy as np
import pytest

from lara_jax import Recognizer
from lara_jax.app.evaluate import evaluate
from lara_jax.app.follow import follow
from tests.support import log_compiles
from tfds_lara import InputError, read_recording


@pytest.fixture(scope="module")
def recognizer(trained):
    return Recognizer.load(trained)


@pytest.fixture(scope="module")
def recording(folder):
    return read_recording(folder / "r5.csv")


def assert_equal_offline(activities, segments):
    """Windows are two frames long, so each covers its own frame and the next."""
    covered = 0
    for segment in filter(lambda segment: segment.activity, segments):
        own = [a for a in activities if segment.start_frame <= a.frame < segment.end_frame]
        assert {(a.activity, a.step) for a in own} == {(segment.activity, segment.step)}
        assert np.mean([a.confidence for a in own]) == pytest.approx(segment.confidence, abs=1e-3)
        covered += len(own)
    assert covered == len(activities)


@pytest.mark.parametrize(
    "decoder", ["gdap", "durations", "nethmm+steps", "hmm+steps", "joint", "rf+steps"]
)
def test_any_chunks_equal_the_offline_filter_and_compile_nothing(
    recognizer, recording, decoder, caplog
):
    frames = recording.frames.copy()
    frames[:2, 0] = frames[100:104, 1] = frames[400:450] = frames[-2:] = np.nan
    steps = [recording.step_names[step] if decoder != "joint" else None for step in recording.steps]
    expected = recognizer.predict(frames, steps, decoder=decoder, causal=True)
    assert [(s.start_frame, s.end_frame) for s in expected if not s.activity] == [(400, 450)]

    stream, activities = recognizer.stream(decoder), []
    cuts = np.union1d(np.random.default_rng(0).integers(800, size=60), range(0, 800, 200))
    with log_compiles(), caplog.at_level(logging.WARNING):
        for start, chunk in zip(cuts, np.split(frames, cuts[1:]), strict=True):
            stream.set_step(steps[start])
            activities += stream.push(chunk)
        activities += stream.flush()
    assert not [message for message in caplog.messages if "Compiling" in message]
    assert len(activities) == 375
    assert_equal_offline(activities, expected)


def test_results_come_after_the_stated_delay(recognizer, recording):
    stream, delays = recognizer.stream(), set()
    for number, frame in enumerate(np.tile(recording.frames, (2, 1))[:1200]):
        delays |= {number - activity.frame for activity in stream.push(frame[None])}
    assert delays == {stream.delay_frames}


def test_live_scores_are_a_streams(recognizer, recording, trained, tmp_path):
    scores = evaluate(shutil.copytree(trained, tmp_path / "run"), live=True)
    stream = recognizer.stream()
    found = np.repeat([a.activity for a in stream.push(recording.frames) + stream.flush()], 2)
    right = (found == np.array(recording.class_names)[recording.classes])[recording.classes >= 0]
    step_free = scores.decoders[scores.default_decoder_without_steps]
    assert step_free.frame_accuracy == pytest.approx(right.mean())


def test_wrong_shapes_are_named(recognizer):
    with pytest.raises(InputError, match="4 channels"):
        recognizer.stream().push(np.zeros((3, 5)))
    with pytest.raises(InputError, match="steps has shape"):
        recognizer.predict(np.zeros((30, 4)), ["pack"])


def test_following_csv_rows(recognizer, recording):
    def followed(period):
        times = period * (np.arange(400) + 100 * (np.arange(400) >= 200))
        rows = "".join(
            f"{t:.2f};pack;{d};{c};{b};{a}\n"
            for t, (a, b, c, d) in zip(times, recording.frames, strict=False)
        )
        sink = io.StringIO()
        follow(
            recognizer, io.BytesIO(f"time;step;constant;acc_z;acc_y;acc_x\n{rows}".encode()), sink
        )
        return [line.split(",") for line in sink.getvalue().splitlines()[1:]]

    stream = recognizer.stream()
    stream.set_step("pack")
    expected = [
        a
        for part in (recording.frames[:200], recording.frames[200:400])
        for a in stream.push(part) + stream.flush()
    ]
    assert [(int(row[0]), row[1].lstrip("'"), row[3]) for row in followed(0.05)] == [
        (a.frame, a.activity, "pack") for a in expected
    ]


@pytest.mark.parametrize("stepped", ["qda+steps", "nethmm"])
@pytest.mark.parametrize("first_step", [None, 0, 300])
def test_the_defaults_equal_offline_whenever_steps_begin(
    recognizer, recording, first_step, stepped
):
    decoders = dataclasses.replace(recognizer.decoders, live={"defaults": ["nethmm", stepped]})
    recognizer = dataclasses.replace(recognizer, decoders=decoders)
    stream, steps = recognizer.stream(), None
    if first_step is not None:
        stream.set_step("pack", first_step)
        steps = [None] * first_step + ["pack"] * (800 - first_step)
    expected = recognizer.predict(recording.frames, steps, causal=True)
    assert_equal_offline(stream.push(recording.frames) + stream.flush(), expected)


def followed_rows(recognizer, lines):
    sink, header = io.StringIO(), "time,acc_x,acc_y,acc_z,constant"
    follow(recognizer, io.BytesIO("\n".join([header, *lines]).encode()), sink)
    return [
        (int(row[0]), row[1].lstrip("'")) for row in csv.reader(sink.getvalue().splitlines()[1:])
    ]


def lines_at(times, frames):
    return [",".join(map(str, [time, *frame])) for time, frame in zip(times, frames, strict=True)]


def test_rows_that_cannot_be_read_are_counted_dropouts(recognizer, recording, caplog):
    lines = lines_at(np.arange(800) / 20, recording.frames)
    clean = followed_rows(recognizer, lines)
    lines[300], lines[500] = "15.0,inf,0,0,7", "25.0,\x00?,0,0,7"
    lines[600:600] = ["# battery low", "time,acc_x,acc_y,acc_z,constant"]
    found = followed_rows(recognizer, lines)
    assert [frame for frame, _ in found] == [frame for frame, _ in clean]
    assert np.mean([a == b for a, b in zip(found, clean, strict=True)]) > 0.97
    assert "unreadable rows: 4; short dropouts bridged: 2" in caplog.text


@pytest.mark.parametrize("faster_from", [0, 400])
def test_another_rate_and_a_changing_one_are_converted(recognizer, recording, faster_from):
    times = np.r_[0:faster_from, faster_from : 800 : 1 / 3] / 20
    found = followed_rows(
        recognizer, lines_at(times, recording.frames[(times * 20 + 1e-6).astype(int)])
    )
    assert len(found) == pytest.approx(400, abs=2)
    rows, names = zip(*found, strict=True)
    truth = recording.classes[(times[list(rows)] * 20).astype(int)]
    assert (np.array(recording.class_names)[truth] == names)[truth >= 0].mean() > 0.8
