"""A kernel that meets many sizes gets one general version after a few."""

import numpy as np
import pytest

import offload as ol
from offload.launch.launcher import Route
from offload_compiler.api.extents import MOST_SIZES
from offload_host import compile_kernels


@pytest.fixture
def compiled(monkeypatch, tmp_path, isolated):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    calls, original = [], compile_kernels.variants_of
    monkeypatch.setattr(compile_kernels, "variants_of", lambda *a: calls.append(a) or original(*a))
    with ol.init():
        yield calls


def padded(n, out):
    scratch = np.zeros(n)
    scratch[-1] = 5
    out[0] = (scratch + np.ones(n)).sum()


def check(launch, n):
    launch(n, out := np.zeros(1))
    assert out[0] == n + 5


def test_recompiling_is_bounded_and_the_cache_keeps_the_general_version(compiled):
    for _ in range(2):
        launch = ol.kernel(padded).over(1)
        for n in (*range(2, 30), 1000, 3):
            check(launch, n)
    assert len(compiled) == MOST_SIZES + 1


def test_the_general_version_still_broadcasts(compiled):
    @ol.kernel
    def add(x, y, out):
        out[0] = (x + y).sum()

    for n in range(2, 9):
        for y in (np.ones(n), np.ones(1)):
            add.over(1)(np.arange(n), y, out := np.zeros(1))
            assert out[0] == n * (n + 1) / 2
    assert len(compiled) == MOST_SIZES + 2


def test_what_must_be_a_constant_stays_one(compiled):
    @ol.kernel
    def repeated(x, count, out):
        out[0] = sum((1, 2) * count) + (x * np.ones(len(x))).sum()

    for n in range(2, 12):
        repeated.over(1)(np.ones(n), 2 + n % 2, out := np.zeros(1))
        assert out[0] == 3 * (2 + n % 2) + n
    assert len(compiled) == MOST_SIZES + 2


@pytest.mark.usefixtures("fast_path")
def test_the_fast_path_serves_sizes_that_it_has_not_seen(monkeypatch):
    launch = ol.kernel(padded).over(1)
    for n in range(2, 10):
        check(launch, n)
    general, prepare = [], Route.prepare
    monkeypatch.setattr(Route, "prepare", lambda *args: general.append(1) or prepare(*args))
    for n in range(10, 100):
        check(launch, n)
    assert not general
    check(launch, 1)
    with pytest.raises(ValueError, match="-1"):
        check(launch, -1)
