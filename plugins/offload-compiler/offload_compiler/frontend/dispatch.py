"""Operators on values of any kind: numbers, tuples, and classes that define their own."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import classes, operators
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import all_or_any, choose
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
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
from offload_compiler.language.classes import Generated, is_value_class

_SYMBOLS = {"matmul": "@", **{name: entry.symbol for name, entry in operators.BINARY.items()}}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


_LONGEST_TUPLE = 1 << 16


class Reflected:
    """Notes that an operator went to its right operand's method."""

    def __init__(self, callee: object) -> None:
        self.callee = callee


def unary(frame: Frame, name: str, value: AnyValue, *, is_literal: bool = False) -> AnyValue:
    if (result := _call_operator(frame, name, value)) is not None:
        return result
    operand = scalar(value, f"the operand of {operators.UNARY[name].symbol}")
    return operators.unary(frame, name, operand, is_literal=is_literal)


def _call_operator(
    frame: Frame, name: str, *operands: AnyValue, is_reflected: bool = False
) -> AnyValue | None:
    """None if the first operand's class lacks the method, or declines."""
    result = classes.call_special(frame, f"__{name}__", *operands)
    if result is None or (isinstance(result, Static) and result.item is NotImplemented):
        return None
    callee = frame.notes[frame.node].methods.get(f"__{name}__")
    frame.note(callee=Reflected(callee) if is_reflected else callee)
    return result


def _is_subclass(right: AnyValue, left: AnyValue) -> bool:
    if not (isinstance(left, Struct) and isinstance(right, Struct)):
        return False
    return right.kind is not left.kind and issubclass(right.kind, left.kind)


def in_place(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    return _call_operator(frame, f"i{name}", left, right) or binary(frame, name, left, right)


def binary(
    frame: Frame, name: str, left: AnyValue, right: AnyValue, *, is_literal: bool = False
) -> AnyValue:
    if isinstance(left, ir.Value) and isinstance(right, ir.Value) and name in operators.BINARY:
        return operators.binary(frame, name, left, right, is_literal=is_literal)
    forward = functools.partial(_call_operator, frame, name, left, right)
    reflected = functools.partial(_call_operator, frame, f"r{name}", right, left, is_reflected=True)
    ours, theirs = (classes.special(frame, side, f"__r{name}__") for side in (left, right))
    if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
        result = forward()
    elif _is_subclass(right, left) and theirs is not ours:
        result = reflected() or forward()
    else:
        result = forward() or reflected()
    if (result := result or _on_tuples(frame, name, left, right)) is not None:
        return result
    problem = f"{_SYMBOLS[name]} does not take {describe(left)} and {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _on_tuples(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
    """Joining and repeating. For a NamedTuple, that is far more often a slip than a wish."""
    if name == "mul" and isinstance(right, Struct):
        left, right = right, left
    if not (isinstance(left, Struct) and left.kind is tuple):
        return None
    if name == "add" and isinstance(right, Struct) and right.kind is tuple:
        return as_tuple(*left.items, *right.items)
    if name == "mul" and isinstance(right, ir.Const) and right.type is ir.types.INT:
        if (length := len(left.items) * right.exact) > _LONGEST_TUPLE:
            problem = f"a tuple of {length:,} items is over the limit of {_LONGEST_TUPLE:,}"
            raise Refusal(problem, "pass an array as an argument")
        return as_tuple(*left.items * max(min(right.exact, _LONGEST_TUPLE), 0))
    return None


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    if isinstance(left, ir.Value) and isinstance(right, ir.Value):
        return operators.compare(frame, name, left, right)
    forward = functools.partial(_compare_by_class, frame, name, left, right, False)
    reflected = functools.partial(_compare_by_class, frame, _REFLECTED[name], right, left, True)
    first, second = (reflected, forward) if _is_subclass(right, left) else (forward, reflected)
    if (result := first() or second()) is not None:
        return result
    if name in ("eq", "ne") and (equal := _equal_by_default(left, right)) is not None:
        return boolean(equal == (name == "eq"))
    problem = f"cannot compare {describe(left)} with {describe(right)}"
    if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
        raise Refusal(problem, f"give {left.kind.__name__} an __{name}__, or compare its fields")
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _compare_by_class(
    frame: Frame, name: str, value: AnyValue, other: AnyValue, is_reflected: bool
) -> AnyValue | None:
    """`type(value).__name__(value, other)`, or None if that is NotImplemented."""
    if not isinstance(value, Struct):
        return None
    method = classes.special(frame, value, f"__{name}__")
    if isinstance(method, Generated):
        if not (isinstance(other, Struct) and other.kind is value.kind):
            return None
        sides = (classes.fields_of(side, method.fields) for side in (value, other))
        return _compare_items(frame, name, *sides)
    if method is not None:
        return _call_operator(frame, name, value, other, is_reflected=is_reflected)
    if classes.is_tuple(value):
        if isinstance(other, Struct) and classes.is_tuple(other):
            return _compare_items(frame, name, value.items, other.items)
        return None
    if name == "ne" and (equal := _compare_by_class(frame, "eq", value, other, is_reflected)):
        frame.note(callee=None)
        return frame.builder.op("not", frame.builder.cast(truth(frame, equal), WEAK_BOOL))
    return None


def _equal_by_default(left: AnyValue, right: AnyValue) -> bool | None:
    """None where it would take the objects' identity, or NumPy would compare item by item."""
    if isinstance(left, Struct) and isinstance(right, Struct):
        return None if left.kind is right.kind else False
    if isinstance(left, Struct) or isinstance(right, Struct):
        other = right if isinstance(left, Struct) else left
        return False if isinstance(other, Static) and other.item is None else None
    if not (_is_comparable(left) and _is_comparable(right)):
        return None
    return isinstance(left, Static) and isinstance(right, Static) and left.item == right.item


def _is_comparable(value: AnyValue) -> bool:
    """Whether the cache's key covers all that an equality test could see."""
    if not isinstance(value, Static):
        return isinstance(value, ir.Value)
    item = value.item
    is_named = is_value_class(item) or builtin_name(item) is not None
    return item is None or item is NotImplemented or isinstance(item, str | np.dtype) or is_named


def _compare_items(
    frame: Frame, name: str, left: Sequence[AnyValue], right: Sequence[AnyValue]
) -> AnyValue:
    """The first pair of items that differ decides."""
    pairs = list(zip(left, right, strict=False))
    result: ir.Value = boolean(getattr(operator, name)(len(left), len(right)))

    def decided_by(first: AnyValue, second: AnyValue) -> ir.Value:
        return (
            boolean(name == "ne") if name in ("eq", "ne") else condition(frame, name, first, second)
        )

    # A class's own method may fail or write, so it must not run for the pairs that follow.
    if pairs and any(isinstance(item, Struct) for pair in pairs for item in pair):
        rest = functools.partial(_compare_items, frame, name, left[1:], right[1:])
        equal = condition(frame, "eq", *pairs[0])
        return choose(frame, equal, rest, functools.partial(decided_by, *pairs[0]))
    for pair in reversed(pairs):
        result = frame.builder.op(
            "select", condition(frame, "eq", *pair), result, decided_by(*pair)
        )
    return result


def condition(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> ir.Value:
    result = frame.builder.cast(truth(frame, compare(frame, name, left, right)), WEAK_BOOL)
    frame.note(callee=None)  # the expression's value is not that of the method
    return result


def contains(frame: Frame, container: AnyValue, item: AnyValue) -> ir.Value:
    if (own := classes.call_special(frame, "__contains__", container, item)) is not None:
        return frame.builder.cast(truth(frame, own), WEAK_BOOL)
    if not isinstance(container, Struct):
        raise unusable(container, f"`in` takes a tuple, not {describe(container)}")
    items = container.items if classes.is_tuple(container) else classes.items_of(frame, container)
    tests = [functools.partial(condition, frame, "eq", candidate, item) for candidate in items]
    return all_or_any(frame, tests, is_and=False)


def is_identical(left: AnyValue, right: AnyValue) -> ir.Value:
    statics = [v for v in (left, right) if isinstance(v, Static) and _is_comparable(v)]
    if not statics:
        raise unusable(left, "`is` compares only with None or a type in a kernel; use ==")
    return boolean(skeleton(left) == skeleton(right))
