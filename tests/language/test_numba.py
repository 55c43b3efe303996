import ctypes
import gc
import math
import pickle
import threading
import warnings

import numba
import numpy as np
import pytest
from numba import cuda
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.cuda import libdevice
from numba.extending import overload, register_jitable, type_callable
from numba.np.unsafe.ndarray import to_fixed_tuple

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


def test_a_function_that_allocates_gets_a_private_array():
    @numba.njit
    def allocates(x):
        return np.full(3, x).sum()

    @numba.njit
    def grows(n):
        return np.ones(n).sum()

    assert each(lambda x: allocates(x), 3).tolist() == [9]
    assert each(lambda n: grows(n), [3, 0, 7]).tolist() == [3, 0, 7]


def in_a_kernel(function, *arrays, count=1):
    @ol.kernel
    def run(out, *arrays):
        out[:] = function(*arrays)

    run.over(1)(out := np.zeros(count), *arrays)
    return out


@numba.njit
def arithmetic(a, b):
    x, y, total = a[0], b[0], 0
    for k in range(len(a)):
        total += a[k] * b[k]
    scaled = (
        (a * 3)[0] * 0.1
        + (a + 0.1)[0]
        + (b * 7)[0] / 3
        + sum(a)
        + np.sqrt(y) / 3
        + np.maximum(x, 3) / 7
    )
    whole = (int(x) << 9) + ~int(y) + (x - y) // 7 + x % 11 + (-y) / 3
    return (
        total,
        x * y / 3,
        x * 0.1,
        x**2 / 7,
        float(x) / y,
        math.copysign(float(x), y) / y,
        scaled,
        whole,
    )


@pytest.mark.parametrize("kinds", ["Bb", "HB", "if", "fh", "ff", "Ll"])
def test_a_function_of_arrays_keeps_numbas_types(kinds, mode):
    a, b = np.array([201.3, 250.7]).astype(kinds[0]), np.array([99.1, 120.9]).astype(kinds[1])
    found = in_a_kernel(arithmetic, a, b, count=8)
    np.testing.assert_allclose(found, arithmetic(a, b), rtol=1e-15)


def test_what_would_differ_from_numba_is_refused():
    halfway = numba.njit(lambda a: ((a + a) // 2)[0])
    with pytest.raises(ol.CompileError, match="array of uint8 wraps"):
        in_a_kernel(halfway, np.ones(2, np.uint8))


def test_signatures_and_error_models_hold(mode):
    @numba.njit(["int32(float32[:], int64)", "float32(float64[:], float32)"])
    def share(a, n):
        return a[0] / n

    lenient = numba.njit(error_model="numpy")(share.py_func)
    for a in (np.full(1, 10, np.float32), np.full(1, 10.0)):
        assert in_a_kernel(lambda a: share(a, 3.3), a) == share(a, 3.3)
    assert in_a_kernel(lambda a: lenient(a, 0), a) == math.inf
    if mode != "interpreted":
        with pytest.raises(ZeroDivisionError):
            in_a_kernel(lambda a: share(a, 0), a)


def ramp(x, n):
    if x < 1:
        return 0
    return (x + x) * 0.1 / n


@pytest.mark.parametrize("signatures", [[], ["i2(u1, i8)", "f4(f4, f4)", "f8(f8, f8)"]])
@pytest.mark.parametrize("kinds", ["Bl", "fi", "dB"])
@pytest.mark.parametrize("caller", [lambda function: function, numba.njit], ids=["python", "numba"])
def test_a_vectorized_function_broadcasts_with_its_own_types(caller, kinds, signatures, mode):
    ufunc = numba.vectorize(signatures)(ramp)

    @caller
    def uses(a, b):
        table, kept = ufunc(a[:, None], b), np.zeros(3)
        ufunc(a, b[0], kept)
        return ufunc(a[1], b[1]), table[2, 1], table[0, 0], ufunc(a[1:], b)[1], kept[1]

    a, b = np.array([0.5, 201.3, 250.7]).astype(kinds[0]), np.array([3, 7]).astype(kinds[1])
    assert in_a_kernel(uses, a, b, count=5).tolist() == list(uses(a, b))


def test_a_vectorized_function_over_a_long_view_and_as_an_argument():
    ufunc, x = numba.vectorize(["f8(f8, f8)"])(ramp), np.arange(5000.0)
    assert in_a_kernel(lambda x, f: f(x[x < 4000], 2).max(), x, ufunc) == ufunc(3999, 2)
    assert in_a_kernel(lambda x: ufunc(x[1], x[0]), x) == math.inf


@pytest.mark.parametrize(
    ("use", "problem"),
    [
        (lambda f, x: f(x), "takes 2 numbers"),
        (lambda f, x: f(x, 1j), "no signature of Numba's ramp"),
        (lambda f, x: f(x, x, where=True), r"ramp\(\) does not take where="),
    ],
)
def test_a_bad_call_of_a_vectorized_function_is_refused(use, problem):
    with pytest.raises(ol.CompileError, match=problem):
        in_a_kernel(use, numba.vectorize(["f8(f8, f8)"])(ramp), np.ones(1))


def test_numbas_type_names(mode):
    @ol.kernel
    def narrow(x: numba.float64[:], step: numba.float32, kind):
        kept = np.zeros(2, dtype=numba.uint8)
        for k in numba.prange(2):
            kept[k] = numba.int32(x[k])
        x[:] = kept[0], numba.types.float32(x[1]), step, kind(300.5)

    narrow.over(1)(x := np.array([257.5, 0.1, 0, 0]), 0.3, numba.int16)
    assert x.tolist() == [1, np.float32(0.1), np.float32(0.3), 300]


def test_typed_containers_keep_their_types(mode):
    @numba.njit
    def tally(values):
        narrow, seen = numba.typed.List.empty_list(numba.float32), numba.typed.List()
        counts = numba.typed.Dict.empty(key_type=numba.int64, value_type=numba.uint8)
        for value in values:
            narrow.append(value)
            seen.append(value)
            counts[len(seen) % 2] = np.int64(value * 1000)
        return narrow[0] - seen[0] + counts[1]

    values = np.array([0.1, 0.2, 0.3])
    with warnings.catch_warnings(action="ignore"):  # of the unsafe casts
        expected = tally(values)
    for _ in range(6):  # a kernel that was compiled each time would warn
        assert in_a_kernel(tally, values) == expected


def test_a_device_function_of_numba_cuda(mode):
    @cuda.jit(device=True)
    def product(row):
        pair = cuda.local.array(2, numba.uint8)
        pair[0], pair[1] = row[0], row[1]
        return pair[0] * pair[1]

    @cuda.jit(device=True)
    def add_up(rows, totals):
        parts = cuda.shared.array(4, dtype=numba.int32)
        parts[cuda.threadIdx.x] = 0
        if cuda.grid(1) >= len(rows):
            return
        parts[cuda.threadIdx.x] = product(
            rows[cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x]
        )
        cuda.syncthreads()
        cuda.atomic.add(totals, cuda.blockIdx.x, parts[cuda.threadIdx.x - 1] + cuda.gridsize(1))

    rows, totals = np.full((6, 2), 200, np.uint8), np.zeros(2, np.int64)
    ol.kernel(lambda rows, totals: add_up(rows, totals)).over(6, group=4)(rows, totals)
    assert totals.tolist() == [4 * 40_008, 40_000 + 2 * 8]


def test_the_arithmetic_of_numba_cuda(mode):
    @ol.kernel
    def apply(x, out):
        sine, cosine = libdevice.sincosf(x[0])
        out[:4] = sine, cosine, libdevice.rsqrt(x[0]), libdevice.fast_powf(x[0], 2)
        out[4:7] = cuda.popc(np.int32(7)), cuda.clz(np.int32(1)), cuda.selp(x[0] > 0, 5, 6)
        out[7] = sum(numba.literal_unroll((1, 2.5))) + libdevice.erf(x[0])
        numba.set_num_threads(tuple_setitem(to_fixed_tuple(np.arange(3), 3), 0, 4)[0])
        out[7] = out[7] * numba.get_num_threads() + numba.get_thread_id()

    apply.over(1)(np.array([0.1]), out := np.zeros(8))
    narrow = np.float32(0.1)
    expected = [np.sin(narrow), np.cos(narrow), 10**0.5, narrow**2, 3, 31, 5, 3.5 + math.erf(0.1)]
    np.testing.assert_allclose(out, expected, rtol=3e-7)
    assert out[0] == np.float32(out[0])
    assert out[2] != np.float32(out[2])


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_counters_that_go_round(dtype, mode):
    @ol.kernel
    def count(counters, seen):
        i = cuda.grid(1)
        seen[0, i] = cuda.atomic.inc(counters, 0, 6)
        seen[1, i] = cuda.atomic.dec(counters, 1, 9)
        seen[2, i] = cuda.ffs(dtype(i))

    count.over(100)(counters := np.array([0, 50], dtype), seen := np.zeros((3, 100), int))
    assert counters.tolist() == [100 % 7, 0]
    assert sorted(seen[0]) == sorted(np.arange(100) % 7)
    assert sorted(seen[1]) == sorted([50, *(9 - np.arange(99) % 10)])
    assert seen[2].tolist() == [(i & -i).bit_length() for i in range(100)]


def test_the_shared_memory_of_a_launch_survives_pickling():
    launch = pickle.loads(pickle.dumps(measures.over(1, group=1, shared_bytes=40)))
    launch(out := np.zeros(1))
    assert out[0] == 10


@ol.kernel
def measures(out):
    out[0] = len(cuda.shared.array(0, numba.float32))


def test_recursion_in_numbas_code_has_our_limit():
    @numba.njit
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    assert each(depth, 500).tolist() == [500]
    with pytest.raises(RecursionError):
        each(depth, 10**8)


def test_a_try_catches_what_numbas_function_raises(mode):
    def guarded(x):
        try:
            return polar(x)[0]
        except ValueError:
            return -1

    assert each(guarded, [0.0, -3.0]).tolist() == [2, -1]


def test_atomic_extremes_that_skip_nan(mode):
    @ol.kernel
    def extremes(x, least, most):
        i = cuda.grid(1)
        cuda.atomic.nanmin(least, i % 3, x[i])
        cuda.atomic.nanmax(most, i % 3, x[i])

    x = np.random.default_rng(0).normal(size=(100, 3))
    x[::2], x[:, 2] = np.nan, np.nan
    least, most = np.full((2, 3), np.nan)
    extremes.over(x.size)(x.ravel(), least, most)
    np.testing.assert_array_equal([least, most], [np.fmin.reduce(x), np.fmax.reduce(x)])


def weigh(value, how=None):
    return -1


@overload(weigh)
def weigh_by_type(value, how=None):
    if isinstance(how, numba.types.StringLiteral):
        letters = len(how.literal_value)
        return lambda value, how=None: letters
    if isinstance(how, numba.types.UnicodeType) or isinstance(value, numba.types.Complex):
        raise numba.TypingError("it weighs nothing")
    if isinstance(value, numba.types.Array | numba.types.BaseTuple):
        return lambda value, how=None: 100 * len(value)
    factor = 2 if value == numba.float32 else 3
    return lambda value, how=None: value * factor


@register_jitable
def first_weight(items):
    return weigh(items[0])


@numba.njit
def weights(x):
    return weigh(x[0]), first_weight([len(x)]), weigh(x), weigh((1, 2.0)), weigh(x, how="four")


def test_an_overload_gives_the_body_in_numbas_code_alone(mode):
    @ol.kernel
    def apply(x, out):
        out[:5], out[5] = weights(x), weigh(x)

    apply.over(1)(x := np.ones(3, np.float32), out := np.zeros(6))
    assert out.tolist() == [*weights(x), -1] == [2, 9, 300, 200, 4, -1]
    with pytest.raises(ol.CompileError, match=r"(?s)no @overload of weigh.*weighs nothing"):
        apply.over(1)(np.ones(3, complex), out)


def test_a_function_that_numba_lowers_itself_is_refused():
    def stand_in():
        return 0

    type_callable(stand_in)(lambda context: lambda: numba.int64)
    caller = numba.njit(lambda x: stand_in())
    with pytest.raises(ol.CompileError, match="machine code of its own for stand_in"):
        each(lambda n: caller((n, n)), [1])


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
