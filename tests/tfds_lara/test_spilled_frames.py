import concurrent.futures
import contextlib
import io
import tempfile
import threading

import numpy as np

from tfds_lara.spill import SpilledFrames


def test_two_threads_each_get_their_own_rows(monkeypatch):
    both_have_moved = threading.Barrier(2)

    class UnluckyFile(io.BufferedRandom):
        """Lets the other thread move the position between this one's seek and its read."""

        def seek(self, *place):
            position = super().seek(*place)
            with contextlib.suppress(threading.BrokenBarrierError):
                both_have_moved.wait(timeout=0.3)
            return position

    unlucky = UnluckyFile(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: unlucky)
    frames = np.arange(600, dtype="f").reshape(-1, 2)
    spilled, wanted = SpilledFrames([frames]), [slice(0, 50), slice(200, 250)]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        found = list(pool.map(spilled.__getitem__, wanted))
    np.testing.assert_array_equal(found, [frames[rows] for rows in wanted])
