"""`ol.jit(f)` gives what Numba's `f` does."""

import ctypes
import math
import pickle

import numpy as np
import pytest

import offload as ol

numba = pytest.importorskip("numba")
njit, prange = numba.njit, numba.prange
X = np.linspace(1, 2, 20, dtype=np.float32)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif np.asarray(ours).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check(function, *args, how=None):
    """`how`: what becomes of its first loop."""
    assert_same((jitted := ol.jit(function))(*args), function(*args))
    assert_same(jitted(*args), function(*args))  # which is no longer the first call's way
    if how:
        lines = jitted.inspect(*args).lines.values()
        assert next(line for line in lines if line.text.lstrip().startswith("for ")).how == how


def test_what_python_runs_has_numbas_types():
    @njit
    def between_loops(x, small, n):
        while n < 0:  # with no loop it would be compiled whole
            n += 1
        wrapped = n * 6364136223846793005 + 1
        stored = np.zeros(2, numba.uint8)
        stored[0] = 300 + n
        stored[1] -= n
        numbers = x[1] * 0.1, x[1] * x[2], small[0] + small[0], -small[0], ~(n > 0), max(n, 0.5)
        return wrapped, stored, numbers, math.sqrt(-n), n**-1, x * 0.1, x * n, np.uint8(n + 255)

    check(between_loops, X, np.array([200], np.uint8), 3)


def test_a_long_expression_on_float32_is_widened_too():
    check(njit(lambda x: 0.1 * x + 0.3), np.linspace(0, 1, 50_000, dtype=np.float32))


@pytest.mark.parametrize("model", ["python", "numpy"])
def test_division_by_zero_follows_the_error_model(model):
    def divide(x, d):
        total = 0.0
        for value in x:
            total += value / d
        return total

    for function in (divide, lambda x, d: len(x) / d):
        jitted = ol.jit(njit(error_model=model)(function))
        if model == "numpy":
            assert jitted(X, 0.0) == math.inf
        else:
            with pytest.raises(ZeroDivisionError):
                jitted(X, 0.0)


def test_loops_wrap_and_widen_and_keep_declared_types():
    @njit(locals={"narrow": numba.uint8, "single": numba.float32})
    def loops(x):
        mixed, total, narrow, single = 1, 0, 250, 0.1
        for value in x:
            mixed = mixed * 6364136223846793005 + 1
            total += value * 0.1
            narrow += 1
            single += 0.1
        narrow *= 100
        return mixed, total, narrow, single

    check(loops, X, how="in order")


def test_signatures_convert_and_refuse():
    @njit(["int32(int32, float64[::1])", "float32(float32, float32[:])"])
    def scaled(k, x):
        return k * x[1]

    check(scaled, 0.1, X)
    check(scaled, 7, np.array([0, 1.5]))
    with pytest.raises(TypeError, match="No matching definition"):
        ol.jit(scaled)(1, np.zeros((2, 2)))


def test_prange_is_a_range_unless_the_function_is_parallel():
    def running(x):
        out = x.copy()
        for i in prange(1, len(x)):
            out[i] += out[i - 1]
        return out

    @njit(parallel=True)
    def total(x):
        found = 0
        for i in prange(len(x)):
            found += x[i] * 0.5
        return found

    check(njit(running), X, how="in order")
    check(total, X, how="parallel")


@njit
def own_row(scratch):
    return scratch[numba.get_thread_id()]


def test_each_thread_has_its_own_rows():
    @njit(parallel=True)
    def by_thread(x):
        sums, scratch = np.zeros(numba.get_num_threads()), np.zeros((numba.get_num_threads(), 2))
        for i in prange(1, len(x), 2):
            row = own_row(scratch)
            row[0] = x[i]
            row[1] = numba.get_num_threads()
            sums[numba.get_thread_id()] += row[0] * row[1]
        return sums

    x, threads = np.arange(23.0), numba.get_num_threads()
    wanted = [share.sum() * threads for share in np.array_split(x[1::2], threads)]
    assert (jitted := ol.jit(by_thread))(x).tolist() == wanted
    assert "parallel" in jitted.inspect(x)


def test_typed_containers_go_in_and_come_back():
    @njit
    def tally(values, counts, doubled):
        for value in values:
            counts[int(value)] = counts.get(int(value), 0) + 1
            doubled.append(value * value)

    values, counts = numba.typed.List(X[:3]), numba.typed.Dict.empty(numba.int64, numba.int64)
    counts[5], doubled = 1, numba.typed.List.empty_list(numba.float32)
    (jitted := ol.jit(tally))(values, counts, doubled)
    assert dict(counts) == {5: 1, 1: 3}
    assert list(doubled) == (X[:3] * X[:3]).tolist()


@numba.vectorize
def larger(a, b):
    return max(a, b)


@numba.guvectorize(["void(float64[:], float64, float64[:])"], "(n),()->(n)")
def shifted(x, by, out):
    for k in range(len(x)):
        out[k] = x[k] + by


@numba.stencil
def smooth(a):
    return 0.5 * (a[-1] + a[1])


def test_it_calls_ufuncs_and_stencils():
    @njit(parallel=True)
    def calls(m):
        out = np.empty_like(m)
        for i in prange(len(m)):
            shifted(m[i], i, out[i])
            out[i, 0] = larger(out[i, 0], 4.0)
        return out, larger(m[0], 1.0), smooth(m[1])

    m = np.arange(12.0).reshape(3, 4) ** 2
    out, clipped, smoothed = (jitted := ol.jit(calls))(m)
    wanted = m + np.arange(3)[:, None]
    wanted[0, 0] = 4
    assert_same(
        (out, clipped, smoothed), (wanted, np.array([1.0, 1, 4, 9]), np.array([0.0, 26, 37, 0]))
    )
    assert "parallel" in jitted.inspect(m)
    with pytest.raises(ol.CompileError, match="is a ufunc"):
        ol.jit(larger)


def size_in_bits(x):
    raise NotImplementedError


@numba.extending.overload(size_in_bits)
def _(x):
    bits = x.dtype.bitwidth
    return lambda x: bits


def test_an_overload_is_used_in_loops_and_between_them():
    @njit
    def bits(x):
        total = size_in_bits(x)
        for _ in range(3):
            total += size_in_bits(x)
        return total

    assert ol.jit(bits)(X) == 4 * 32


@ol.jit
@njit
def times_a_tenth(x):
    return x * 0.1


def test_it_keeps_its_types_wherever_it_is_called_from():
    @ol.jit
    def plain(x):
        out = np.zeros(len(x))
        for i in ol.prange(len(x)):
            out[i] = times_a_tenth(x[i])
        return out, times_a_tenth(x[1])

    wanted = X.astype(float) * 0.1
    assert_same(plain(X), (wanted, float(wanted[1])))
    assert njit(lambda x: times_a_tenth(x))(X[1]) == wanted[1]
    assert pickle.loads(pickle.dumps(times_a_tenth)) is times_a_tenth


def test_a_function_with_no_loop_is_one_call():
    @njit
    def either(a, b):
        found = a > b
        if found is False:
            a = 0.5
        return a

    check(either, 2, 1)
    assert "Python" not in ol.jit(either).inspect(2, 1)


def test_narrow_arrays_wrap_where_no_other_step_takes_the_result():
    @njit
    def negated(x):
        for _ in range(1):
            first = np.argmin(-x)
            doubled = x + x
        return first, doubled

    check(negated, np.array([1, -128, 100], np.int8), how="in order")


def test_a_loop_may_name_a_variable_that_was_never_assigned():
    def total(x, makes, uses):
        if makes:
            weights = 2 * x
        found = 0.0
        for i in range(len(x)):
            found += weights[i] if uses else x[i]
        return found

    jitted = ol.jit(total)
    assert jitted(X, False, False) == total(X, False, False)
    with pytest.raises(UnboundLocalError, match="weights"):
        jitted(X, False, True)


@numba.extending.intrinsic
def flipped(_, x):
    return x(x), lambda context, builder, signature, args: builder.fneg(args[0])


@njit
def negative(x, i):
    return flipped(x[i])


@numba.extending.intrinsic
def on_the_stack(_):
    def emit(context, builder, signature, args):
        return numba.core.cgutils.alloca_once(builder, context.get_value_type(numba.float64), 4)

    return numba.types.CPointer(numba.float64)(), emit


@ol.jit
@njit(inline="always")
def scratch():
    return numba.carray(on_the_stack(), 4)


def test_a_function_that_holds_an_intrinsic_is_numbas_whole():
    @ol.jit
    @njit
    def total(x):
        first, second = scratch(), scratch()
        for i in range(4):
            first[i], second[i] = x[i], 10
        return first.sum() + second.sum()

    assert total(np.arange(4.0)) == 46
    assert {line.how for line in total.inspect(np.arange(4.0)).lines.values()} == {"Numba"}


def test_numba_keeps_the_calls_that_would_be_slow_to_inline(monkeypatch):
    monkeypatch.setattr("offload_compiler.passes.inline._SLOW", 0)
    once = njit(lambda x: x[0] * x[1] + x[2])
    thrice = njit(lambda x: once(x) + once(x) + once(x))
    often = njit(lambda x: thrice(x) + thrice(x) + thrice(x) + thrice(x) + thrice(x) + thrice(x))

    @njit
    def loop(x):
        found = 0.0
        for _ in range(2):
            found += often(x)
        return found

    check(loop, np.arange(3.0), how="Numba")


def test_numba_compiles_a_loop_that_no_kernel_can_be_made_of():
    @njit
    def search(x, limit):
        last = np.float32(9)
        for i in range(len(x)):
            if x[i] > limit:
                return last * x[0], -i
            last = negative(x, i) * x[i]
        return last * x[1], len(x)

    jitted = ol.jit(search)
    for limit in (0.0, 1.5, 3.0):
        assert_same(jitted(X, limit), search(X, limit))
    assert "Numba" in {line.how for line in jitted.inspect(X, 1.5).lines.values()}


def test_calls_of_numbas_functions_are_kept_on_disk(monkeypatch):
    def make(error_model):
        inverse = njit(error_model=error_model)(lambda value: 1 / value)

        def total(x):
            found = 0.0
            for value in x:
                found += inverse(value)
            return found

        return ol.jit(total)

    x = np.arange(3.0)
    assert make("numpy")(x) == math.inf
    with pytest.raises(ZeroDivisionError):
        make("python")(x)
    monkeypatch.delattr("offload_compiler.pipeline.analyse")
    assert make("numpy")(x) == math.inf


def test_a_variable_may_hold_an_argument_or_its_small_copy():
    def weighted(x, flags):
        total = 0.0
        for flag in flags:
            own = x
            if flag > 0:
                own = x * 2.0
                own[0] = 7
            for k in range(len(own) - 1):
                total += np.sqrt(own[0] + own[k])
        return total

    x, flags = np.arange(5.0), np.array([1, 0, 1, 1])
    assert ol.jit(weighted)(x, flags) == pytest.approx(weighted(x, flags))


def test_a_whole_power_has_numbas_last_bit():
    seventh = njit(lambda value: value**7)
    values = np.linspace(1, 2, 50).tolist()
    assert list(map(ol.jit(seventh), values)) == list(map(seventh, values))


def test_a_plain_loop_that_calls_foreign_code_runs_in_order():
    rand = ctypes.CFUNCTYPE(ctypes.c_int)(("rand", ctypes.CDLL(None)))
    draw = numba.njit(lambda: rand())

    @ol.jit
    def filling(out):
        for i in range(len(out)):
            out[i] = draw()

    assert "may have a state" in filling.inspect(np.zeros(50))
