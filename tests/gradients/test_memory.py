"""Activity goes by memory: views, writes, aliases, and what a pullback keeps."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import offload as ol
from offload_compiler.gradients.levels import current
from slopes import check, rounds, slope

X = np.linspace(0.3, 1.7, 12)
WEIGHTS = np.cos(np.arange(12.0))


def reversed_view(x):
    y = x * x
    y[::-1][1::2] *= x[:6]
    return np.sum(y * WEIGHTS)


def broadcast_view(x):
    return np.sum(np.broadcast_to(x[:4], (3, 4)) * x.reshape(3, 4) ** 2)


def overlapping_assignment(x):
    y = np.sin(x)
    y[1:] = y[:-1]
    y[:-2] += y[2:]
    return np.sum(y * y * WEIGHTS)


def repeated_indices(x):
    y = x * x
    y[np.array([1, 4, 1, 1, -8])] = np.sin(x[:5])
    return np.sum(y[np.array([1, 1, 4, 7])] ** 2)


def masked(x):
    y = x * WEIGHTS
    y[y < 0] = x[0] * x[1]
    y[x > 1] *= x[x > 1]
    return np.sum(y * y)


def index_changed_later(x):
    index, total = np.array([0, 1, 2]), 0.0
    for _ in rounds(3):
        total = total + np.sum(x[index] ** 3)
        index += 2
    return total


def factor_changed_later(x):
    factor = x * 0 + 1
    y = x * x * factor
    factor[3:] = 7.0
    return np.sum(y * factor)


def argument_overwritten(x):
    y = x * x
    x[2:5] = y[:3]
    x *= x
    return np.sum(x * y)


def transposed(x):
    a = (x * x).reshape(3, 4)
    a.T[1] = a[:, 2] * a[:, 1]
    return np.sum(a * a)


def parts_of_complex(x):
    z = x * (1 + 2j)
    z.imag[::2] = z.real[1::2] ** 2
    return np.sum((z * z).real * WEIGHTS)


EVERYWHERE = [
    *(reversed_view, broadcast_view, overlapping_assignment, repeated_indices, masked),
    *(index_changed_later, factor_changed_later, argument_overwritten, transposed),
    parts_of_complex,
]


def windows(x):
    return np.sum(sliding_window_view(x * x, 4) ** 2 * WEIGHTS[:4])


def strided_by_hand(x):
    return np.sum(as_strided(np.sin(x), (3, 3), (16, 8)) ** 3)


def fields(x):
    records = np.zeros(6, [("mass", float), ("tag", np.int64), ("place", float, 2)])
    records["mass"], records["place"] = x[:6], x.reshape(6, 2) ** 2
    records["tag"] = 3
    records[0] = records[5]
    records[1:3] = records[2:4]
    return np.sum(records["mass"] * records["place"][:, 1]) * records[2]["mass"]


def foreign_buffer(x):
    memory = bytearray(96)
    np.frombuffer(memory, count=6)[:] = x[:6] ** 2
    np.frombuffer(memory, offset=48)[:] = x[6:] ** 3
    return np.sum(np.frombuffer(memory) * x)


def through_dlpack(x):
    y = np.zeros(12)
    other = np.from_dlpack(y)
    y[:] = x * x
    return np.sum(other * x)


def integer_buffer(x):
    y = np.zeros(40, np.int64)[8:20].view(float)
    y[:] = x * x
    return np.sum(y * x)


def host_array_and_its_view(x):
    array = ol.device("host").zeros(12)
    view = np.asarray(array)
    view[:] = x * x
    array[3:] *= array[:9]
    return np.sum(view * x)


def addresses_reused(x):
    total = 0.0
    for n in rounds(6):
        total = total + np.sum(x * 2.0) if n % 2 else total + np.sum(np.full(12, 2.0) * x)
    return total * total


def element_by_element(x):
    for i in rounds(11):
        x[i + 1] = x[i + 1] * x[i] - np.sin(x[i])
    return x[-1]


def repeated_indices_in_fortrans_order(x):
    y, index = np.zeros(3), np.asfortranarray([[0, 1, 2], [1, 0, 0], [2, 2, 1]])
    y[index] = np.asfortranarray((x[:9] ** 2).reshape(3, 3))
    return np.sum(y * WEIGHTS[:3])


def shape_assigned_later(x):
    a = x * x
    b = a * a
    a.shape = (3, 4)
    a[1] = 0
    return np.sum(a * a) + np.sum(b)


ON_THE_HOST = [
    *(repeated_indices_in_fortrans_order, shape_assigned_later),
    *(windows, strided_by_hand, fields, foreign_buffer, through_dlpack, integer_buffer),
    *(host_array_and_its_view, addresses_reused, element_by_element),
]


@pytest.mark.parametrize("function", EVERYWHERE + ON_THE_HOST)
def test_numpy_arrays(function):
    check(function, X)


@pytest.mark.parametrize("function", EVERYWHERE)
def test_gradients_stay_on_their_device(function, device):
    given, plain = device.array(X), X.copy()
    gradient = ol.grad(function)(given)
    assert gradient.device is device
    assert gradient.numpy() @ WEIGHTS == pytest.approx(slope(function, X, WEIGHTS), rel=1e-6)
    function(plain)
    np.testing.assert_allclose(given.numpy(), plain, rtol=1e-13)


def test_a_small_view_of_a_huge_array_has_a_small_shadow(peak_bytes):
    huge = np.ones(1 << 23)

    def f(x):
        huge[100:112] = x * x
        return np.sum(huge[104:110] ** 2)

    ol.grad(f)(X)
    assert peak_bytes(lambda: ol.grad(f)(X)) < huge.nbytes / 100


def test_arguments_that_are_only_read_are_independent():
    x = X.copy()
    np.testing.assert_allclose(ol.grad(lambda a: np.sum(a * x))(x), X)
    first, second = ol.grad(lambda a, b: np.sum(a * a * b), (0, 1))(x, x)
    np.testing.assert_allclose([first, second], [2 * X * X, X * X])


def test_a_broadcast_argument_has_a_gradient_for_each_element():
    gradient = ol.grad(lambda a: np.sum(a * a * WEIGHTS))(np.broadcast_to(2.0, 12))
    np.testing.assert_allclose(gradient, 4 * WEIGHTS)


def test_arguments_that_are_written_are_one_variable(device):
    def f(a, b):
        before = np.sum(b * b)
        a *= a
        return before + np.sum(b * b * b)

    x = device.array(X)
    value, (first, second) = ol.value_and_grad(f, (0, 1))(x, x)
    assert float(value) == pytest.approx(np.sum(X**2 + X**6))
    np.testing.assert_allclose([first.numpy(), second.numpy()], [6 * X**5, 2 * X])
    np.testing.assert_allclose(x.numpy(), X * X)


def test_a_pullback_outlasts_changes_to_what_it_read():
    x, weights = X.copy(), WEIGHTS.copy()
    result, pull = ol.vjp(lambda x: np.exp(x * x * weights), x)
    expected = 2 * X * WEIGHTS * np.exp(X * X * WEIGHTS)
    x[:], weights[:], result[:] = 0, 0, 0
    for scale in (1.0, 3.0):
        cotangent = np.full(12, scale)
        np.testing.assert_allclose(pull(cotangent)[0], scale * expected)
        assert (cotangent == scale).all()


def test_a_write_by_opaque_code_does_not_reach_earlier_reads():
    def f(x):
        order = np.arange(12)
        total = np.sum(x[order] ** 2 * WEIGHTS)
        np.random.default_rng(0).shuffle(order)
        return total * np.sum(x[order] * WEIGHTS)

    check(f, X)


def test_threads_have_tapes_of_their_own():
    barrier, found = threading.Barrier(2, timeout=30), {}

    def work(power):
        def f(x):
            barrier.wait()
            y = x**power
            barrier.wait()
            return np.sum(y)

        found[power] = ol.grad(f)(X)

    threads = [threading.Thread(target=work, args=(power,)) for power in (2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose([found[2], found[3]], [2 * X, 3 * X * X])


def test_an_exception_leaves_nothing_behind():
    held = []

    def f(x):
        y = np.sin(x)
        held.append(weakref.ref(y))
        y = y * y
        raise KeyError("no")

    with pytest.raises(KeyError):
        ol.grad(f)(X)
    gc.collect()
    assert current() is None
    assert held[0]() is None


def test_foreign_arrays_that_are_dropped_are_not_held():
    alive = []

    def f(x):
        for _ in rounds(100):
            given = np.from_dlpack(np.ones(12))
            alive.append(weakref.ref(given))
            x = x + given
        assert sum(each() is not None for each in alive) < 40
        return np.sum(x)

    np.testing.assert_allclose(ol.grad(f)(X), 1)


def test_a_write_from_a_captured_view_of_the_argument_is_alike_in_both_modes():
    def through(x):
        def f(a):
            a[:2] = x[2:4]
            return np.sum(a * a)

        return f

    first, second = X.copy(), X.copy()
    tangent = ol.jvp(through(first), (first,), (WEIGHTS,))[1]
    assert ol.grad(through(second))(second) @ WEIGHTS == pytest.approx(tangent)
