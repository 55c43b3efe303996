import os

import pytest

from offload.cache import Cache, Entry

SCRIPT = """
    import numpy as np
    import helpers

    @ol.kernel
    def compute(out):
        out[0] = helpers.outer(1)

    compute.over(1)(out := np.zeros(1))
    print(out[0], bool(imported("llvmlite", "offload_compiler.frontend", "offload_host.emit")))
"""
HELPERS = """
from typing import NamedTuple
SCALE = 2
class Pair(NamedTuple):
    first: int
    second: int = 10
    def total(self): return self.first + self.second
def inner(x, shift=100): return x * SCALE + shift
def outer(x): return inner(x) + Pair(x).total()
"""


@pytest.fixture
def run(python, tmp_path):
    def run(helpers=HELPERS, **options):
        (tmp_path / "helpers.py").write_text(helpers)
        options = {"OFFLOAD_CACHE": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": 1} | options
        return python(SCRIPT, **options).stdout.split()

    return run


def test_a_warm_start_imports_no_compiler(run):
    assert run() == ["113.0", "True"]
    assert run() == ["113.0", "False"]


def test_any_edit_in_another_file_is_seen(run):
    run()
    edits = [
        ("SCALE = 2", "SCALE = 3", "114.0"),
        ("shift=100", "shift=200", "213.0"),
        ("x * SCALE", "x - SCALE", "110.0"),
        ("int = 10", "int = 20", "123.0"),
        ("first + self", "first - self", "93.0"),
    ]
    for old, new, expected in edits:
        assert run(HELPERS.replace(old, new)) == [expected, "True"]


def test_damaged_entries_are_compiled_again(run, tmp_path):
    run()
    for path in (tmp_path / "cache").iterdir():
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    assert run() == ["113.0", "True"]
    assert run() == ["113.0", "False"]


def test_an_unusable_folder_only_warns(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(OFFLOAD_CACHE=tmp_path / "file" / "cache", noisy=True) == ["113.0", "True"]


def test_an_entry_that_others_could_write_is_ignored(tmp_path):
    cache = Cache(str(tmp_path))
    cache.put("key", Entry(b"code", {"a": 1}))
    assert cache.get("key") == (b"code", {"a": 1})
    os.chmod(next(iter(cache.files())), 0o666)
    assert cache.get("key") is None


def test_the_least_recently_used_entries_go_first(tmp_path):
    cache = Cache(str(tmp_path))
    for key in "abc":
        cache.put(key, Entry(bytes(1000), {}))
    for path in cache.files():
        os.utime(path, (1, 1))
    cache.get("a")
    Cache(str(tmp_path), size_limit=2500).put("d", Entry(bytes(1000), {}))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "d"]
