"""The host's code: vectors, loading, and the pool."""

import math
import os
import threading
import time

import numpy as np
import pytest

import offload as ol
from offload import system
from offload_host import cpu
from offload_host.emit import finish
from tools import run_tool


def work(x, out):
    """Needs tables, a function that is not inlined and, for the baseline CPU, the C library."""
    i = ol.global_id()
    out[i] = math.sin(x[i] * 1e12) + np.floor(x[i]) + (1, 2, 3, 5, 8, 13)[i % 6]


def check(**options):
    x, out = np.linspace(0, 9, 100), np.zeros(100)
    ol.kernel(work, options={"host": options}).over(100)(x, out)
    assert out == pytest.approx(
        np.sin(x * 1e12) + np.floor(x) + np.resize([1, 2, 3, 5, 8, 13], 100)
    )


@pytest.fixture
def session(monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    with ol.init():
        yield


@pytest.mark.parametrize("level", cpu.levels().values(), ids=list(cpu.levels()))
def test_a_divergent_loop_is_vectorised_for_each_level(level):
    @ol.kernel(options={"host": {"cpu": level.name}})
    def escape(x):
        value = x[ol.global_id()]
        while value < 100:
            value = value * value + 0.5
        x[ol.global_id()] = value

    text = escape.inspect(np.zeros(1, np.float32)).llvm
    assert any(f"<{level.vector_bits // 32 * n} x float>" in text for n in (1, 2, 4))


@pytest.mark.skipif(not system.IS_LINUX, reason="our own loader takes only what our linker makes")
@pytest.mark.parametrize("level", cpu.levels())
def test_our_linker_and_lld_give_the_same_results(level, monkeypatch, tmp_path):
    check(cpu=level)

    def link_with_lld(code, _):
        (tmp_path / "in.o").write_bytes(code)
        run_tool("ld.lld", "-shared", tmp_path / "in.o", "-o", tmp_path / "out.so")
        return (tmp_path / "out.so").read_bytes()

    for entry in tmp_path.glob("*.kernel"):
        entry.unlink()
    monkeypatch.setattr(finish, "link", link_with_lld)
    check(cpu=level)
    assert (tmp_path / "out.so").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"lane": 4}, "did you mean 'lanes'"), ({"lanes": 3}, "one of"), ({"cpu": "z80"}, "z80")],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ol.CompileError, match=message):
        check(**options)


@ol.kernel
def meet(flags):
    """Ends only when all the work-items, and the test, have run at the same time."""
    ol.atomic_add(flags, 0, 1)
    while ol.atomic_add(flags, 1, 0) == 0:
        pass


def test_work_items_run_on_several_threads_without_the_gil():
    flags = np.zeros(2, np.int64)
    launch = threading.Thread(target=meet.over(3, group=1), args=(flags,))
    launch.start()
    deadline = time.monotonic() + 60
    while flags[0] < 3 and time.monotonic() < deadline:
        time.sleep(0.01)
    arrived, flags[1] = flags[0], 1
    launch.join()
    assert arrived == 3 == int(os.environ["OFFLOAD_THREADS"])


def test_a_value_that_some_lanes_load_is_not_lost_to_their_store():
    @ol.kernel
    def take(a, wanted, out):
        i = ol.global_id()
        value = out[i]
        if wanted[i] % 2:
            value, a[i] = a[i], 0.0
        out[i] = value

    a, out = np.ones(64), np.full(64, 5.0)
    take.over(64, on="host")(a, np.arange(64), out)
    assert out.tolist() == [5, 1] * 32
