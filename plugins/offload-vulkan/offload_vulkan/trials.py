"""Tries a device's arithmetic when it is opened, since Vulkan promises little of it.

One kernel puts chosen numbers through each operation in doubt, and NumPy says what must come out.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from offload.backend import lowered
from offload.backend.lowered import Block, Constant, Instruction, Leave, Loop, Operand, Value

COUNT = 64
"""Of cases in each trial, and of work-items."""
_ROUNDS = 70_000
"""Older releases of Mesa's driver for CPUs end all loops after 65,535 rounds."""

_Numbers = np.ndarray[Any, Any]


class Trial(NamedTuple):
    feature: str
    operation: str
    inputs: Sequence[_Numbers]
    expected: _Numbers


def _scattered(salt: int) -> _Numbers:
    """64 bits each, with no pattern."""
    mixed = np.arange(salt * COUNT, (salt + 1) * COUNT, dtype=np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return np.asarray((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))


def _of_floats(type: Any) -> Iterator[Trial]:
    name, limits = np.dtype(type).name, np.finfo(type)
    x, y = ((1 + _scattered(salt) / 2.0**64).astype(type) for salt in (1, 2))
    rest = [
        float(Fraction(float(a)) * Fraction(float(b)) - Fraction(float(a * b)))
        for a, b in zip(x, y, strict=True)
    ]
    yield Trial("fused multiply-add", "fma", (x, y, -(x * y)), np.array(rest, type))
    for scale in (1, limits.max / 4):
        yield Trial("exact division", "div", (x * scale, y * scale), x * scale / (y * scale))
    yield Trial("exact division", "sqrt", (x * y,), np.sqrt(x * y))
    tiny = x * (limits.smallest_normal / 8)
    yield Trial(f"{name} subnormals", "add", (tiny, tiny), tiny + tiny)
    yield Trial(f"{name} subnormals", "mul", (tiny, y), tiny * y)
    for whole in (_scattered(3), _scattered(4).view(np.int64), _scattered(5).astype(np.int32)):
        yield Trial("exact conversions", "convert", (whole,), whole.astype(type))
    large = x * type(2.0**61)
    yield Trial("exact conversions", "convert", (-large,), (-large).astype(np.int64))
    ties = np.arange(-COUNT // 2, COUNT // 2).astype(type) / 4
    for rounding in ("rint", "floor", "ceil", "trunc"):
        yield Trial("exact conversions", rounding, (ties,), getattr(np, rounding)(ties))
    if type is np.float64:
        yield Trial("exact conversions", "convert", (x,), x.astype(np.float32))
    odd = np.array([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, limits.max], type)
    a, b = odd.repeat(8), np.tile(odd, 8)
    for operation, result in (("add", a + b), ("mul", a * b)):
        yield Trial("infinities and nan", operation, (a, b), result)
    yield Trial(
        "exact division",
        "div",
        (a, np.where(b == limits.max, 1, b)),
        a / np.where(b == limits.max, 1, b),
    )


def trials(has_float64: bool) -> list[Trial]:
    with np.errstate(all="ignore"):
        found = [*_of_floats(np.float32), *(_of_floats(np.float64) if has_float64 else ())]
    rounds = np.where(np.arange(COUNT) == 0, _ROUNDS, 1).astype(np.uint32)
    return [*found, Trial(lowered.LONG_LOOPS, "count", (rounds,), rounds)]


class _Writer:
    """The kernel's one parameter is the address of a table, with a row for each array."""

    def __init__(self) -> None:
        self.body: list[lowered.Statement] = []
        self._numbers, self._rows = itertools.count(1), itertools.count()
        column = self._make("convert", "uint64", self._make("local_id", "uint32", attribute=0))
        offset = self._make("mul", "uint64", column, Constant(8, "uint64"))
        self._first = self._make(
            "add", "uint64", self._make("parameter", "uint64", attribute=0), offset
        )

    def _make(
        self, name: str, type: Any, *operands: Operand, attribute: int | None = None
    ) -> Value:
        self.body.append(
            Instruction(name, [made := Value(next(self._numbers), type)], operands, attribute)
        )
        return made

    def _next_row(self) -> Value:
        return self._make(
            "add", "uint64", self._first, Constant(8 * COUNT * next(self._rows), "uint64")
        )

    def add(self, trial: Trial) -> None:
        args = [
            self._make("load", a.dtype.name, self._next_row(), attribute=a.itemsize)
            for a in trial.inputs
        ]
        if trial.operation == "count":
            result = self._count_to(*args)
        else:
            result = self._make(trial.operation, trial.expected.dtype.name, *args)
        self.body.append(
            Instruction("store", (), [self._next_row(), result], trial.expected.itemsize)
        )

    def _count_to(self, last: Value) -> Value:
        """Each step is the least of two numbers, so that no compiler can skip the loop."""
        label, count, result = (
            next(self._numbers),
            *(Value(next(self._numbers), "uint32") for _ in "ab"),
        )
        outer, self.body = self.body, []
        self.body.append(Leave(label, [count], self._make("ge", "bool", count, last)))
        left, one = self._make("sub", "uint32", last, count), Constant(1, "uint32")
        step = self._make("select", "uint32", self._make("lt", "bool", left, one), left, one)
        following = self._make("add", "uint32", count, step)
        loop = Loop([count], [Constant(0, "uint32")], self.body, [following])
        self.body = [*outer, Block(label, [result], [loop])]
        return result


def failed(has_float64: bool, run: Callable[[lowered.Module, _Numbers], None]) -> set[str]:
    """The features that the device lacks. `run` launches a kernel on the table, in place."""
    listed, writer, rows = trials(has_float64), _Writer(), list[_Numbers]()
    for trial in listed:
        writer.add(trial)
        rows += [each.view(f"u{each.itemsize}").astype(np.uint64) for each in trial.inputs]
        rows.append(np.zeros(COUNT, np.uint64))
    kernel = lowered.Kernel("trials", Block(0, (), [*writer.body, Leave(0)]), 1)
    run(lowered.Module([kernel]), table := np.array(rows))
    lacks, row = set(), -1
    for feature, _, inputs, expected in listed:
        row += len(inputs) + 1
        bits = f"u{expected.itemsize}"
        found = table[row].astype(bits).view(expected.dtype)
        if not (
            (found.view(bits) == expected.view(bits)) | (np.isnan(found) & np.isnan(expected))
        ).all():
            lacks.add(feature)
    return lacks
