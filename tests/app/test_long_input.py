"""The main job on input of many chunks and blocks: the same bytes each time, as in memory."""

import concurrent.futures
import io

import numpy as np
import polars as pl

from lara_jax import Recognizer
from lara_jax.app.follow import follow
from lara_jax.cli import main
from tests.support import activities, tiny_flags, write_folder
from tfds_lara import read_recording, spill, tables


def test_train_eval_predict_and_stream_repeat_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 2**15)
    monkeypatch.setattr(spill, "_ROWS_AT_ONCE", 1000)
    splits = ("train", "train", "validation", "test")
    data = write_folder(tmp_path / "data", splits, 17_000)
    for path in write_folder(tmp_path / "short", splits).glob("r2*"):  # Tuning is not the point.
        path.replace(data / path.name)
    lines = (data / "r3.csv").read_text().splitlines()
    lines[5000:5003], lines[9000:9100] = ["NaN,1,1,7"] * 3, ["NaN,1,1,7"] * 100
    (data / "r3.csv").write_text("\n".join(lines))
    (data / "r3_steps.csv").unlink()

    def job(number):
        workdir, out = tmp_path / f"run{number}", tmp_path / f"out{number}"
        assert main(["train", *tiny_flags("tcn"), f"--data={data}", f"--workdir={workdir}"]) == 0
        assert main(["eval", f"--workdir={workdir}"]) == 0
        for _ in range(4):
            assert (
                main(["predict", f"--workdir={workdir}", f"--out={out}", str(data / "r3.csv")]) == 0
            )
            paths = [*out.glob("[!.]*"), *workdir.glob("eval/test/*")]
            yield {(path.parent == out, path.name): path.read_bytes() for path in paths}

    first, *others = (files for number in range(2) for files in job(number))
    assert all(files == first for files in others)

    recognizer, recording = Recognizer.load(tmp_path / "run0"), read_recording(data / "r3.csv")
    with concurrent.futures.ThreadPoolExecutor(4) as server:
        predictions = list(server.map(recognizer.predict, [recording] * 4))
    assert all(prediction == predictions[0] for prediction in predictions)
    table = pl.read_parquet(tmp_path / "out0" / "r3_labels.parquet")
    assert table.select("start_frame", "end_frame", "class").rows() == [
        s[:3] for s in predictions[0]
    ]

    sinks = [io.StringIO(), io.StringIO()]
    for sink in sinks:
        follow(recognizer, io.BytesIO((data / "r3.csv").read_bytes()), sink)
    assert sinks[0].getvalue() == sinks[1].getvalue()
    frames, names = zip(
        *(line.split(",")[:2] for line in sinks[0].getvalue().splitlines()[1:]), strict=True
    )
    causal = activities(recognizer.predict(recording, causal=True))
    assert len(frames) == 8449
    assert [name.lstrip("'") for name in names] == causal[np.int64(frames)].tolist()
