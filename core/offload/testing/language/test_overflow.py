"""Integers that overflow, in each mode, and at the ends of their ranges."""

import itertools
import math
import operator
import os

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

OPERATORS = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.pow)
INTERPRETED = os.environ.get("OFFLOAD_INTERPRET") == "1"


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


@pytest.mark.parametrize("work", [in_a_loop, in_a_row, through_a_helper, by_sum])
def test_a_narrow_accumulator_raises_with_the_cure_once_it_is_full(work):
    assert each(work, np.uint8(15)) == work(np.uint8(15))
    with pytest.raises(OverflowError, match="overflows uint8") as caught:
        each(work, np.uint8(200))
    assert caught.value.filename == __file__
    assert INTERPRETED or "start a sum as ol.i64(0)" in str(caught.value)


@pytest.mark.parametrize("settings", [{"overflow": "wrap"}, {"checked": False}])
def test_the_options_give_wrapping_back(settings):
    assert each(in_a_loop, np.uint8(200), **settings) == 200 * 200 % 256
    assert each(lambda n: int(n) * int(n), 2**32 + 1, dtype=int, **settings) == 2**33 + 1
    assert each(lambda n: int(n), 300, dtype=np.uint8, **settings) == 44


@ol.kernel
def by_default(convert, which, a, b, out):
    i = ol.global_id()
    out[i] = apply(which[i], convert(a[i]), convert(b[i]))


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int32, np.uint32, np.int64, int])
def test_by_default_arithmetic_raises_just_where_numpy_warns_or_an_int_grows_too_wide(kind, size):
    limits = np.iinfo(kind)
    root = int(limits.max**0.5)
    edges = {limits.min, -root - 1, -1, 0, 1, 2, limits.bits - 1, root, root + 1, limits.max}
    values, failing = [], []
    for a, b in itertools.product(sorted(e for e in edges if e >= limits.min), repeat=2):
        for which in range(7):
            if (which == 3 and b == 0) or (which == 4 and not 0 <= b <= 64):
                continue
            try:
                with np.errstate(over="ignore" if kind is np.uint32 else "raise"):
                    values.append((which, a, b, limits.dtype.type(apply(which, kind(a), kind(b)))))
            except (FloatingPointError, OverflowError):
                failing.append((which, a, b, 0))

    def run(cases):
        which, a, b, expected = np.array(cases, kind).T.copy()
        by_default.over(len(cases))(kind, which, a, b, out := np.zeros_like(expected))
        assert out.tolist() == expected.tolist()

    run(values)
    for case in failing[:: size(1, 5)]:
        with pytest.raises(OverflowError, match=f"overflows {np.dtype(kind)}"):
            run([case] * 20)


def test_a_constant_operand_allows_just_the_values_that_fit():
    def work(which, a):
        if which < 3:
            return a + 100 if which == 0 else a - 100 if which == 1 else 100 - a
        return a * 3 if which == 3 else a * -3 if which == 4 else -1 * a

    for which in range(6):
        fitting = [a for a in range(-128, 128) if -128 <= work(which, a) < 128]
        assert each(work, which, np.int8(fitting)).tolist() == [work(which, a) for a in fitting]
        for a in {fitting[0] - 1, fitting[-1] + 1} - {-129, 128}:
            with pytest.raises(OverflowError):
                each(work, which, np.int8(a))


def test_powers_of_python_ints_raise_just_past_64_bits():
    def work(which, n):
        n = int(n)
        return n**2 if which == 0 else n**3 if which == 1 else 3**n if which == 2 else 5 << n

    for which, last in [(0, 3037000499), (0, -3037000499), (1, -(2**21)), (2, 39), (3, 60)]:
        assert each(work, which, last, dtype=int) == work(which, last)
        with pytest.raises(OverflowError, match="overflows int64"):
            each(work, which, last + np.sign(last))


def started_unsigned(pixel):
    total, other = ol.u8(0), ol.u16(pixel)
    for _ in range(5):
        total += pixel
        total = plus(total * 31, pixel) ^ 3
        other *= 251
    return int(total) + int(other)


def with_ufuncs(pixel):
    row = np.full(3, pixel)
    return int((row + row)[1]) + int(np.add(pixel, pixel)) + int(pixel**2) + int(-row[:1][0] & 7)


WRAPPING = {
    "converted": lambda p: np.uint8(p + p),
    "converted to signed": lambda p: np.int8(p * p - p),
    "masked": lambda p: (p * p) & 15,
    "masked by a variable": lambda p: (p + p) & p,
    "reduced": lambda p: (p + p) % 16,
    "in 32 bits": lambda p: np.uint32(p) * np.uint32(2654435761),
    "in 64 bits": lambda p: (np.uint64(p) - np.uint64(201)) >> 40,
    "constants": lambda p: np.uint8(np.uint8(200) + np.uint8(100)) + p // 2,
    "started unsigned": started_unsigned,
    "shifted": by_shifting,
    "arrays and ufuncs": with_ufuncs,
}


@pytest.mark.parametrize("name", WRAPPING)
def test_what_is_meant_to_wrap_wraps(name):
    with np.errstate(over="ignore"):
        expected = WRAPPING[name](np.uint8(200))
    assert each(WRAPPING[name], np.uint8(200)) == expected


@pytest.mark.parametrize(
    "work",
    [
        lambda p: np.int64(p + p),
        lambda p: float(p * p),
        lambda p: (p + p) // 2,
        lambda p: (p + p) % 10,
        lambda p: p + p > 255,
        lambda p: operator.sub(p // 2, p),
        lambda p: math.prod((p, p)),
        lambda p: p + 100 if p > 7 else p,
        lambda p: np.uint8(200) + np.uint8(100) if p > 7 else p,
    ],
)
def test_lost_bits_that_reach_a_result_raise(work):
    assert each(work, np.uint8([0] * 20)).tolist() == [work(np.uint8(0))] * 20
    with pytest.raises(OverflowError, match="overflows uint8"):
        each(work, np.uint8([0] * 19 + [200]))


def times(a, b):
    return a * b


def masked_after_the_loop(n):
    h = 0xCBF29CE484222325
    for k in range(40):
        h = times(h ^ (int(n) + k), 0x100000001B3)
    return h & 0xFFFFFFFF if n > 0 else times(int(n), 3)


def masked_in_the_next_round(n):
    state, total = int(n), 0
    for _ in range(9):
        total += (state >> 16) % 2**15
        state = state * 6364136223846793005 + 1442695040888963407
    return total


def masked_by_a_variable(n):
    size = 1 << (int(n) % 7 + 20)
    h = int(n) * 0x9E3779B97F4A7C15 + 1
    return (h & (size - 1)) + h * h % size


def fnv(n):
    h = 0xCBF29CE484222325
    for k in range(8):
        h = ((h ^ ((int(n) >> 8 * k) & 255)) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return h


def splitmix(n):
    z = (int(n) + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB % 2**64
    return z ^ (z >> 31)


def xorshift(n):
    x = abs(int(n))
    for _ in range(int(n) % 5 + 3):
        x ^= (x << 13) & (2**64 - 1)
        x ^= x >> 7
    return x


def of_an_unsigned_hash(n):
    h = int(np.uint64(n) * np.uint64(0x9E3779B97F4A7C15))
    shifted_out = (h >> 64) + (h >> int(n) % 8 + 60) + (2**64).bit_length() + (2**70).bit_count()
    compared = (h >= 2**63) + (h > int(n))
    return h % 1000 + h % -7 + 7 + compared + int(h / 2**60) + (h // 3 >> 50) + shifted_out


@pytest.mark.parametrize(
    "work",
    [
        masked_after_the_loop,
        masked_in_the_next_round,
        masked_by_a_variable,
        fnv,
        splitmix,
        xorshift,
        of_an_unsigned_hash,
    ],
)
def test_hashes_in_python_ints_are_exact(work):
    numbers = np.array([*range(20), 2**40 + 3, 2**62 + 12345])
    with np.errstate(over="ignore"):
        assert each(work, numbers, dtype=np.uint64).tolist() == [work(n) for n in numbers]


def kept_too_wide(n):
    least = 10**30
    for k in range(n):
        least = k
    return least


@pytest.mark.parametrize(
    "work",
    [
        lambda n: int(n) * 2**62 * 4 % 1000,
        lambda n: (int(n) * 2**62 * 4 >> 40) & 0xFFFFFFFF,
        lambda n: int(n) * 2**62 * 4 & -int(n),
        lambda n: int(n) * 2**62 * 4 % (int(n) + 4),
        lambda n: int(n) * 2**62 * 4 % (int(n) + 4) & 255,
        lambda n: (int(n) * 2**62 * 2 >> 65) & 1,
        lambda n: int(n) * 2**62 * 4 > 2**64,
        lambda n: int(n) + 2**64,
        lambda n: int(n) + (math.trunc(2**64 - 1) >> 60) + (math.floor(2**70) >> 68),
        lambda n: math.gcd(2**64 - 1, int(n)) + (round(2**64 - 1, -2) > 0),
        lambda n: int(n) | 2**70,
        lambda n: (-int(n) & (2**64 - 1)) + 1,
        lambda n: int(np.uint64(n) << 62) - 1,
        lambda n: kept_too_wide(n - 3),
        lambda n: math.gcd(int(n) - 3 - 2**62 - 2**62, 0),
        lambda n: max(k for k, _ in enumerate(range(n), 2**63 - 2)),
    ],
)
def test_a_python_int_that_needs_more_bits_raises_or_is_exact(work):
    try:
        outcome = each(work, 3)[0]
    except OverflowError as error:
        outcome = str(error)
    assert "overflows int64" in str(outcome) or outcome == float(work(np.int64(3)))


@pytest.mark.parametrize(
    "work", [lambda n: np.int64(int(n) * 2**62), lambda n: np.int64(int(np.uint64(n) << 62))]
)
def test_int64_refuses_a_python_int_that_it_cannot_hold(work):
    assert each(work, 1) == 2**62
    with pytest.raises(OverflowError):
        each(work, 2)


def test_a_range_too_long_to_count_has_no_length():
    assert each(lambda n: len(range(-n, n)), 2**62 - 1, dtype=int) == 2**63 - 2
    with pytest.raises(OverflowError):
        each(lambda n: len(range(-n, n)), 2**62)


@pytest.mark.parametrize(
    "work",
    [
        lambda x, n: x.reshape(n, 8)[10**12, 0],
        lambda x, n: np.zeros((n, 8))[10**12, 0],
        *[lambda x, n: np.repeat(x, n)[10**12]] * (not INTERPRETED),  # NumPy's own crashes
        lambda x, n: np.tile(x, n)[10**12],
    ],
)
def test_a_size_that_would_wrap_is_an_error(work):
    errors = (ValueError, ol.CompileError, ol.OutOfMemoryError)
    with pytest.raises(errors, match=r"shape|long|large|memory|most"):
        each(lambda n: work(np.arange(8.0), int(n)), 2**61 + 1)


@pytest.mark.parametrize("rounds", [5, 2000])
def test_a_sum_of_small_terms_raises_only_once_it_is_full(rounds):
    def total(term, n):
        s = np.int32(0)
        for k in range(n):
            s += np.int32(term) * np.int32(k & 3 | 4092)
        return s

    @ol.kernel
    def run(terms, n, out):
        out[ol.global_id()] = total(terms[ol.global_id()], n)

    count = 1 if INTERPRETED else 70
    run.over(count)(terms := np.uint8([255] * count), rounds, out := np.empty(count))
    assert out.tolist() == [255 * sum(k & 3 | 4092 for k in range(rounds))] * count
    with pytest.raises(OverflowError, match="overflows int32"):
        run.over(count)(terms, 2100, out)


def test_a_loop_that_grows_a_number_raises_only_for_a_lane_that_is_on():
    def steps(value):
        count = 0
        while value > 1:
            value = 3 * value + 1 if value % 2 else value // 2
            count += 1
        return count

    starts = np.array([*range(-3, 130), 2**62, 2**61 + 1])
    assert each(steps, starts, dtype=int).tolist() == [steps(int(start)) for start in starts]
    with pytest.raises(OverflowError, match="overflows int64"):
        each(steps, [*range(70), 2**62 + 1])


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
