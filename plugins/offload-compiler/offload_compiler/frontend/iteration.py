"""What a `for` statement runs over, as a counter and the item for each of its values."""

import ast
import functools
from collections.abc import Callable
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.frontend import classes, members, operators
from offload_compiler.frontend.arrays import as_index
from offload_compiler.frontend.expressions import arguments, captured, evaluate
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
    Static,
    Struct,
    View,
    as_tuple,
    describe,
    integer,
    scalar,
    unusable,
)
from offload_compiler.ir.types import INT, U64
from offload_compiler.language.captures import builtin_name


class Iteration(NamedTuple):
    start: ir.Value
    stop: ir.Value
    step: ir.Value
    item: Callable[[ir.Value], AnyValue]


def _counted(length: ir.Value, item: Callable[[ir.Value], AnyValue]) -> Iteration:
    return Iteration(integer(0), length, integer(1), item)


def iterate(frame: Frame, node: ast.expr, *, is_reversed: bool = False) -> Iteration:
    with frame.at(node):
        if isinstance(node, ast.Call) and isinstance(callee := captured(frame, node.func), Static):
            match builtin_name(callee.item):
                case "builtins.range":
                    return _range(frame, node)
                case "builtins.enumerate" if node.args:
                    return _enumerate(frame, node)
                case "builtins.zip" if node.args:
                    return _zip(frame, node)
                case "builtins.reversed" if len(node.args) == 1:
                    length, item = _by_position(
                        frame, iterate(frame, node.args[0], is_reversed=True)
                    )
                    last = frame.builder.op("sub", length, integer(1))
                    return _counted(length, lambda at: item(frame.builder.op("sub", last, at)))
        value = evaluate(frame, node)
        if isinstance(value, View) and value.shape:
            length = value.shape[0]
        elif isinstance(value, Struct):
            own = ("__reversed__", "__len__", "__getitem__") if is_reversed else ()
            classes.refuse_own(frame, value.kind, *own, cure="loop over a range, and index it")
            value = as_tuple(*classes.items_of(frame, value))
            length = integer(len(value.items))
        else:
            raise unusable(value, f"a for loop cannot run over {describe(value)}")
        return _counted(length, lambda at: members.get_item(frame, value, [at]))


def _range(frame: Frame, node: ast.Call) -> Iteration:
    args, kwargs = arguments(frame, node)
    if kwargs or not 1 <= len(args) <= 3:
        raise Refusal("range() takes one to three positional arguments")
    bounds = [as_index(frame, _from_bool(frame, arg), "an argument of range()") for arg in args]
    start, stop, step = [*([integer(0)] if len(bounds) == 1 else []), *bounds, integer(1)][:3]
    if isinstance(step, ir.Const) and step.value == 0:
        raise Refusal("the step of range() cannot be zero")
    is_zero = frame.builder.op("eq", step, integer(0))
    frame.fail_if(is_zero, "ValueError", "the step of range() cannot be zero")
    if len(args) > 1 and _may_pass_int(*args[:2]):
        return _range_from(frame, args[0], args[1], step)
    return Iteration(start, stop, step, lambda counter: counter)


def _may_pass_int(start: AnyValue, stop: AnyValue) -> bool:
    """Whether a loop could get to the end of the signed integers. From afar, none ever does."""
    is_far = isinstance(start, ir.Const) and abs(start.exact) < 1 << 62
    return not is_far and any(
        end.exact > INT.max or end.exact < INT.min if isinstance(end, ir.Const) else end.type is U64
        for end in (start, stop)
        if isinstance(end, ir.Value)
    )


def _range_from(frame: Frame, start: AnyValue, stop: AnyValue, step: ir.Value) -> Iteration:
    """Counts from zero to the distance between the ends. The items wrap, as Python's ints do."""
    op, cast = frame.builder.op, frame.builder.cast
    ends = [scalar(end, "an argument of range()") for end in (start, stop)]
    if any(isinstance(end, ir.Const) and not INT.min <= end.exact <= U64.max for end in ends):
        raise Refusal("this range has an end that does not fit 64 bits", "use a while loop")
    first, last = (cast(end, INT) for end in ends)
    distance = op("sub", last, first)
    rises = cast(operators.compare(frame, "le", *ends), ir.types.WEAK_BOOL)
    has_wrapped = op("xor", rises, op("ge", distance, integer(0)))
    farthest = op("select", rises, integer(INT.max), integer(-INT.max))
    distance = op("select", has_wrapped, farthest, distance)
    return Iteration(integer(0), distance, step, lambda counter: op("add", first, counter))


def _from_bool(frame: Frame, value: AnyValue) -> AnyValue:
    is_bool = isinstance(value, ir.Value) and value.type is ir.types.WEAK_BOOL
    return frame.builder.cast(value, INT) if is_bool and isinstance(value, ir.Value) else value


def _enumerate(frame: Frame, node: ast.Call) -> Iteration:
    length, item = _by_position(frame, iterate(frame, node.args[0]))
    extra = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    if len(extra) > 1 or any(keyword.arg != "start" for keyword in node.keywords):
        raise Refusal("enumerate() takes a sequence and a start")
    first = as_index(frame, evaluate(frame, extra[0]), "the start") if extra else integer(0)
    return _counted(length, lambda at: as_tuple(frame.builder.op("add", at, first), item(at)))


def _zip(frame: Frame, node: ast.Call) -> Iteration:
    builder = frame.builder
    parts = [_by_position(frame, iterate(frame, arg)) for arg in node.args]
    for keyword in node.keywords:
        strict = evaluate(frame, keyword.value)
        if keyword.arg != "strict" or not isinstance(strict, ir.Const):
            raise Refusal("zip() takes sequences, and strict=True or False")
        for length, _ in parts[1:] if strict.value else ():
            message = ("zip() got lengths ", parts[0][0], " and ", length)
            frame.fail_if(builder.op("ne", length, parts[0][0]), "ValueError", *message)
    shortest = functools.reduce(lambda a, b: builder.op("min", a, b), (n for n, _ in parts))
    return _counted(shortest, lambda at: as_tuple(*(item(at) for _, item in parts)))


def _by_position(
    frame: Frame, iteration: Iteration
) -> tuple[ir.Value, Callable[[ir.Value], AnyValue]]:
    """The number of items, and the item at each position."""
    op, cast = frame.builder.op, frame.builder.cast
    start, stop, step, item = iteration
    rises = op("gt", step, integer(0))
    low, high = op("select", rises, start, stop), op("select", rises, stop, start)
    length = op("sub", high, low)
    if not (isinstance(step, ir.Const) and abs(step.value) == 1):
        last = op("floordiv", cast(op("sub", length, integer(1)), U64), cast(op("abs", step), U64))
        length = op("add", cast(last, INT), integer(1))
    length = op("select", op("lt", low, high), length, integer(0))
    return length, lambda at: item(op("add", start, op("mul", at, step)))


def has_item(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    op = frame.builder.op
    below, above = op("lt", counter, iteration.stop), op("gt", counter, iteration.stop)
    return op("select", op("gt", iteration.step, integer(0)), below, above)


def would_wrap(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    """Whether the next step would pass the end of the 64-bit integers, and so the stop."""
    op, step = frame.builder.op, iteration.step
    if isinstance(step, ir.Const) and abs(step.value) == 1:
        return ir.Const(ir.types.WEAK_BOOL, False)
    too_high = op("gt", counter, op("sub", integer(INT.max), op("max", step, integer(0))))
    too_low = op("lt", counter, op("sub", integer(INT.min), op("min", step, integer(0))))
    return op("or", too_high, too_low)
