"""Each way of writing Python gives the gradient that differences of the untouched function do."""

import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from central_differences import by_differences

X = np.array([0.7, -1.3, 2.1, 0.4])
CASES = []
STATE = {}


def case(function):
    CASES.append(function)
    return function


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return type(self)(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __iter__(self):
        yield self.x * 2
        yield self.y * 3

    def __lt__(self, other):
        return self.energy < other.energy

    def __call__(self, t):
        return self.x * t + self.y

    @functools.cached_property
    def energy(self):
        return self.x**2 + self.y**2

    @property
    def slope(self):
        return self.y / self.x

    @slope.setter
    def slope(self, value):
        self.y = value * self.x

    @classmethod
    def square(cls, side):
        return cls(side, side * side)


class Shifted(Vector):
    def __init__(self, x, y):
        super().__init__(x + 1, y * y)
        self.__secret = x * y

    @property
    def slope(self):
        return super().slope * self.__secret


class Lazy:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data

    def __getattr__(self, name):
        return self.data[len(name)] ** 2

    def __getitem__(self, index):
        return self.data[index] * self.data[0]

    def __setitem__(self, index, value):
        self.data[index] = value**2

    def __len__(self):
        return 3

    def __float__(self):
        return float(self.data.sum())


@dataclasses.dataclass(frozen=True)
class Spring:
    mass: float
    stiffness: float = 2.0
    history: list = dataclasses.field(default_factory=list)
    rate: float = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "rate", (self.stiffness / self.mass) ** 2)


class Pair(NamedTuple):
    a: float
    b: float

    def product(self):
        return self.a * self.b


@case
def operators(x):
    a, b, c, d = x
    return -a * b + c / d - a**2 + 2**b + c % 1 + (+d) + abs(b) + a // 1 + divmod(c, 0.8)[1]


@case
def updates(x):
    y, z, box = x.copy(), x[0], {"k": x[1]}
    y[1:] *= x[:-1]
    y[0] += y[3]
    y /= 2 + x**2
    z -= y[2]
    box["k"] **= 2
    y[[0, 2]] -= x[:2]
    return y.sum() * z + box["k"]


@case
def conditions(x):
    first = x[0] if -2 < x[1] < x[3] <= 1 else x[2]
    return (first and x[1]) * (0.0 or x[2]) + (x[3] if not x[0] else x[0] ** 2)


@case
def unpacking(x):
    (a, b), (c, *rest) = x.reshape(2, 2)
    whole = first, *_ = x * x
    y = np.zeros(2)
    y[0], y[1] = x[2:]
    return a * b + c * rest[0] + first * whole[1] + y.prod() + math.hypot(*x[:2])


@case
def comprehensions(x):
    rows = [[a * b for b in x if b > 0] for a in x]
    table = {k: v**3 for k, v in enumerate(x)}
    return sum(sum(row) for row in rows) + sum(table.values()) + max({v * 2 for v in x})


@case
def generators(x):
    def running(values):
        total = 0.0
        for value in values:
            total += value * (yield total)
        yield from (value for value in values[:2])

    steps, found = running(x), []
    next(steps)
    with contextlib.suppress(StopIteration):
        while True:
            found.append(steps.send(x[0]))
    return sum(v * v for v in found)


@case
def closures(x):
    total = 0.0

    def add(value, scale=x[0] * 2, *more, **named):
        nonlocal total
        total += scale * value + sum(more) * named.get("by", 1)

    add(x[1])
    add(x[2], x[3], x[0], by=x[1])
    return total * (lambda t: t * x[2])(x[3])


@case
def builtins_that_iterate(x):
    ordered = sorted(x, key=lambda v: -abs(v))
    pairs = list(zip(reversed(x), map(math.sin, x), strict=True))
    folded = functools.reduce(operator.mul, filter(lambda v: v > 0, x))
    steps = list(itertools.accumulate(b - a * a for a, b in itertools.pairwise(x)))
    chained = tuple(itertools.chain.from_iterable([x, x * 2]))
    named = dict(zip("abcd", x, strict=True))
    return (
        ordered[1] * min(x)
        + sum(itertools.starmap(operator.mul, pairs))
        + folded * steps[-1]
        + float(chained[5]) * named["c"]
        + operator.itemgetter(2)(x) * max(x[0], x[3], 0.1) * pow(x[0], 3)
    )


@case
def containers(x):
    items, queue, heap = [], collections.deque(maxlen=2), []
    sums = collections.defaultdict(lambda: x[0] * 3)
    items.extend(x)
    items += reversed(x * x)
    items[:2] = x[2:]
    for value in x:
        queue.append(value * 2)
        heapq.heappush(heap, (value, "a"))
        sums[bool(value > 0)] += value
    items.sort(key=abs)
    return items[0] * items[-1] + np.sum(queue) * heapq.heappop(heap)[0] + sums[True] ** 2


@case
def classes(x):
    v = Vector(x[0], x[1]) + x[2] * -Vector.square(x[3])
    v.slope *= x[0]
    first, second = v
    least = min([Vector(x[0], x[1]), Vector(x[2], x[3])])
    return abs(v) + first * second + v(x[1]) + least.energy + Shifted(x[2], x[0]).slope


@case
def special_methods(x):
    lazy = Lazy(x.copy())
    lazy[1] = lazy.ab
    vector = Vector(x[0], x[1])
    lazy[0] = weakref.proxy(vector).slope
    return lazy[2] * float(lazy) + sum(lazy) + getattr(lazy, "a", 0) + next(reversed(lazy))


@case
def records(x):
    spring, pair = Spring(x[0], x[2]), Pair(x[1], x[3] * 2)
    other = dataclasses.replace(Spring(1.0), mass=x[3])
    spring.history.append(x[1])
    return spring.rate + other.rate * spring.history[0] + pair._replace(a=x[0]).product()


@case
def copies(x):
    held = {"array": x * 2, "number": x[0] * x[1], "object": Vector(x[2], x)}
    deep, shallow = copy.deepcopy(held), copy.copy(x)
    deep["array"][0] = shallow[3]
    return (deep["array"] * held["array"] * deep["object"].y).sum() * deep["number"]


@contextlib.contextmanager
def scaled(box, factor):
    box["value"] = box["value"] * factor
    try:
        yield factor**2, factor
    finally:
        box["value"] = box["value"] + factor


@case
def managers_and_handlers(x):
    box = {"value": x[0]}
    try:
        with np.errstate(all="ignore"), scaled(box, x[1]) as (square, _):
            raise ValueError(square * x[2])
    except ValueError as error:
        return error.args[0] * box["value"]


@case
def matching(x):
    match Pair(x[0] * x[1], x[2]), {"k": x[3]}:
        case Pair(a=a, b=b), {"k": k} if a < 0:
            return a * b * k
    return 0.0


def remember(value):
    global LAST
    LAST = STATE["last"] = value * value


@case
def globals_and_classes(x):
    class Local:
        factor = x[0] * x[1]

        def times(self, value):
            return self.factor * value

    remember(x[2])
    return Local().times(LAST) + STATE["last"]


@case
def objects_in_arrays(x):
    cells = np.empty(2, object)
    cells[0], cells[1] = x[0] * x[1], x[2]
    return cells[0] * cells[1]


@case
def structured(x):
    particles = np.zeros(2, [("id", int), ("mass", float), ("at", float, 2)])
    particles["at"] = x.reshape(2, 2)
    for particle in particles:
        particle["mass"] = particle["at"][0] ** 2
    _, mass, at = particles[1]
    return particles["mass"].sum() + mass * at[1]


@case
def numpys_objects(x):
    cubes = np.vectorize(lambda v, k: v**k if v > 0 else -v)(x, 3)
    joined = np.r_[1, x, 0:2, x[0]] @ np.r_[cubes, x] + np.c_[x, x * x].prod()
    return joined + sum(v * v * i for (i,), v in np.ndenumerate(x)) + math.fsum(v**3 for v in x)


@functools.singledispatch
def measure(value):
    return value * value


@case
def dispatch_and_conversions(x):
    fields = dataclasses.asdict(Spring(x[0], x[2]))
    return measure(fields["rate"]) + fields["mass"] * type("Unit", (float,), {})(3)


@case
def complex_numbers(x):
    z = complex(x[0], x[1]) * (x[2] + 1j * x[3])
    return z.real * z.imag + abs(z.conjugate() ** 2)


class Row(list):
    pass


@case
def containers_that_take_an_array_apart(x):
    row, pairs = Row([0] * 4), {}
    row[:] = x
    pairs |= list(x.reshape(2, 2))
    filled = collections.defaultdict(float, x.reshape(2, 2))
    total = sum({1.0}.union(x)) + sum(pairs.values()) * sum(filled.values())
    return row[2] * total + Pair._make(x[1:3]).a


@case
def objects_as_keys(x):
    ends = [Vector(*x[:2]), Vector(*x[2:])]
    lengths = {end: end.x * end.y for end in ends} | {tuple(ends): x[0] ** 3, None: 0}
    return lengths[ends[0]] * lengths.get(ends[1]) + lengths[ends[0], ends[1]]


class OfTheClass:
    def __get__(self, instance, kind):
        return kind.rate**2


class Scales(type):
    @property
    def cube(cls):
        return cls.rate**3

    def __getitem__(cls, power):
        return cls.rate**power


class Scaled(metaclass=Scales):
    square = OfTheClass()

    def _triple(self):
        self.rate *= 3

    tripled = property(fdel=_triple)


@case
def what_a_class_computes(x):
    Scaled.rate, scaled = x[0], Scaled()
    del scaled.tripled
    return Scaled.square + Scaled.cube * Scaled[4] + scaled.rate


@case
def the_body_of_a_class(x):
    z = complex(x[0], x[1])

    class Constants:
        a, b, c, d = x
        e = z.imag
        e *= a

    return Constants.c * Constants.e * x[3].flat[0]


@case
def fields_as_attributes(x):
    table = np.zeros(4, [("mass", float), ("speed", float)]).view(np.recarray)
    table.mass = x
    table.speed[:] = x * x
    table[2].mass = x[0] * x[1]
    return table.mass @ table.speed + table[1].speed


@pytest.fixture
def mode(monkeypatch):
    """So that no loop is a region."""
    monkeypatch.setenv("OFFLOAD_INTERPRET", "1")


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_the_gradient_is_that_of_the_plain_function(function, mode):
    value, gradient = ol.value_and_grad(function)(X.copy())
    along = ol.jvp(function, (X.copy(),), (X[::-1].copy(),))[1]
    expected = by_differences(function, X)
    assert value == pytest.approx(function(X.copy()), rel=1e-14)
    assert gradient == pytest.approx(expected, rel=1e-6, abs=1e-7)
    assert along == pytest.approx(expected @ X[::-1], rel=1e-6)
