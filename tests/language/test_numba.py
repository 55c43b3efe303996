import gc
import math

import numba
import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each


@numba.njit
def widened(x):
    return (x + 1.0) - x


@numba.njit
def polar(x, y=2.0):
    if x < 0:
        raise ValueError("x is negative")
    return math.hypot(x, y), math.atan2(y, x) * widened(x)


@numba.njit
def doubled(a):
    a *= 2
    return a


def test_a_jitted_function_keeps_numbas_meaning(mode):
    assert each(lambda x: widened(x), np.full(20, 2**24, np.float32)).tolist() == [1] * 20
    x = np.linspace(0, 9, 35)
    assert each(lambda x: polar(x)[1] + polar(y=x, x=1)[0], x).tolist() == [
        polar(v)[1] + polar(1, v)[0] for v in x
    ]


def test_its_exception_comes_through(mode):
    assert each(lambda x: polar(x)[0] if x > 0 else 0.0, [0.0, -1.0]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="x is negative"):
        each(lambda x: polar(x)[0], [1.0, -1.0])


def test_a_function_that_needs_numbas_runtime_is_refused():
    @numba.njit
    def allocates(n):
        return np.ones(n).sum()

    with pytest.raises(ol.CompileError, match="allocates"):
        each(lambda n: allocates(n), 3)


def test_host_arrays_go_in_without_a_copy():
    queue = ol.device().queue()
    array = queue.device.zeros((3, 4))
    array.fill(1, on=queue)
    doubled(array[:, ::2])
    assert array.numpy().tolist() == [[2, 1, 2, 1]] * 3
    returned = doubled(array)
    del array
    gc.collect()
    queue.device.zeros((3, 4))
    assert returned.tolist() == [[4, 2, 4, 2]] * 3
