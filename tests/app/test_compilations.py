import os

from lara_jax.app import compilations
from tests.support import finish, start

PROGRAM = """import jax
from lara_jax.app.compilations import keep_compilations
keep_compilations()
print(jax.jit(lambda x: x + 1)(1))"""


def test_a_cut_off_entry_is_mended_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    finish(start("-c", PROGRAM))
    [entry] = (tmp_path / "lara-jax").iterdir()
    entry.write_bytes(entry.read_bytes()[:50])
    assert finish(start("-c", PROGRAM)) == "2\n"
    assert entry.stat().st_size > 50


def test_the_programs_used_longest_ago_go(tmp_path):
    for used, name in enumerate("abc"):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, 9))
    compilations.prune(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]
