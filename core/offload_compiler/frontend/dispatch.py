"""Operators on values of any kind. The operands' kinds are asked in turn, as in Python."""

from offload_compiler import ir
from offload_compiler.frontend import operators
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of, kinds_of
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.refusals import Refusal, scalar, unusable
from offload_compiler.frontend.values import AnyValue, Maybe, describe
from offload_compiler.ir.types import WEAK_BOOL

SYMBOLS = {"matmul": "@", **{name: entry.symbol for name, entry in operators.BINARY.items()}}


def unary(frame: Frame, name: str, value: AnyValue, *, is_literal: bool = False) -> AnyValue:
    value = not_none(frame, value)
    if (result := kind_of(value).unary(frame, name, value)) is not None:
        return result
    operand = scalar(value, f"the operand of {operators.UNARY[name].symbol}")
    return operators.unary(frame, name, operand, is_literal=is_literal)


def in_place(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    left = not_none(frame, left)
    return kind_of(left).in_place(frame, name, left, right) or binary(frame, name, left, right)


def binary(
    frame: Frame, name: str, left: AnyValue, right: AnyValue, *, is_literal: bool = False
) -> AnyValue:
    left, right = not_none(frame, left), not_none(frame, right)
    if isinstance(left, ir.Value) and isinstance(right, ir.Value) and name in operators.BINARY:
        return operators.binary(frame, name, left, right, is_literal=is_literal)
    for kind in kinds_of(left, right):
        if (result := kind.binary(frame, name, left, right)) is not None:
            return result
    problem = f"{SYMBOLS[name]} does not take {describe(left)} and {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    left, right = (
        side if name in ("eq", "ne") and isinstance(side, Maybe) else not_none(frame, side)
        for side in (left, right)
    )
    if isinstance(left, ir.Value) and isinstance(right, ir.Value):
        return operators.compare(frame, name, left, right)
    for kind in kinds_of(left, right):
        if (result := kind.compare(frame, name, left, right)) is not None:
            return result
    problem = f"cannot compare {describe(left)} with {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def condition(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> ir.Value:
    result = frame.builder.cast(truth(frame, compare(frame, name, left, right)), WEAK_BOOL)
    frame.note(callee=None)  # the expression's value is not that of the method
    return result


def contains(frame: Frame, container: AnyValue, item: AnyValue) -> ir.Value:
    container = not_none(frame, container)
    return kind_of(container).contains(frame, container, item)


def is_identical(frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value:
    for kind in kinds_of(left, right):
        if (result := kind.is_identical(frame, left, right)) is not None:
            return result
    raise unusable(left, "`is` takes None, a type or Python's own bools in a kernel; use ==")


def not_in_place(name: str, left: AnyValue, right: AnyValue) -> Refusal:
    symbol = SYMBOLS[name]
    return Refusal(
        f"{describe(left)} has no {symbol}= with {describe(right)} in a kernel",
        f"make a new one, as in a = a {symbol} b",
    )
