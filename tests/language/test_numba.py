import ctypes
import gc
import math
import threading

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


@pytest.mark.timeout(60)
def test_other_threads_run_while_a_tiny_launch_waits_in_a_jitted_function():
    libc, semaphore = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.sem_init(semaphore, 0, 100)
    sem_wait = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)(("sem_wait", libc))
    take = numba.njit(lambda address: sem_wait(address))

    @ol.kernel
    def wait(address, status):
        status[0] = take(address)

    launch, status = wait.over(1), np.ones(1, np.int32)
    for _ in range(100):  # so that the last takes the native launch path
        launch(ctypes.addressof(semaphore), status)
    threading.Timer(0.1, libc.sem_post, [semaphore]).start()
    launch(ctypes.addressof(semaphore), status)
    assert status[0] == 0
