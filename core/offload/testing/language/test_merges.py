"""A Python number that meets a narrower type keeps its value, and Python's arithmetic."""

import dataclasses
import heapq
import math

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import assert_same, each

LATE = 1_700_000_001.5
FLOATS = np.float32([-2.5, -0.0, 0.3, 1.7, 3, 7.25])
BYTES = np.uint8([0, 1, 2, 3, 7, 250])
STEPS = {0: 0.1, 1: np.float32(0.1)}


@dataclasses.dataclass
class State:
    value: object


def later(number):
    return number * 3 + 0.1


def at_a_branch(x):
    if x > 1:
        t = LATE
    else:
        t = x
    return later(t) + later(0.1 if x > 0 else x)


def at_a_return(x):
    def helper():
        if x > 1:
            return 0.1
        return x

    return later(helper())


def in_a_loop(x):
    t = 0.1
    for k in range(int(x)):
        t = t + x if k == 5 else t * 1.1
    return later(t)


def in_extremes(x):
    return later(min(max(x, 0.1), 2.1)) + later(max((x * k for k in range(int(x))), default=0.1))


def in_and_or(x):
    return later(x or 0.1) + later(int(x) % 2 * 0.1 and x)


def in_a_tuple(x):
    first, second = (LATE, x) if x > 1 else (x, 2**24 + 1)
    return later(first) + later(second) + later((x, 0.1)[int(x) % 2])


def in_an_assigned_list(x):
    items = [0.1, LATE, 0.0]
    items[int(x) % 3] += x
    return later(items[0]) + later(items[int(x > 2)])


def in_a_growing_list(x):
    items = [(0.1, 1)]
    for k in range(int(x)):
        heapq.heappush(items, (x / 50, k))
    return later(items[0][0])


def in_a_dict(x):
    made = {1: 0.1}
    made[int(x)] = x
    return later(made[1]) + later(made.get(3, LATE)) + later(STEPS[int(x) % 2])


def in_a_field(x):
    state = State(0.1)
    if x > 1:
        state.value = x
    state.value += 0.2
    return later(state.value)


def beside_none(x):
    best = None if x < 0 else 0.1 if x < 2 else x
    return 0.5 if best is None else later(best)


def of_an_argument(x):
    t = float(x) / 3 if x > 1 else x
    return later(t) - t / 7 + (t > 1.00000001) + (t == 0.3)


def in_functions(x):
    t = 0.1 if x > 1 else abs(x)
    return float(np.sqrt(t) * x) + math.floor(t * 1e9) + isinstance(t, float) + abs(-t)


def of_an_empty_sum(x):
    total = 0.0
    for _ in range(int(x)):
        total += x
    return later(total / (int(x) + 3))


def of_a_tiny_number(x):
    t = 1e-60 if x > 1 else x
    return float(t * 1e30) + bool(t) + (t > 0)


def of_a_complex_number(x):
    z = 0.1 + 0.2j if x > 1 else np.complex64(x)
    w = LATE if x > 2 else np.complex64(x)
    return float((z + 0.1).imag) + float((w + 0.25).real)


def of_a_complex_field(x):
    state = State(0.1 + 0.2j)
    if x > 1:
        state.value = np.complex64(x)
    return (state.value + 0.1).real


def past_a_byte(x):
    return (200 if x > 200 else x) + 100


def as_a_mark(x):
    found = -1
    for k in range(x % 4):
        found = x // 2 + np.uint8(k)
    return (found < 0) + (10, 20, 30, 40, 50)[found % 5] + int(found)


def in_a_count(x):
    count = x if x < 3 else 120
    for _ in range(5):
        count += 40
    return count // 3


def as_a_limit(x):
    limit = min(x, int(x) % 100 + 2)
    return limit * 5 if limit > 40 else sum(range(limit))


def as_a_bool(x):
    return (int(x) > 3 or x) + 250


def in_a_list_of_counts(x):
    counts = [0, 1000, 0]
    counts[2 * (x % 2)] += x // 2
    return counts[x % 3] + 7


@pytest.mark.parametrize(
    "function",
    [
        *(at_a_branch, at_a_return, in_a_loop, in_extremes, in_and_or, in_a_tuple, beside_none),
        *(in_an_assigned_list, in_a_growing_list, in_a_dict, in_a_field, of_an_argument),
        *(in_functions, of_an_empty_sum, of_a_tiny_number, of_a_complex_number, of_a_complex_field),
    ],
)
def test_a_python_float_beside_a_float32(function):
    assert_same(each(function, FLOATS, math="strict"), [float(function(x)) for x in FLOATS])


@pytest.mark.parametrize(
    "function", [past_a_byte, as_a_mark, in_a_count, as_a_limit, as_a_bool, in_a_list_of_counts]
)
def test_a_python_int_beside_a_uint8(function):
    assert each(function, BYTES).tolist() == [int(function(x)) for x in BYTES]


def test_a_python_int_must_fit_only_on_its_own_path():
    def total(x):
        return (300 if x > 100 else x) + x

    assert each(total, BYTES[:-1]).tolist() == [0, 2, 4, 6, 14]
    with pytest.raises(OverflowError, match="300"):
        each(total, BYTES)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_work_items_take_the_extremes_of_an_element_and_their_python_numbers(dtype):
    @ol.kernel
    def extremes(found, scale):
        i = ol.global_id()
        found[0] = min(200 - i, found[0])
        found[1] = max(found[1], i * scale)
        found[2] = max(found[2], i / 2)

    extremes.over(100)(found := np.array([255, 0, 0], dtype), 2)
    assert found.tolist() == [101, 198, dtype(49.5)]
    if dtype is not np.float32:
        with pytest.raises(OverflowError, match="does not fit"):
            extremes.over(100)(found, 2**30)


def test_it_has_no_one_type():
    with pytest.raises(ol.CompileError, match="isinstance"):
        each(lambda x: type(0.1 if x > 1 else x) is float, FLOATS)


def test_an_array_of_them_holds_every_value():
    assert each(lambda x: np.array([LATE if x > 1 else x, x])[0], FLOATS)[-1] == LATE


def test_two_of_numpys_types_still_merge_to_their_result_type():
    assert each(lambda x: (x if x > 1 else np.float64(0)) / 7, FLOATS)[-1] == 7.25 / 7


@pytest.mark.parametrize(
    ("function", "given", "dtype"),
    [
        (lambda x: min(max(x, 0.1), 1), FLOATS, np.float32),
        (lambda x: max(x, 2) // 2, BYTES, np.uint8),
        (past_a_byte, BYTES, np.int64),
    ],
)
def test_an_elementwise_result_is_narrow_unless_an_integer_needs_more(function, given, dtype):
    result = np.asarray(ol.elementwise(function)(given))
    assert result.dtype == dtype
    assert_same(result, [function(x) for x in given])


@pytest.mark.filterwarnings("error")
def test_constants_of_different_ranges_are_compared_in_silence():
    got = each(lambda x: min(1e300, x, np.float32(2)), np.float32([1, 3]), dtype=float)
    assert got.tolist() == [1, 2]
