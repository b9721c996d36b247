import io
import logging

import numpy as np
import pytest

from lara_jax import Recognizer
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


@pytest.mark.parametrize("decoder", ["gdap", "nethmm+steps", "hmm+steps", "joint", "rf+steps"])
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
    for number, frame in enumerate(recording.frames[:300]):
        delays |= {number - activity.frame for activity in stream.push(frame[None])}
    assert delays == {stream.delay_frames}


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
