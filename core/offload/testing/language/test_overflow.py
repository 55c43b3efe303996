"""`overflow="raise"`, narrow accumulators, and integers at the ends of their ranges."""

import itertools
import operator

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

OPERATORS = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.pow)


def apply(which, a, b):
    if which == 5:
        return -a
    if which == 6:
        return abs(a)
    if which < 2:
        return a + b if which == 0 else a - b
    return a * b if which == 2 else a // b if which == 3 else a**b


@ol.kernel(overflow="raise")
def checked(convert, which, a, b, out):
    i = ol.global_id()
    out[i] = apply(which[i], convert(a[i]), convert(b[i]))


@pytest.mark.parametrize("kind", [np.int8, np.uint16, np.int32, np.int64, np.uint64, int])
def test_arithmetic_raises_just_where_the_result_does_not_fit(kind, size):
    limits = np.iinfo(kind)
    root = int(limits.max**0.5)
    edges = {limits.min, -2, -1, 0, 1, 2, 7, limits.bits - 1, root, root + 1, limits.max}
    functions = (*OPERATORS, lambda a, _: -a, lambda a, _: abs(a))
    fitting, others = [], []
    for a, b in itertools.product(sorted(e for e in edges if e >= limits.min), repeat=2):
        for which, function in enumerate(functions):
            if not ((which == 3 and b == 0) or (which == 4 and not 0 <= b <= 64)):
                fits = limits.min <= (exact := function(a, b)) <= limits.max
                (fitting if fits else others).append((which, a, b, exact if fits else 0))

    def run(cases):
        which, a, b, exact = np.array(cases, kind).T.copy()
        checked.over(len(cases))(kind, which, a, b, out := np.zeros_like(exact))
        assert out.tolist() == exact.tolist()

    run(fitting)
    for case in others[:: size(1, 5)]:
        with pytest.raises(OverflowError, match=f"overflows {np.dtype(kind)}") as caught:
            run([case])
        assert 0 < caught.value.lineno - apply.__code__.co_firstlineno <= 7


def test_a_python_int_may_not_shift_bits_out():
    def shift(a, b):
        return int(a) << int(b)

    got = each(shift, [1, -1, 0, 3], [62, 63, 99, 0], dtype=int, overflow="raise")
    assert got.tolist() == [2**62, -(2**63), 0, 3]
    for a, b in [(1, 63), (5, 62), (-1, 64)]:
        with pytest.raises(OverflowError):
            each(shift, a, b, overflow="raise")


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_atomic_and_group_sums_overflow_too(kind):
    @ol.kernel(overflow="raise")
    def total(values, out):
        together = ol.group_sum(values[ol.global_id()])
        if ol.local_id() == 0:
            ol.atomic_add(out, 0, together)

    most = np.iinfo(kind).max
    total.over(4, group=4)(np.array([most, most, -most, -1], kind), out := np.ones(1, kind))
    assert out[0] == most
    with pytest.raises(OverflowError, match="group_sum"):
        total.over(4, group=4)(np.array([most, 0, 0, 1], kind), np.zeros(1, kind))
    with pytest.raises(OverflowError):
        total.over(4, group=4)(np.ones(4, kind), out)


def plus(a, b):
    return a + b


def in_a_loop(pixel):
    total = 0
    for _ in range(pixel):
        total += pixel
    return total


def in_a_row(pixel):
    total = 0
    total = pixel + total
    return total + pixel


def through_a_helper(pixel):
    total = 0, 0.0
    for _ in range(pixel):
        total = plus(total[0], pixel), 1.0
    return total[0]


def by_shifting(pixel):
    total = 0
    for _ in range(pixel):
        total = (total << 4) | pixel
    return total


def by_sum(pixel):
    return sum((pixel, pixel))


@pytest.mark.parametrize("work", [in_a_loop, in_a_row, through_a_helper, by_shifting, by_sum])
def test_a_narrow_accumulator_warns_each_time_that_its_code_is_loaded(work):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=r"total.* uint8 .*ol\.i64\(0\)") as seen:
            each(work, np.uint8(200))
        assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.filterwarnings("error")
def test_narrow_values_that_do_not_accumulate_or_were_asked_for_are_quiet():
    def quiet(pixel):
        brightest, flags, wide, wrapping = 0, 0, ol.i64(0), ol.u8(0)
        for k in range(3):
            brightest = max(brightest, pixel - k)
            flags |= pixel
            wide += pixel
            wrapping += pixel
        return wide + brightest + flags + wrapping

    assert each(quiet, np.uint8(200)) == 600 + 200 + 200 + 88


def test_python_ints_divide_with_one_rounding():
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 300))
    a, b = numbers >> np.random.default_rng(1).integers(0, 62, numbers.shape)
    a[:4], b[:4] = [2**53 + 1, -(2**63), 0, 1], [3, -1, 2**60, -(2**63)]
    b[b == 0] = 7
    expected = [int(x) / int(y) for x, y in zip(a, b, strict=True)]
    assert each(lambda x, y: int(x) / int(y), a, b).tolist() == expected
    assert each(lambda x: int(x) / 3, a).tolist() == [int(x) / 3 for x in a]


@pytest.mark.parametrize("step", [1, 2, -1])
def test_ranges_of_unsigned_numbers_past_the_signed_ones(step):
    def rounds(start, stop):
        count = 0
        for k in range(start, stop, step):
            count += 1000 + (k & 7)
        return count

    ends = [(2**63 + 2, 2**63 + 5), (2**63 - 2, 2**63 + 3), (2**64 - 4, 2**64 - 1), (3, 9)]
    ends += [(stop, start) for start, stop in ends] + [(2**64 - 1, 0)[::step]] * (step != 2)
    starts, stops = np.array(ends, np.uint64).T
    assert each(rounds, starts, stops).tolist() == [rounds(*pair) for pair in ends]
