"""Operators on values of any kind: numbers, tuples, and classes that define their own."""

import functools
import operator

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import operators
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.members import method
from offload_compiler.frontend.values import (
    AnyValue,
    Static,
    Struct,
    as_tuple,
    boolean,
    describe,
    scalar,
    skeleton,
    unusable,
)
from offload_compiler.ir.types import WEAK_BOOL
from offload_compiler.language.captures import builtin_name

_SYMBOLS = {"matmul": "@", **{name: entry.symbol for name, entry in operators.BINARY.items()}}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Reflected:
    """Notes that an operator went to its right operand's method."""

    def __init__(self, callee: object) -> None:
        self.callee = callee


def unary(frame: Frame, name: str, value: AnyValue, *, is_literal: bool = False) -> AnyValue:
    if (own := method(frame, value, f"__{name}__")) is not None:
        return frame.call(own, value)
    operand = scalar(value, f"the operand of {operators.UNARY[name].symbol}")
    return operators.unary(frame, name, operand, is_literal=is_literal)


def binary(
    frame: Frame, name: str, left: AnyValue, right: AnyValue, *, is_literal: bool = False
) -> AnyValue:
    if isinstance(left, ir.Value) and isinstance(right, ir.Value) and name in operators.BINARY:
        return operators.binary(frame, name, left, right, is_literal=is_literal)
    if (result := _overloaded(frame, name, f"r{name}", left, right)) is not None:
        return result
    if isinstance(left, Struct) and left.kind is tuple:
        if name == "add" and isinstance(right, Struct) and right.kind is tuple:
            return as_tuple(*left.items, *right.items)
        if name == "mul" and isinstance(right, ir.Const) and right.type is ir.types.INT:
            return as_tuple(*left.items * min(right.value, 1 << 16))
    problem = f"{_SYMBOLS[name]} does not take {describe(left)} and {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _overloaded(
    frame: Frame, name: str, reflected: str, left: AnyValue, right: AnyValue
) -> AnyValue | None:
    if (own := method(frame, left, f"__{name}__")) is not None:
        return frame.call(own, left, right)
    if (own := method(frame, right, f"__{reflected}__")) is not None:
        result = frame.call(own, right, left)
        frame.note(callee=Reflected(frame.notes[frame.node].callee))
        return result
    return None


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    if isinstance(left, ir.Value) and isinstance(right, ir.Value):
        return operators.compare(frame, name, left, right)
    if (result := _overloaded(frame, name, _REFLECTED[name], left, right)) is not None:
        return result
    if isinstance(left, Struct) and isinstance(right, Struct):
        are_tuples = issubclass(left.kind, tuple) and issubclass(right.kind, tuple)
        if are_tuples or (left.kind is right.kind and name in ("eq", "ne")):
            return _compare_items(frame, name, left, right)
    if name in ("eq", "ne") and _is_comparable(left) and _is_comparable(right):
        equal = isinstance(left, Static) and isinstance(right, Static) and left.item == right.item
        return boolean(equal == (name == "eq"))
    problem = f"cannot compare {describe(left)} with {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _is_comparable(value: AnyValue) -> bool:
    """Whether the cache's key covers all that an equality test could see."""
    if not isinstance(value, Static):
        return isinstance(value, ir.Value)
    item = value.item
    return item is None or isinstance(item, str | np.dtype) or builtin_name(item) is not None


def _compare_items(frame: Frame, name: str, left: Struct, right: Struct) -> ir.Value:
    """The first pair of items that differ decides."""
    builder = frame.builder
    result: ir.Value = boolean(getattr(operator, name)(len(left.items), len(right.items)))
    for first, second in reversed(list(zip(left.items, right.items, strict=False))):
        equal, decided = (condition(frame, test, first, second) for test in ("eq", name))
        result = builder.op("select", equal, result, decided)
    return result


def condition(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> ir.Value:
    return frame.builder.cast(scalar(compare(frame, name, left, right), "a comparison"), WEAK_BOOL)


def contains(frame: Frame, container: AnyValue, item: AnyValue) -> ir.Value:
    if not (isinstance(container, Struct) and issubclass(container.kind, tuple)):
        raise unusable(container, f"`in` takes a tuple, not {describe(container)}")
    matches = (condition(frame, "eq", item, candidate) for candidate in container.items)
    nothing: ir.Value = boolean(False)
    return functools.reduce(lambda a, b: frame.builder.op("or", a, b), matches, nothing)


def is_identical(left: AnyValue, right: AnyValue) -> ir.Value:
    statics = [v for v in (left, right) if isinstance(v, Static) and _is_comparable(v)]
    if not statics:
        raise unusable(left, "`is` compares only with None or a type in a kernel; use ==")
    return boolean(skeleton(left) == skeleton(right))
