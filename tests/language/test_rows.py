"""Short trailing extents get code of their own, within a bound."""

import numpy as np
import pytest

import offload as ol
from offload.launch.launcher import Route
from offload_compiler import pipeline
from offload_compiler.api.extents import MOST_SHAPES_OF_ROWS
from offload_host import compile_kernels


def row_sums(x, out):
    i, total = ol.global_id(), 0.0
    for axis in range(x.shape[1]):
        total += x[i, axis]
    out[i] = total


def table(*shape):
    return np.random.default_rng(0).integers(99, size=shape).astype(float)


def check(launch, x):
    launch(x, out := np.zeros(len(x)))
    assert out.tolist() == x.sum(axis=1).tolist()


@pytest.fixture
def session(monkeypatch, tmp_path, isolated):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    with ol.init():
        yield


def calls_of(module, name, monkeypatch):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_loop_over_a_short_row_is_unrolled_with_constant_strides():
    kernel = ol.kernel(row_sums)
    short, long = (kernel.inspect(np.ones((9, n)), np.ones(9)).ir for n in (3, 300))
    assert " for " not in short
    assert " by 24" in short
    assert " for " in long


def test_a_kernel_that_indexes_by_position_has_one_piece_of_code(monkeypatch):
    @ol.kernel
    def double(x):
        x[ol.global_id(0), ol.global_id(1)] *= 2

    compiled = calls_of(compile_kernels, "variants_of", monkeypatch)
    for length in (2, 3, 4):
        double.over((5, length))(np.ones((5, length)))
    assert len(compiled) == 1


def test_recompiling_is_bounded(monkeypatch):
    compiled = calls_of(compile_kernels, "variants_of", monkeypatch)
    launch = ol.kernel(row_sums).over(20)
    for length in (*range(1, 12), 3, 100):
        check(launch, table(20, length))
    assert len(compiled) == MOST_SHAPES_OF_ROWS + 1


def test_long_rows_are_analysed_once(monkeypatch):
    analysed = calls_of(pipeline, "analyse", monkeypatch)
    for _ in range(2):
        check(ol.kernel(row_sums).over(20), table(20, 100))
    assert len(analysed) == 1


@pytest.mark.usefixtures("fast_path")
def test_the_fast_path_notices_other_rows(monkeypatch):
    general, prepare = [], Route.prepare
    monkeypatch.setattr(Route, "prepare", lambda *args: general.append(1) or prepare(*args))
    launch, dense = ol.kernel(row_sums).over(20), table(20, 3)
    for other in (table(20, 4)[:, :3], table(20, 3)[::-1], table(20, 2), table(40, 3)[::2]):
        for _ in range(8):
            check(launch, dense)
        check(launch, other)
    assert len(general) < 20
