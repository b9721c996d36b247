import concurrent.futures
import dataclasses
import functools
import gc
import hashlib
import http.server
import importlib.util
import os
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from lara_jax.cli import main
from tests.support import write_folder, write_rows
from tfds_lara import InputError, builder, lara, prepare, read_recording, shards
from tfds_lara.catalog import scan
from tfds_lara.simulate import simulate, write_shift
from tfds_lara.splits import describe_splits


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root = tmp_path_factory.mktemp("lara")
    write_shift(root / "OMoCap data", people=6, frames=250)
    path = shutil.make_archive(root / "mocap", "zip", root, "OMoCap data")
    with zipfile.ZipFile(path, "a") as zipped:
        zipped.writestr("__MACOSX/OMoCap data/S01/._L01_S01_R01_A01_N01_norm_data.csv", b"\0\5")
        zipped.writestr("../escaped.txt", "x")
    return Path(path)


@pytest.fixture
def serve(archive, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever).start()

    def offer(checksum):
        download = lara.Archive(
            f"http://127.0.0.1:{server.server_port}/{archive.name}", "md5", checksum
        )
        monkeypatch.setitem(
            lara.MODALITIES,
            "mocap",
            dataclasses.replace(lara.MODALITIES["mocap"], archive=download),
        )

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield offer
    server.shutdown()
    server.server_close()


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_download_through_tfds(archive, serve, tmp_path):
    serve(hashlib.md5(archive.read_bytes()).hexdigest())
    splits = tfds.data_source("lara/mocap", data_dir=tmp_path)
    assert {name: len(source) for name, source in splits.items()} == {
        "train": 4,
        "validation": 1,
        "test": 1,
    }
    assert splits["test"][0]["subject"] == b"S06"
    np.testing.assert_allclose(splits["test"][0]["frames"], simulate(6, 1, 250).frames, rtol=1e-4)


def test_a_download_with_another_checksum_is_refused(serve, tmp_path):
    serve("0")
    with pytest.raises(InputError, match="checksum"):
        tfds.data_source("lara/mocap", data_dir=tmp_path)


def test_a_zip_equals_its_folder_and_is_not_extracted(archive):
    zipped, unpacked = prepare(archive), prepare(archive.parent / "OMoCap data")
    assert zipped.summaries == unpacked.summaries
    assert zipped.simulated
    assert not list(archive.parent.parent.rglob("escaped.txt"))


def test_records_hold_the_whole_recording(folder):
    dataset = prepare(folder)
    stored, read = dataset.read(dataset.split("test")[0]), read_recording(folder / "r5.csv")
    np.testing.assert_equal(vars(stored), vars(read))


def test_a_changed_file_is_never_served_stale(copy):
    before, path = prepare(copy), copy / "r0.csv"
    stat = path.stat()
    path.write_text(path.read_text().replace(",7.0\n", ",8.0\n"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = prepare(copy)
    assert after.read(after.summaries[0]).frames[0, 3] == 8
    assert after.summaries[1:] == before.summaries[1:]


def test_a_broken_off_build_is_not_trusted(copy, monkeypatch):
    def read_until_the_last(entry, read=builder.read_for_dataset):
        if entry.name == "r5":
            raise KeyboardInterrupt
        return read(entry)

    with monkeypatch.context() as patch:
        patch.setattr(builder, "read_for_dataset", read_until_the_last)
        with pytest.raises(KeyboardInterrupt):
            prepare(copy)
    assert len(prepare(copy).summaries) == 6


def test_people_are_dealt_whole_and_by_seed(copy):
    write_rows(
        copy / "recordings.csv",
        [("Recording", "Subject"), *((f"r{n}", "aAbcde"[n]) for n in range(6))],
    )
    deals = [[s.split for s in prepare(copy, split_seed=seed).summaries] for seed in (0, 0, 1)]
    assert deals[0] == deals[1] != deals[2]
    assert all(deal[0] == deal[1] and len(set(deal)) == 3 for deal in deals)


def test_a_person_in_two_splits_is_pointed_out(copy):
    index = copy / "recordings.csv"
    index.write_text(index.read_text().replace("person5", "person0"))
    assert "not for new people: person0" in describe_splits(prepare(copy).summaries)[-1]


def test_check_shows_every_problem_at_once(copy, capsys):
    assert main(["check", f"--data={copy}"]) == 0
    assert "validation: person3, person4" in capsys.readouterr().out
    (copy / "r1_labels.csv").unlink()
    (copy / "r2.csv").unlink()
    (copy / "r3.csv").write_text((copy / "r3.csv").read_text().replace("acc_y", "other"))
    (copy / "r4.csv").write_text((copy / "r4.csv").read_text() + "1,x,1,1\n")
    assert main(["check", f"--data={copy}"]) == 1
    output = capsys.readouterr().out
    for problem in (
        "without labels: r1",
        "no file r2.csv",
        "r3 lacks the channel acc_y",
        "r4.csv, row 802",
    ):
        assert problem in output
    with pytest.raises(InputError, match=r"r2\.csv"):
        prepare(copy)


@pytest.mark.parametrize(
    ("name", "classes", "steps"), [("uw_iom", 17, 0), ("hapt", 12, 0), ("openpack", 27, 10)]
)
def test_real_recording_folders(real_data, name, classes, steps):
    summaries = prepare(real_data / name).summaries
    assert len({label for s in summaries for label in s.class_frames}) == classes
    assert len({step for s in summaries for step in s.step_frames}) == steps


def test_short_recordings_share_shards_and_a_change_rebuilds_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(records := tmp_path / "records"))
    data, read = write_folder(tmp_path / "data", ["train"] * 300, frames=100), []
    prepare(data)
    assert sum(path.stat().st_size for path in records.rglob("*")) < 3 * 2**20
    monkeypatch.setattr(
        builder, "read_for_dataset", lambda e, r=builder.read_for_dataset: read.append(e) or r(e)
    )
    (data / "r7_labels.csv").write_text("start_frame,end_frame,class,moving,low\n0,9,new,1,1\n")
    changed = prepare(data)
    assert 0 < len(read) < 150
    for summary in changed.summaries[::37]:
        np.testing.assert_equal(
            vars(changed.read(summary)), vars(read_recording(data / f"{summary.name}.csv"))
        )
    assert "new" in changed.load("r7").class_names

    del changed, read[:]
    gc.collect()
    prepare(data.rename(tmp_path / "moved"))
    assert not read
    assert len(list(records.rglob("dataset_info.json"))) == 1


def test_records_stay_while_a_run_reads_them(copy):
    before = prepare(copy)
    (copy / "r0.csv").write_text((copy / "r0.csv").read_text().replace(",7.0\n", ",8.0\n"))
    prepare(copy)
    assert before.load("r0").frames[0, 3] == 7


def test_two_builds_of_one_source_at_once(copy):
    def build(_):
        return len(tfds.data_source("lara/recordings", builder_kwargs={"source": copy})["train"])

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(build, range(2))) == [3, 3]


def test_tfds_load_and_tfrecords_work_with_tensorflow_and_else_say_what_to_call(folder):
    calls = (
        lambda: tfds.load("lara/recordings", split="test", builder_kwargs={"source": folder}),
        lambda: tfds.load(
            "lara/recordings",
            split="test",
            builder_kwargs={"source": folder, "file_format": "tfrecord"},
        ),
    )
    for call in calls:
        if importlib.util.find_spec("tensorflow"):
            np.testing.assert_array_equal(
                next(iter(call()))["frames"], read_recording(folder / "r5.csv").frames
            )
        else:
            with pytest.raises(InputError, match=r"tfds\.data_source"):
                call()


@pytest.mark.parametrize("rows", [slice(None), slice(150, 700)])
def test_one_recording_in_two_splits_is_a_problem_that_names_both(copy, capsys, rows):
    header, *lines = [line.split(",")[::-1] for line in (copy / "r0.csv").read_text().splitlines()]
    write_rows(copy / "r5.csv", [header, *lines[rows]])
    (copy / "r5_steps.csv").unlink()
    (copy / "r5_labels.csv").write_text("start_frame,end_frame,class,moving,low\n0,9,None,1,1\n")
    assert main(["check", f"--data={copy}"]) == 1
    assert "r0 (train) and r5 (test) hold the same frames" in capsys.readouterr().out


def test_spikes_are_named_and_leave_the_scaling_alone(copy, folder, capsys):
    lines = (copy / "r0.csv").read_text().splitlines()
    lines[100:103] = ["2e7,2e7,2e7,7"] * 3
    (copy / "r0.csv").write_text("\n".join(lines))
    assert main(["check", f"--data={copy}"]) == 0
    assert "r0: corrupt spikes in rows 101 to 103" in capsys.readouterr().out
    spoilt, clean = (prepare(data).summaries[0].statistics for data in (copy, folder))
    np.testing.assert_allclose(spoilt, clean, atol=0.05)


def test_a_shard_whose_model_labels_were_left_out_is_not_reused_once_splits_are_dealt(folder):
    [named] = (entry for entry in scan(folder, "mocap").entries if entry.split == "test")
    [before], [after] = (
        shards.group([entry], "test") for entry in (named, dataclasses.replace(named, split=""))
    )
    assert before.key != after.key
