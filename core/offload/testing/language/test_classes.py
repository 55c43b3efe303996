"""NamedTuples and frozen dataclasses follow Python's rules, or are refused by name."""

import collections
import functools
from dataclasses import InitVar, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

frozen = functools.partial(dataclass, frozen=True)


@frozen
class Scaled:
    scale: int = field(default=1, kw_only=True)


@frozen(order=True)
class Hit(Scaled):
    tag: int = field(default=7, init=False)
    cell: int = 0
    time: int = field(default_factory=lambda: 5, compare=False)
    unused: InitVar[int] = 0


class Span(NamedTuple):
    low: int
    high: int

    def __contains__(self, value):
        return self.low <= value < self.high

    def __len__(self):
        return abs(self.high - self.low)

    def __getitem__(self, index):
        return self.low + index

    def __eq__(self, other):
        return self.low == other.low


@frozen
class Near:
    x: Any
    _reach = 2

    def __eq__(self, other):
        return abs(self.x - other.x) < self._reach if isinstance(other, Near) else NotImplemented

    def __add__(self, other):
        return Near(self.x + other.x) if isinstance(other, Near) else NotImplemented

    def __iadd__(self, other):
        return Near(self.x + 2 * other.x)

    def __bool__(self):
        return bool(self.x > 3)

    def __float__(self):
        return float(self.x) / 4

    @classmethod
    def of(cls, x):
        return cls(x + cls._reach)


class Nearer(Near):
    _reach = 1

    def __radd__(self, other):
        return Near(100 * self.x)


class Shifted(collections.namedtuple("Shifted", "x y")):
    limit = None
    double = lambda self: 2 * self.y  # noqa: E731

    @property
    def x(self):
        return self[0] + 1000


class Pair(tuple):
    def __add__(self, other):
        return self[0] + other[0], self[1] + other[1]


Late = collections.namedtuple("Late", "x y")
Late.__new__.__defaults__ = (8,)
PAIR, SHIFTED = Pair((1, 2)), Shifted(1, 2)


def updated(n):
    value = Near(n)
    value += value
    return value.x


def unpacked(n):
    low, high = Span(n, 9)
    for item in Span(n, 4):
        high += item
    return low * high


SAME_AS_PYTHON = {
    "keyword-only field": lambda n: Hit(n, 4).cell + 10 * Hit(n, scale=n).scale,
    "field that is no parameter": lambda n: Hit(n).tag + Hit(n, 1, 2).time,
    "default factory": lambda n: Hit(n).time,
    "defaults set later": lambda n: Late(n).y,
    "field that is not compared": lambda n: (Hit(n, 1) == Hit(2, n)) + 2 * (Hit(n, 1) != Hit(2)),
    "order": lambda n: (Hit(n) < Hit(2)) + 2 * (Hit(0, scale=n) >= Hit(1, scale=2)),
    "other class": lambda n: (Hit(n) == Scaled()) + 2 * (Near(n) != Scaled()),
    "in": lambda n: (n in Span(1, 4)) + 2 * (Near(n) in (Near(0), Near(5))),
    "len and truth": lambda n: len(Span(2, n)) + (10 if Span(2, n) else 20),
    "indexing": lambda n: Span(n, 9)[5],
    "iteration takes the items": unpacked,
    "a tuple's own !=": lambda n: (Span(1, n) == Span(1, 2)) + 2 * (Span(1, n) != Span(1, 2)),
    "!= from ==": lambda n: Near(n) != Near(2),
    "== within tuples": lambda n: (Near(n), 1) == (Near(2), n % 2),
    "in place": updated,
    "bool and float": lambda n: float(Near(n) or Near(-1)) + (not Near(n)) + bool(Hit()),
    "subclass goes first": lambda n: (Near(1) + Nearer(n)).x + (Near(n) == Nearer(1)),
    "classmethod": lambda n: Near.of(n).x + 10 * Nearer(0).of(n).x,
    "overridden field": lambda n: Shifted(n, 3).x + Shifted(n, 3)[0] + SHIFTED.x + SHIFTED[0],
    "None and a lambda": lambda n: Shifted(0, n).double() if SHIFTED.limit is None else -1,
    "plain subclass of tuple": lambda n: (PAIR + (n, n))[-1],  # noqa: RUF005
}


@pytest.mark.parametrize("name", SAME_AS_PYTHON)
def test_classes_mean_what_they_do_in_python(name):
    function = SAME_AS_PYTHON[name]
    assert each(function, np.arange(7)).tolist() == [function(n) for n in range(7)]


def test_a_class_that_wraps_an_array():
    @frozen
    class Ring:
        values: Any

        def __getitem__(self, at):
            return self.values[(at[0] + at[1]) % len(self.values)]

        def __setitem__(self, at, value):
            self.values[(at[0] + at[1]) % len(self.values)] = value

    @ol.kernel
    def run(ring):
        ring[ol.global_id(), 7] += ol.global_id() + 0.5

    run.over(5)(Ring(values := np.full(5, 10, np.int32)))
    assert values.tolist() == [13, 14, 10, 11, 12]


class Unit(collections.namedtuple("Unit", "x")):
    def __new__(cls, x):
        return super().__new__(cls, x / abs(x))

    def __iter__(self):
        yield 0

    def __repr__(self):
        return "a unit"


class Doubling:
    def __get__(self, holder, kind):
        return 1 if holder is None else holder._x

    def __set__(self, holder, value):
        vars(holder)["_x"] = 2 * value


@frozen
class Odd:
    x: int = Doubling()
    __len__ = None

    @functools.cached_property
    def area(self):
        return self.x**2

    def __getattr__(self, name):
        raise AttributeError(name)

    def __index__(self):
        return 0


@frozen(eq=False)
class Derived:
    x: int
    square = 0

    def __post_init__(self):
        object.__setattr__(self, "square", self.x**2)


class Metres(float):
    def __mul__(self, other):
        return 1000 * float(self) * other


UNIT, ODD, DERIVED, METRE = Unit(3), Odd(3), Derived(3), Metres(1)

REFUSED = {
    "Unit.__new__": lambda n: Unit(n).x,
    "Unit.__iter__": lambda n: max(*UNIT, n),
    "Unit.__repr__": lambda n: print(UNIT),
    "Odd.x": lambda n: Odd(n).x,
    "Odd.area": lambda n: ODD.area,
    "Odd.__len__": lambda n: 1 if ODD else 2,
    "Odd.__getattr__": lambda n: ODD.other,
    "Odd's __index__": lambda n: (1, 2)[ODD],
    "Derived.__post_init__": lambda n: Derived(n).x,
    "Derived.square": lambda n: DERIVED.square,
    "Derived an __eq__": lambda n: DERIVED == DERIVED,
    "Metres.__mul__": lambda n: METRE * n,
    "Span.__len__": lambda n: Span(n, 2)._replace(low=1).high,
    "over the limit": lambda n: len((1,) * 70000),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_modelled_is_refused_by_name(name):
    with pytest.raises(ol.CompileError, match=name):
        each(REFUSED[name], 1)


def repeated(kernel, *args):
    """Often enough for the fast path to take over."""
    for _ in range(4):
        kernel.over(1)(out := np.zeros(1), *args)
    return out[0]


def test_changes_to_a_class_are_seen():
    class Base(NamedTuple):
        x: float
        G = 2.0

    class Sub(Base):
        pass

    @ol.kernel
    def read(out, value):
        out[0] = value.G + len(value)

    assert repeated(read, Sub(1.0)) == 3
    Sub.G = 5.0
    assert repeated(read, Sub(1.0)) == 6
    Base.__len__ = lambda self: 10
    assert repeated(read, Sub(1.0)) == 15
    del Sub.G
    value = Sub(1.0)
    assert repeated(read, value) == 12
    value.G = 7.0
    with pytest.raises(ol.CompileError, match="set on an instance"):
        repeated(read, value)


def test_a_number_with_operators_of_its_own_is_refused():
    with pytest.raises(ol.LaunchError, match=r"Metres\.__mul__"):
        repeated(ol.kernel(lambda out, length: None), METRE)


def test_a_tuple_is_broadcast_along_the_last_axis():
    def fill(n):
        square = ol.private((2, 2), ol.i64)
        square[:] = n, 7
        first = square[0, 1] + 10 * square[1, 0]
        square[:] = (1,), (n,)
        square[0] = square[1, :1]
        return first + 100 * square[0, 1] + 1000 * square[1, 1]

    assert each(fill, 3) == 3337
