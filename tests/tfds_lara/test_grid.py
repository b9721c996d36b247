import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfds_lara import InputError, Recording
from tfds_lara.clock import Clock
from tfds_lara.grid import regrid
from tfds_lara.regridder import Regridder


def wave(times):
    return np.stack([100 + np.sin(2 * np.pi * times), np.cos(2 * np.pi * times)], 1).astype("f")


def recording(times, rate_hz, frames=None):
    return Recording(
        "r",
        wave(times) if frames is None else frames,
        ("a", "B"),
        rate_hz=rate_hz,
        clock=Clock(times),
    )


@pytest.mark.parametrize("rate_hz", [20, 33.33, 128, 200])
def test_resampling_keeps_the_signal_in_any_slice(rate_hz):
    [stretch] = regrid(
        recording(np.arange(int(20 * rate_hz)) / rate_hz, rate_hz), ("a", "B"), 50
    ).stretches
    whole, times = (
        stretch[:],
        stretch.positions / rate_hz,
    )
    np.testing.assert_allclose(times, np.arange(len(whole)) / 50, atol=5e-3)
    np.testing.assert_allclose(whole[30:-30], wave(times)[30:-30], atol=0.01)
    np.testing.assert_allclose(stretch[333:444], whole[333:444], atol=1e-4)


def test_downsampling_removes_what_the_lower_rate_cannot_hold():
    times = np.arange(2000) / 200
    [stretch] = regrid(recording(times, 200, wave(49 * times)), ("b",), 50).stretches
    assert np.abs(stretch[20:-20]).max() < 0.01


def test_jitter_leaves_frames_alone_and_channels_match_by_name():
    times = np.arange(500) / 50
    jittered = recording(
        times + np.random.default_rng(0).uniform(-0.008, 0.008, 500), 50, wave(times)
    )
    grid = regrid(jittered, ("b", "A"), 50)
    np.testing.assert_array_equal(grid.stretches[0][:], wave(times)[:, ::-1])
    assert not grid.notes
    with pytest.raises(InputError, match="lacks the channel c"):
        regrid(jittered, ("a", "c"), 50)


def test_short_dropouts_are_bridged_and_long_gaps_split():
    ticks = np.r_[0:100, 102:200, 400:700]
    frames = wave(ticks / 50)
    frames[[0, 50], 1] = frames[300:350] = np.nan
    grid = regrid(recording(ticks / 50, 50, frames), ("a", "B"), 50)
    assert (grid.bridged, grid.gaps) == (3, 2)
    assert [(s.rows.start, s.rows.stop) for s in grid.stretches] == [
        (0, 198),
        (198, 300),
        (350, 498),
    ]
    np.testing.assert_allclose(grid.stretches[0][:], wave(np.arange(200) / 50), atol=0.02)
    np.testing.assert_array_equal(grid.stretches[0][101:150], grid.stretches[0][:][101:150])


@given(st.integers(0, 2**16), st.sampled_from([20, 50, 128]))
def test_rows_in_any_pieces_equal_the_whole(seed, rate_hz):
    rng = np.random.default_rng(seed)
    ticks = np.cumsum(rng.choice([1, 2, 90], 400, p=[0.97, 0.025, 0.005])) * 1.0
    frames = rng.normal(size=(400, 2)).astype("f")
    for start in rng.integers(400, size=4):
        frames[start : start + rng.choice([1, 3, 80]), rng.integers(2)] = np.nan
    grid, regridder = (
        regrid(recording(ticks / rate_hz, rate_hz, frames), "aB", 50),
        Regridder(2, rate_hz, 50),
    )
    parts = np.split(np.arange(400), np.sort(rng.integers(400, size=60)))
    pieces = [
        piece for rows in parts for piece in regridder.push(frames[rows], ticks[rows])
    ] + regridder.flush()
    assert [piece.rows for piece in pieces if piece.rows] == [one.rows for one in grid.stretches]
    assert (regridder.bridged, regridder.gaps) == (grid.bridged, grid.gaps)
    whole = np.concatenate([one[:] for one in grid.stretches])
    np.testing.assert_allclose(np.concatenate([piece.frames for piece in pieces]), whole, atol=1e-5)
