import dataclasses
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lara_jax import Recognizer, config
from lara_jax.app.evaluate import evaluate
from lara_jax.app.follow import follow
from lara_jax.screening.profile import best_sums
from lara_jax.screening.screen import screen_whole
from lara_jax.training.finishing import profile_for
from lara_jax.training.plan import derive_spec
from lara_jax.windows import place_windows
from tests.support import activities, refused
from tests.wearers import CHANNELS, RATE, shift
from tfds_lara import prepare
from tfds_lara.dataset import Dataset
from tfds_lara.stand_ins import Spares, StandIns

WRIST, ARM, ACC = np.arange(6), np.arange(6, 12), np.flatnonzero(np.arange(18) % 6 < 3)


@pytest.fixture
def frames():
    return shift(9).frames.copy()


def agreement(packer, prediction, rows=slice(None)):
    return (activities(prediction) == activities(packer.predict(shift(9))))[rows].mean()


def test_clean_frames_are_left_alone(packer, frames):
    prediction = packer.predict(frames)
    assert (prediction, prediction.notes) == (packer.predict(frames, screen=False), [])
    truth = shift(9)
    assert (
        activities(prediction) == np.array([*truth.class_names, "other"])[truth.classes]
    ).mean() > 0.9


@pytest.mark.parametrize(("acc", "gyro"), [(9.81, 1), (1000, 1), (1, 1 / 57.3), (9.81, 1 / 57.3)])
def test_known_units_are_converted(packer, frames, acc, gyro):
    prediction = packer.predict(frames * np.where(np.isin(range(18), ACC), acc, gyro))
    assert agreement(packer, prediction) > 0.99
    assert len(prediction.notes) == (acc != 1) + (gyro != 1)


@pytest.mark.parametrize("start", [0, 2400])
@pytest.mark.parametrize("turn", [np.diag([-1, -1, 1]), np.eye(3)[[1, 2, 0]], -np.eye(3)])
def test_a_turned_sensor_is_turned_back(packer, frames, turn, start):
    frames[start:, :6] = (frames[start:, :6].reshape(-1, 3) @ turn).reshape(-1, 6)
    prediction = packer.predict(frames)
    assert agreement(packer, prediction) > 0.99
    assert "wrist seems turned" in prediction.notes[0]


def test_swapped_sensors_are_swapped_back(packer, frames):
    frames[:, [*WRIST, *ARM]] = frames[:, [*ARM, *WRIST]]
    prediction = packer.predict(frames)
    assert agreement(packer, prediction) == 1
    assert "seem swapped all of the time" in prediction.notes[0]


def test_one_lost_sensor_is_done_without_and_two_leave_no_signal(packer, frames):
    without = dataclasses.replace(shift(9), frames=frames[:, 6:], channels=tuple(CHANNELS[6:]))
    dead, empty = (np.where(np.arange(18) < 6, value, frames) for value in (0, np.nan))
    for prediction in map(packer.predict, (without, dead, empty)):
        assert agreement(packer, prediction) > 0.9
        assert "wrist is missing, dead" in prediction.notes[0]
    empty[1000:2000, ARM] = np.nan
    assert [s.name for s in packer.predict(empty) if s.start_frame <= 1500 < s.end_frame] == [
        "(no signal)"
    ]
    with refused("lacks the channel"):
        packer.predict(
            dataclasses.replace(without, frames=frames[:, 9:], channels=tuple(CHANNELS[9:]))
        )


@pytest.mark.parametrize(("size", "cause"), [(0.01, "hardly moves"), (1, "noise")])
def test_a_break_and_noise_are_unknown_and_alone_are_refused(packer, frames, size, cause):
    noise = np.random.default_rng(0).normal(
        frames.mean(axis=0), size * frames.std(axis=0), (1600, 18)
    )
    frames[1010:2610] = noise
    prediction = packer.predict(frames)
    [unknown] = [s for s in prediction if not s.activity]
    assert unknown.name == "(unknown)"
    assert unknown[:2] == pytest.approx((1010, 2610), abs=2 * RATE)
    assert agreement(packer, prediction, slice(2700, None)) > 0.95
    with refused(cause):
        packer.predict(noise)
    assert all(s.activity for s in packer.predict(noise, screen=False))


def test_white_noise_over_the_work_is_unknown(packer, frames):
    frames[1000:2000] += np.random.default_rng(0).normal(0, 1.5 * frames.std(axis=0), (1000, 18))
    assert not any(activities(packer.predict(frames))[1100:1900])


def test_a_block_that_fits_gains_nothing_by_fitting_closer(packer, frames):
    sensor, habits = packer.profile.sensors[0], packer.profile.habits[0]
    traits = sensor.traits(frames.reshape(-1, 40, 18))
    own = habits.traits.distances(traits)
    assert (own < 0).mean() > 0.5
    assert (habits.gains(sensor, traits, own[None] - 1, good=0)[0, own < 0] <= 0).all()


def test_standard_input_does_without_a_sensor_as_a_file_does(packer, frames):
    source, sink = io.BytesIO(), io.StringIO()
    np.savetxt(source, frames[:, 6:], delimiter=",", header=",".join(CHANNELS[6:]), comments="")
    follow(packer, io.BytesIO(source.getvalue()), sink)
    without = dataclasses.replace(shift(9), frames=frames[:, 6:], channels=tuple(CHANNELS[6:]))
    expected = activities(packer.predict(without, causal=True))
    rows = [line.split(",") for line in sink.getvalue().splitlines()[1:]]
    assert len(rows) > 2000
    assert [row[1] for row in rows] == [expected[int(row[0])] for row in rows]


def test_live_scores_count_what_a_stream_calls_unknown(packer, frames, tmp_path):
    packer.save(tmp_path)
    in_metres = dataclasses.replace(
        shift(9), frames=frames * np.where(np.isin(range(18), ACC), 9.81, 1).astype("f")
    )
    offline, live = (
        evaluate(tmp_path, Dataset.of(in_metres, "test"), live=live).study.unknown_time
        for live in (False, True)
    )
    assert (offline, live) == (0, pytest.approx(1, abs=0.1))


def test_an_unknown_unit_is_named(packer, frames):
    with refused("far larger, so their unit"):
        packer.predict(frames * 4096)


def test_a_stream_screens_as_causal_prediction_does(packer, frames):
    rng = np.random.default_rng(0)
    frames[600:1200] = rng.normal(frames.mean(axis=0), frames.std(axis=0), (600, 18))
    frames[2000:2500, WRIST], frames[3000:3500, ARM], frames[4000:4100] = 0, np.nan, np.nan
    stream, cuts = packer.stream(), np.sort(rng.integers(len(frames), size=40))
    results = [a for part in np.split(frames, cuts) for a in stream.push(part)] + stream.flush()
    expected = activities(packer.predict(frames, causal=True))
    assert [a.activity for a in results] == [expected[a.frame] for a in results]
    assert not any(expected[750:1200])
    assert all(expected[1400:4000])


def test_the_profile_is_stored(packer, frames, tmp_path):
    packer.save(tmp_path)
    frames[:, ACC] *= 9.81
    assert Recognizer.load(tmp_path).predict(frames) == packer.predict(frames)


def test_turned_traits_are_the_traits_of_turned_frames(packer, frames):
    sensor, blocks = packer.profile.sensors[0], frames.reshape(-1, 40, 18)[:5]
    traits = sensor.traits(blocks)
    for sources, signs, places, factors in zip(*sensor.turns, *sensor.turned_traits, strict=True):
        turned = sensor.traits(blocks[..., sources] * signs)
        np.testing.assert_allclose(traits[:, places] * factors, turned, 1e-4, 1e-4)
        np.testing.assert_allclose(sensor.sizes(traits), sensor.sizes(turned), 1e-4, 1e-4)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=12))
def test_best_sums_are_those_of_all_runs(gains):
    expected = [max(sum(gains[a : b + 1]) for a in range(b + 2)) for b in range(len(gains))]
    assert best_sums(np.array([gains], float))[0].tolist() == expected


@given(st.lists(st.sets(st.integers(0, 3)), min_size=2, max_size=30), st.integers(1, 29))
def test_stand_ins_wait_and_fill_one_sensor_however_rows_arrive(lost, cut):
    frames = np.array([[np.nan if c in row else 1 for c in range(4)] for row in lost], np.float32)
    expected, lasted = frames.copy(), 0
    for row, channels in zip(expected, lost, strict=True):
        lasted = lasted + 1 if channels else 0
        for sensor in ({0, 1}, {2, 3}):
            if lasted >= 3 and channels <= sensor:
                row[list(sensor)] = 7
    stand_ins = StandIns(Spares([[0, 1], [2, 3]], [7] * 4), patience=3)
    parts = [stand_ins.fill(part) for part in np.split(frames, [cut]) if len(part)]
    np.testing.assert_array_equal(np.vstack(parts), expected)


def test_a_real_phone_is_turned_back_about_any_axis_and_else_left_alone(real_data):
    data = prepare(real_data / "hapt")
    spec = derive_spec(config.load("tcn"), data)
    profile = profile_for(spec, dataclasses.replace(data, summaries=data.split("train")))
    exact = []
    for number, clean in enumerate(map(data.read, data.split("validation"))):
        frames = clean.frames[:]
        turned = dataclasses.replace(
            clean, frames=np.where(np.arange(6) % 3 == number % 3, frames, -frames)
        )
        assert not screen_whole(profile, place_windows(spec, clean)).notes
        [repaired] = screen_whole(profile, place_windows(spec, turned)).stretches
        assert not np.allclose(repaired[:], turned.frames)
        exact.append(np.allclose(repaired[:], frames))
    # A phone that sat between two quarter turns may be given the other one.
    assert np.mean(exact) >= 0.75
