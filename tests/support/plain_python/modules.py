"""A whole module, with the launch and the arguments for its kernel."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plain_python import containers, control, definitions, long_arrays
from plain_python.expressions import FLOATS, INTEGERS, WIDTH, Expressions, Record, Row, is_float
from plain_python.hazards import UPDATES
from plain_python.statements import REPORTS, Body

_START = f"""\
import functools, heapq, math, types
from dataclasses import dataclass, field
from typing import NamedTuple
import numpy as np
import offload as ol
SETTINGS, WEIGHTS = types.SimpleNamespace(size=3), (3, -1, 4, 1, 5)
TABLE, LOOKUP = np.arange(12).reshape(3, {WIDTH}) % 5, {{0: 7, 2: -3, 5: 11}}
OTHER, FIELDS = TABLE[::-1].copy(), [("small", "i2"), ("large", "i8")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
@dataclass
class Counter:
    total: int
    last: int = 0
    def add(self, value):
        self.total, self.last = (self.total + value) % 1009, self.total
def pick(is_first, first, second):
    if is_first:
        return first
    return second
def last(items):
    return items[-1]
def count(array, index, value):
    array[index] += value
def kept_in(value, dtype):
    array = np.zeros(1, dtype)
    array[0] = value
    return array[0]
def whole(x):
    return int(x) if -999 < x < 999 else 0
def fresh(first, dtype):
    made = ol.private({WIDTH}, dtype)
    for k in range({WIDTH}):
        made[k] = first + k
    return made
def step(old):
    new = ol.private({WIDTH}, old.dtype)
    for k in range({WIDTH}):
        new[k] = old[k - 1] + old[-1 - k]
    return new
def negated(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return -function(*arguments)
    return wrapper"""
_MOST_RESULTS = 5
_COUNTED = (np.int16, np.int32, np.int64, np.uint32, np.uint64, np.float32, np.float64)
_OF_NUMBERS = ("merges", "overflows", "conversions", "cancellations", "float32-math", "updates")
KINDS = (*_OF_NUMBERS, "exceptions", "recursion", "containers", "arrays")
_OF_FLOATS = ("cancellations", "float32-math")


class Case(NamedTuple):
    source: str
    shape: tuple
    group: int | None
    arguments: Callable
    """Makes them anew, given the module's namespace."""
    math: str
    """The mode in which the kernel's results are CPython's, bit for bit."""


class Module:
    def __init__(self, seed, kinds, always):
        self.random = random.Random(seed)
        self.has_floats = self.chance(0.6)
        self.has_packed_records = self.chance(0.25)
        """Then it has no atomics, since a GPU takes only one or the other."""
        self.lines, self.records, self.functions = [_START], [], []
        self.lines += [control.HELPERS, containers.HELPERS, long_arrays.HELPERS]
        self.recursive = []
        self.inputs = {name: self.element_type() for name in ("a", "b")}
        self.stored, self.private = self.element_type(), self.element_type()
        self.tallied = self.random.choice([np.int32, np.int64])
        drawn = {kind for kind in KINDS if self.chance(0.3 if kind in _OF_NUMBERS else 0.15)}
        self.kinds = drawn.intersection(kinds) | set(always)
        self.kinds -= {*_OF_FLOATS * (not self.has_floats), *["updates"] * self.has_packed_records}
        self.is_strict = self.has_floats and "cancellations" not in self.kinds and self.chance(0.7)
        self.counted = self.random.choice(_COUNTED)
        self.reported = self._names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def number_type(self):
        return self.random.choice(INTEGERS + FLOATS * 2 * self.has_floats)

    def element_type(self):
        return np.dtype(self.number_type()).type

    def any_type(self):
        numbers = [self.number_type(), self.number_type()]
        return self.random.choice([*numbers, Row(True, self.private), *self.records])


def generate(seed, statements, kinds=KINDS, always=()):
    module = Module(seed, kinds, always)
    pick, chance = module.random.choice, module.chance
    for define in (
        definitions.define_class,
        definitions.define_closures,
        definitions.define_helper,
    ):
        if chance(0.4):
            define(module)
    if "recursion" in module.kinds:
        definitions.define_recursive(module)
    group = pick([3, 4, 8, 12]) if chance(0.15) else None
    shape = (group * pick([1, 2]),) if group else pick([(1,), (7,), (19,), (37,), (3, 9), (5, 4)])
    given = pick([int, *module.records])
    row = Row(False, module.stored)
    body = Body(module, {"n": int, "i": int, "given": given, "mine": row, "also": row}, group=group)
    body.emit("i = ol.global_id()" + " * ol.global_size(1) + ol.global_id(1)" * (len(shape) - 1))
    body.emit("mine, also = out[i], more[i]")
    if group:
        body.share()
    for kind in (module.number_type(), pick([row, module.any_type(), module.any_type()])):
        body.declare(kind)
    body.fill(statements)
    if module.recursive:
        body.recur()
    names = [name for name in body.variables if name.startswith("v")]
    for column, name in enumerate(names[:2] + names[2:][2 - _MOST_RESULTS :]):
        kind = body.variables[name]
        if isinstance(kind, Record):
            name += f".{pick(list(kind.fields))}"
        elif isinstance(kind, Row):
            name += f"[i % {WIDTH}]"
        body.emit(f"results[i, {column}] = {name}")
    arrays = "a, b, out, more, results, tally, offsets, reports, seen, rough, counts"
    head = f"def kernel({arrays}, n, given):"
    source = "\n".join([*module.lines, head, *body.lines, ""])
    value = Expressions(module, {}).of_type(given, 0)
    count, overlap = int(np.prod(shape)), pick(["apart", "apart", "same", "mirrored"])
    n, steps = pick([0, 1, 2, 3, 5]), [pick([1, 1, 1, 2, -1]) for _ in range(3)]

    extremes = [np.nan, np.inf, -np.inf, 1e12, -3e20] if "conversions" in module.kinds else []
    extreme = pick([None] * 5 + extremes)

    def arguments(namespace):
        numbers = np.random.default_rng(seed)

        def array(shape, kind, step=1):
            padded = (*shape[:-1], shape[-1] * abs(step))
            drawn = (
                numbers.normal(0, 10, padded)
                if is_float(kind)
                else numbers.integers(-9, 99, padded)
            )
            return drawn.astype(kind)[..., ::step]

        a, b = (
            array((count,), kind, s) for kind, s in zip(module.inputs.values(), steps, strict=False)
        )
        if extreme is not None and is_float(a.dtype.type):
            a[count // 2] = extreme
        out, more = (array((count, WIDTH), module.stored, step) for step in (steps[2], 1))
        more = {"apart": more, "same": out, "mirrored": out[:, ::-1]}[overlap]
        results = np.zeros((count, _MOST_RESULTS), float if module.has_floats else int)
        tally = np.zeros((2, WIDTH), module.tallied)
        offsets = np.sort(numbers.integers(0, count + 1, count + 1))
        reports, seen, rough = np.zeros((count, REPORTS)), np.zeros(count, int), np.zeros(count)
        counts = np.full((len(UPDATES), WIDTH), 3, module.counted)
        arrays = [a, b, out, more, results, tally, offsets, reports, seen, rough, counts]
        return [*arrays, n, eval(value, namespace)]

    return Case(source, shape, group, arguments, "strict" if module.is_strict else "default")
