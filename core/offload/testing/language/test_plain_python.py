"""Everyday Python, each piece beside CPython running the same function."""

import dataclasses
import enum
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import assert_same, each, keeping_subnormals

TABLE = np.arange(12).reshape(3, 4) ** 2
LARGE = np.zeros(10**5)
STEPS = [(-1, 0), (0, 2), (3, 1)]
MASSES = {11: 0.5, 13: 105.0, 211: 139.5}
CUTS = {0.1: 16, 0.5: 32}
SETTINGS = {"cut": 3, "weights": [2, 4, 8]}


class State(enum.Enum):
    IDLE = 10
    BUSY = 20
    DONE = 40


FOLLOWING = {State.IDLE: State.BUSY, State.BUSY: State.DONE}


class Point(NamedTuple):
    x: int
    y: int


def types_merge(n):
    total, narrow = 0, np.int16(1)
    for k in range(n):
        total += 0.5 if k % 2 else k
        narrow = narrow * np.int64(1000)
    return min(total, 4) + narrow % 7 + (n > 2 and 2.5)


def captures(n, table=TABLE, unused=LARGE):
    total = table[n % 3, -1] + TABLE[1][n % 4] + SETTINGS["weights"][n % 3] * SETTINGS["cut"]
    for dx, dy in STEPS:
        total += dx * n + dy
    return total + MASSES[(11, 13)[n % 2]] + MASSES.get(n + 9, -1) + (n + 10 in MASSES)


def enums(n):
    state = State.IDLE
    for _ in range(n % 4):
        state = FOLLOWING.get(state, State.IDLE)
    return state.value + (state is State.DONE) + 2 * (state in (State.IDLE, State.BUSY))


def fill(items, value):
    for k in range(len(items)):
        items[k] += value * k


def lists(n):
    counts, grid = [0] * 3, [[0, 1] for _ in range(2)]
    same, copied = counts, counts[:]
    fill(counts, n / 2)
    grid[n % 2][1] = n
    first, *rest = [*copied, 7]
    return sum(same) + grid[0][1] + 10 * grid[1][1] + first + rest[-1] + (rest == [0, 0, 7])


def swapped_lists(n):
    old, new = [1, 1], [0, 0]
    for _ in range(n):
        new[0], new[1] = old[0] + old[1] / 2, old[0]
        old, new = new, old
    return old[0]


def comprehensions(n):
    squares = [(k + n) ** 2 for k in range(4) if k != 1]
    a, b = (part * n for part in (2, 0.5))
    total = sum(j * k for j in range(n) for k in range(j) if (j + k) % 2)
    nearest = min(((abs(s - 20), s) for s in squares), default=(0, 0))[1]
    found = any(10 // (k - 3) < -9 for k in range(n)) + all(k < 4 for k in range(n))
    return total + nearest + a + b + 1000 * found + math.prod(k + 1 for k in range(n))


def twice(function, x):
    return function(function(x))


def adder(amount):
    return lambda x: x + amount


def nested_functions(n):
    def scaled(x, extra=n):
        return x * factor + extra

    factor, n = 2, n + 1
    before = scaled(1)
    for _ in range(n):
        factor += 1
    before += sum(scaled(factor) for factor in range(3))
    return before + twice(scaled, n) + twice(adder(n), 0) + (lambda *parts: sum(parts))(n, 2)


def matching(n):
    match Point(n % 3, n), n:
        case Point(0, y), _ if y > 2:
            return 100 + y
        case (Point(x=1 | 2 as x), 4 | 5):
            return 200 + x
        case [_, *rest] if rest[0] == 1:
            return 300
        case _, int(other):
            return other
    return -1


def failed_guards(n):
    low, high = -1, -1
    match n % 3, n:
        case 0, low if low > 3:
            return 100 + low
        case (1, high) | (high, 5) if high > low + 2:
            return 200 + high
        case _, 4:
            return 300
    return 10 * low + high


def narrow_keys(n):
    key = np.float32((n + 1) / 10)
    found = [key in {0.1, 0.5}, key not in {0.2}, (key, 1) in {(0.3, 1)}, (n + 1) / 10 in {key}]
    return sum(int(each) << k for k, each in enumerate(found)) + CUTS.get(key, 64)


def nested_loops(n):
    total = 0
    for a, b in itertools.combinations(range(n), 2):
        if a + b == 8:
            break
        total += a * b
    else:
        total += 1000
    for j, k in np.ndindex(2, n):
        total += j * k
    return total + sum(a * b for a, b in itertools.product((1, 3), TABLE[n % 3]))


def parts_of_numbers(n):
    fraction, exponent = math.frexp(n * 1e-310)
    rest, whole = math.modf(-n / 4)
    close = math.isclose(n, 3.001, rel_tol=1e-3) + math.gcd(-6 * n, 20, 30 - n)
    return math.ldexp(fraction, n) + exponent + rest + 2 * whole + close + np.gcd(n, 12)


@pytest.mark.parametrize(
    "function",
    [
        *(types_merge, captures, enums, lists, swapped_lists, comprehensions),
        *(nested_functions, matching, failed_guards, narrow_keys, nested_loops, parts_of_numbers),
    ],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(7), math=keeping_subnormals(float))
    assert computed.tolist() == list(map(function, range(7)))


def test_changes_within_captured_tables_are_seen():
    table, items, lookup = np.zeros(2), [0], {"a": [0]}

    @ol.kernel
    def read(out):
        out[0] = table[1] + items[-1] + lookup["a"][0]

    def result():
        for _ in range(5):
            read.over(1)(out := np.zeros(1))
        return out[0]

    assert result() == 0
    table[1] = 1
    assert result() == 1
    items.append(10)
    assert result() == 11
    lookup["a"][0] = 100
    assert result() == 111


def test_faults_are_pythons():
    with pytest.raises(KeyError, match="12"):
        each(lambda n: MASSES[n], 12)
    with pytest.raises(ValueError, match=r"max\(\)"):
        each(lambda n: max(k for k in range(n)), 0)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_special_functions(kind):
    x = np.concatenate([np.linspace(-20.3, 30, 90), [1, 2, 5, 1e-25, 0.5]]).astype(kind)
    tolerance = 16 * np.finfo(kind).eps

    def compute(x):
        return math.gamma(x), math.lgamma(x), np.sinc(x), np.logaddexp(x, 1.5)

    @ol.kernel
    def run(x, out):
        out[ol.global_id()] = compute(x[ol.global_id()])

    run.over(len(x))(x, out := np.zeros((len(x), 4), kind))
    expected = np.array([compute(float(value)) for value in x])
    np.testing.assert_allclose(out[:, 0], expected[:, 0], rtol=tolerance)
    np.testing.assert_allclose(out[:, 1:], expected[:, 1:], rtol=tolerance, atol=tolerance)
    run.over(4)(np.array([0, -3, np.inf, 200], kind), out)
    np.testing.assert_array_equal(out[:4, 0], [np.inf, np.nan, np.inf, np.inf])


@dataclasses.dataclass
class Tally:
    count: int = 0
    total: float = 0.0
    ends: tuple = (9.0, -9.0)

    def add(self, value):
        self.count += 1
        self.total = self.total + value
        self.ends = min(self.ends[0], value), max(self.ends[1], value)

    @property
    def mean(self):
        return self.total / max(self.count, 1)


@dataclasses.dataclass(slots=True)
class Walker:
    position: np.ndarray
    steps: Tally = dataclasses.field(default_factory=Tally)


def test_a_mutable_dataclass_is_shared_by_all_that_hold_it():
    def work(row):
        low, high, walker = Tally(), Tally(total=1), Walker(np.zeros(2))
        for value in row:
            chosen = low if value < 0 else high
            chosen.add(value)
            walker.position += value
            walker.steps.add(abs(value))
        kept = latest = Tally(5)
        for value in row[: low.count]:
            latest.total -= value
            kept, latest = latest, Tally(latest.count + 1, value)
        spread = high.ends[1] - low.ends[0]
        return (
            low.mean,
            high.total,
            spread,
            walker.position[1],
            walker.steps.mean,
            kept.total,
            low == high,
        )

    @ol.kernel
    def run(rows, out):
        out[ol.global_id()] = work(rows[ol.global_id()])

    rows = np.random.default_rng(0).normal(size=(9, 4))
    run.over(9)(rows, out := np.zeros((9, 7)))
    np.testing.assert_allclose(out, list(map(work, rows)), rtol=1e-14)


def test_a_field_that_holds_an_array_can_be_replaced():
    @ol.kernel
    def replace(x):
        same = walker = Walker(x)
        walker.position = x[1:]
        same.position[0] = len(same.position)

    replace.over(1)(x := np.zeros(3))
    assert x.tolist() == [0, 2, 0]


def list_methods(n):
    items, pair = [n % 3, 2, n % 5, 1], (n, 4)
    items.reverse()
    first = items[0] * 10 + items[1] + 100 * items.index(2) + 1000 * items.count(1)
    items.sort(reverse=n % 2 == 0)
    return first + items[1] / 8 + sorted(pair)[0] / 64 + pair.index(4) / 512


def scaled(x, *, by=1, shift=0):
    return x * by + shift


def forwarding(*args, **kwargs):
    for unused in args[1:]:
        return unused
    return scaled(*args, **kwargs) + 100 * len(kwargs) + kwargs.get("by", 7)


def keywords(n):
    return forwarding(n) + forwarding(n, shift=n, by=3) + np.int16(n).item() * 10**6


@pytest.mark.parametrize("function", [list_methods, keywords])
def test_methods_and_keywords(function):
    assert each(lambda n: function(int(n)), np.arange(12)).tolist() == [*map(function, range(12))]


def test_an_item_that_is_missing_raises():
    with pytest.raises(ValueError, match=r"not (among the items|in list)"):
        each(lambda n: [1, 2].index(n), [1, 3])


@pytest.mark.parametrize("digits", [-2, 0, 2, 15, 22])
def test_python_rounds_a_float_by_its_exact_value(digits):
    halves = (np.arange(-300, 300) + 0.5) / 10.0**digits
    edges = [-0.0, -1e-30, 2.675, 2.0**52 + 1, 1e300, np.inf, np.nan]
    values = np.concatenate([halves, np.nextafter(halves, 0), np.nextafter(halves, 1e9), edges])
    actual = each(lambda x: round(float(x), digits), values)
    assert_same(actual, [round(value, digits) for value in values.tolist()])


@pytest.mark.parametrize(
    ("convert", "values"),
    [
        (float, [2.675, -0.5, 1234.5, 1e-3, 1e300, np.inf]),
        (int, [25, 35, -25, -151, 10**15 + 500]),
        (np.float32, [2.675, -0.5, 1234.5]),
        (np.int32, [25, 35, -151]),
    ],
)
def test_the_digits_may_be_known_only_at_run_time(convert, values):
    values, digits = np.repeat(values, 6), np.tile([-3, -1, 0, 1, 2, 17], len(values))
    actual = each(lambda x, n: round(convert(x), n), values, digits)
    pairs = zip(values.tolist(), digits.tolist(), strict=True)
    assert_same(actual, [round(convert(value), n) for value, n in pairs])


class NotBracketed(ValueError):
    def __init__(self, *reasons):
        self.reasons = reasons


class Diverged(Exception):
    pass


def solve(n):
    if n == 1:
        raise NotBracketed(f"no root below {n}")
    if n == 2:
        raise Diverged
    if n == 3:
        raise NotImplementedError("order 3")
    return n


@pytest.mark.parametrize(
    ("n", "base", "message"),
    [
        (1, ValueError, "NotBracketed: no root below 1"),
        (2, ol.OffloadError, "Diverged"),
        (3, RuntimeError, "NotImplementedError: order 3"),
    ],
)
def test_any_exception_is_raised_as_its_nearest_known_base(n, base, message):
    with pytest.raises(base, match=rf"plain_python\.py:\d+: {message}\n"):
        each(solve, [0, n])
