"""Code that is not traced loses no gradient in silence, and stops none that it has no part in."""

import concurrent.futures
import ctypes
import decimal
import fractions
import functools
import inspect
import io
import json
import logging
import math
import pickle
import queue
import statistics
import struct
import threading

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import scipy.special

import offload as ol
from central_differences import by_differences

X = np.array([0.7, 1.3, 2.1, 0.4])
T = np.arange(4.0)
MEMO, BUFFER = {}, np.zeros(4)
REFUSED, SOUND = [], []


def refused(function):
    """The line that ends in `# here` is the one to be named."""
    REFUSED.append(function)
    return function


def sound(function):
    SOUND.append(function)
    return function


@refused
def a_call(x):
    return x[0] + scipy.special.jv(1.5, x).sum()  # here


@refused
def an_object(x):
    spline = scipy.interpolate.CubicSpline(T, x)
    return spline(0.5) + x[0]  # here


@refused
def an_attribute_of_a_result(x):
    found = scipy.optimize.minimize_scalar(lambda t: (t - x[0]) ** 2)  # here
    return found.x * x[1]


@refused
def an_object_with_hidden_state(x):
    factors = scipy.sparse.linalg.splu(scipy.sparse.csc_array(np.diag(x)))
    return factors.solve(T).sum()  # here


@refused
def a_callback(x):
    return scipy.integrate.quad(lambda t: math.sin(x[0] * t), 0, 1)[0]  # here


def _of_a_global(t):
    return MEMO["rate"] * t


@refused
def a_callback_that_reads_a_global(x):
    MEMO["rate"] = x[0]
    return scipy.integrate.quad(_of_a_global, 0, 1)[0]  # here


@refused
def what_a_callback_leaves(x):
    seen, last = [], 0.0

    def f(t):
        nonlocal last
        last = x[0] * 2
        seen.append(x[1] * 2)
        return t

    scipy.integrate.quad(f, 0, 1)  # here
    return seen[0] + last


@refused
def an_output_that_keeps_its_bytes(x):
    out = np.zeros(4)
    scipy.ndimage.laplace(x - X, output=out)  # here
    return out[1]


@refused
def a_change_in_place(x):
    y = np.diag(x).T
    scipy.linalg.lapack.dpotrf(y, overwrite_a=1)  # here
    return y[0, 0]


@refused
def a_generator_that_it_takes(x):
    return statistics.geometric_mean(v * v for v in x)  # here


@refused
def a_memoryview(x):
    return memoryview(x)[1]  # here


@refused
def raw_memory(x):
    out = np.zeros(4)
    target, source = (each.ctypes.data_as(ctypes.c_void_p) for each in (out, x))
    ctypes.memmove(target, source, 32)  # here
    return out.sum()


@refused
def a_pickle(x):
    return pickle.loads(pickle.dumps(x)).sum()  # here


@refused
def text(x):
    return float(str(x[0]))  # here


@refused
def formatted_text(x):
    words = f"{x[0]:.17f} {x[1]!s}".split()
    return float(words[1])  # here


@refused
def text_in_a_stream(x):
    print(x[0], file=(stream := io.StringIO()))
    return json.loads(stream.getvalue())  # here


@refused
def packed_bytes(x):
    return struct.unpack("d", struct.pack("d", x[0]))[0]  # here


@refused
def other_numbers(x):
    return float(fractions.Fraction(x[0]) * 2) + float(decimal.Decimal(x[1]))  # here


class Metres(float):
    pass


@refused
def a_subclass_of_float(x):
    return Metres(x[0]) * 2  # here


@refused
def a_ratio_of_integers(x):
    above, below = float(x[0]).as_integer_ratio()  # here
    return above / below


@refused
def a_file(x):
    np.save("state", x)
    return np.load("state.npy").sum()  # here


@refused
def a_thread(x):
    out = np.zeros(4)

    def work():
        out[:] = x * 2

    thread = threading.Thread(target=work)
    thread.start()  # here
    thread.join()
    return out.sum()


@refused
def a_pool(x):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        return pool.submit(lambda: x[0] * 2).result()  # here


@functools.lru_cache
def _cached(value):
    return value * value


@refused
def a_cache(x):
    return _cached(float(x[0]))  # here


@refused
def a_memo(x):
    if (key := float(x[0])) not in MEMO:
        MEMO[key] = key * key
    return MEMO[key]  # here


@refused
def evaluated_text(x):
    return eval("x[0] * 2")  # here


class Circle:
    def __init__(self, radius):
        self.radius = radius

    @property
    def area(self):
        return self.radius**2

    def __float__(self):
        return float(self.area)


@refused
def an_object_that_converts_itself(x):
    return complex(1.0, Circle(x[0])).imag  # here


@refused
def a_property_in_a_pattern(x):
    match Circle(x[0]):  # here
        case Circle(area=area):
            return area


@refused
def an_array_of_objects(x):
    cells = np.empty(2, object)
    cells[0], cells[1] = x[0], x[1]
    return (cells * cells).sum()  # here


@refused
def a_ufunc_of_pythons(x):
    scaled = np.frompyfunc(lambda t: t * x[0], 1, 1)
    return scaled(T)[1]  # here


@refused
def executed_text(x):
    out = np.zeros(1)
    exec("out[0] = x[0]")  # here
    return out[0]


@refused
def a_masked_array(x):
    return (np.ma.masked_less(T, 1) * x).sum()  # here


@pytest.mark.parametrize("function", REFUSED, ids=lambda function: function.__name__)
def test_the_error_names_the_line(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function(X.copy())  # it fills the caches
    lines, first = inspect.getsourcelines(function)
    line = first + next(n for n, text in enumerate(lines) if text.endswith("# here\n"))
    with pytest.raises(ol.GradientError) as error:
        ol.grad(function)(X.copy())
    assert (error.value.filename, error.value.lineno) == (__file__, line)
    assert lines[line - first].strip() in str(error.value)
    with pytest.raises(ol.GradientError):
        ol.jvp(function, (X.copy(),), (np.ones(4),))


@sound
def reports(x):
    print("at", x, f"{x[0]:.3f}", T)
    logging.getLogger(__name__).info("%s of %s", x, T)
    np.testing.assert_array_less(-T - 1, x)
    return (x * T).sum() * math.pi


@sound
def a_side_path(x):
    worst = scipy.linalg.expm(np.outer(x, T)).max()
    return (x * T).sum() * (2 if worst > 1 else 3)


@sound
def passive_calls(x):
    spline = scipy.interpolate.CubicSpline(T, T**2)
    spline(x)
    return (x * spline(T + 0.5) * scipy.special.gamma(T + 1)).sum()


@sound
def a_stopped_value(x):
    return (x * scipy.special.jv(1.5, ol.stop_gradient(x) * 0 + T)).sum()


@sound
def an_array_that_is_refilled(x):
    rng, order, weights, total = np.random.default_rng(0), np.arange(4), np.zeros(4), 0.0
    for _ in range(3):
        rng.shuffle(order)
        scipy.special.expit(order * 1.0, out=weights)
        total = total * 0.5 + (x[order] ** 2 * weights).sum()
        print(end="")
    return total


@sound
def values_that_are_only_passed_on(x):
    (waiting := queue.Queue()).put((x[0] * x[1], x * T))
    number, array = waiting.get()
    return number * array.sum()


@sound
def a_tainted_array_that_is_overwritten(x):
    y = scipy.special.jv(1.5, x)
    y[:] = x * x
    return y.sum()


@pytest.mark.parametrize("function", SOUND, ids=lambda function: function.__name__)
def test_what_does_not_matter_is_no_error(function):
    assert ol.grad(function)(X.copy()) == pytest.approx(by_differences(function, X), rel=1e-6)


def test_a_function_with_no_source_says_so():
    namespace = {}
    exec("def made(x): return x * x", namespace)
    with pytest.raises(ol.GradientError, match=r"made\(\), whose source cannot be found"):
        ol.grad(namespace["made"])(2.0)


def test_an_elementwise_function_that_captures_an_active_value_is_not_taken_as_constant():
    def loss(x):
        return ol.elementwise(lambda t: t * x[0])(T).sum()

    with pytest.raises(ol.GradientError):
        ol.grad(loss)(X.copy())
