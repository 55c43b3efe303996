"""NumPy's datetime64 and timedelta64: counts of a unit, of which the least int64 is NaT."""

import functools
import math
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import operators
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
    Static,
    Time,
    describe,
    dtype_of,
    from_python,
    scalar,
)
from offload_compiler.ir.types import BOOL, F64, I64

_NAT, _ZERO = ir.Const(I64, I64.min), ir.Const(I64, 0)
_OF_THE_CALENDAR = ("Y", "M")
_GENERIC = Static("generic")


def _is_nat(frame: Frame, *values: AnyValue) -> ir.Value:
    op = frame.builder.op
    nothing: ir.Value = ir.Const(BOOL, False)
    tests = [op("eq", v.items[0], _NAT, type=BOOL) for v in values if isinstance(v, Time)]
    return functools.reduce(functools.partial(op, "or"), tests, nothing)


def _unless(frame: Frame, is_nat: ir.Value, count: ir.Value, dtype: np.dtype[Any]) -> Time:
    return Time(dtype, (frame.builder.op("select", is_nat, _NAT, count),))


def convert(frame: Frame, value: AnyValue, dtype: np.dtype[Any]) -> Time:
    """As `astype` does: a number is a count, and a coarser unit floors."""
    if not isinstance(value, Time):
        return Time(dtype, (cast(frame, scalar(value, f"a count of {dtype}"), I64),))
    old, new = (np.datetime_data(each) for each in (value.kind, dtype))
    if value.kind.kind != dtype.kind:
        raise Refusal(f"cannot convert {value.kind} to {dtype}", "subtract or add a datetime64")
    if new[0] == "generic":
        return value
    if old in (new, ("generic", 1)):
        return Time(dtype, value.items)
    if (old[0] in _OF_THE_CALENDAR) != (new[0] in _OF_THE_CALENDAR):
        raise Refusal(
            f"a kernel cannot convert {value.kind} to {dtype}, since months differ in length",
            "convert it with .astype() before the launch",
        )
    op, steps = frame.builder.op, [np.ones((), f"m8[{n}{unit}]") for unit, n in (old, new)]
    try:
        times, over = (int(step.astype(np.result_type(*steps)).view(np.int64)) for step in steps)
    except (OverflowError, TypeError) as error:
        raise Refusal(f"cannot convert {value.kind} to {dtype}: {error}") from None
    count = op("floordiv", op("mul", value.items[0], ir.Const(I64, times)), ir.Const(I64, over))
    return _unless(frame, _is_nat(frame, value), count, dtype)


def _operands(
    frame: Frame, ufunc: np.ufunc, *values: AnyValue
) -> tuple[list[ir.Value], np.dtype[Any]]:
    """Their counts in the units of the loop that NumPy would choose, and the type of its result."""
    try:
        *wanted, result = ufunc.resolve_dtypes((*map(dtype_of, values), None))
    except (TypeError, OverflowError):
        given = " and ".join(map(describe, values))
        cure = "use a np.timedelta64(count, unit)"
        raise Refusal(f"{ufunc.__name__} does not take {given}", cure) from None
    counts = [
        convert(frame, value, dtype).items[0]
        if dtype.kind in "Mm"
        else cast(frame, scalar(value, "a factor"), F64 if dtype.kind == "f" else I64)
        for value, dtype in zip(values, wanted, strict=True)
    ]
    return counts, result


def binary(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    op, entry = frame.builder.op, operators.BINARY.get(name)
    (a, b), result = _operands(frame, entry.ufunc if entry else np.matmul, left, right)
    is_nat = _is_nat(frame, left, right)
    if name in ("add", "sub") or (name == "mul" and a.type is b.type):
        return _unless(frame, is_nat, op(name, a, b), result)
    if result.kind == "f":
        quotient = op("div", cast(frame, a, F64), cast(frame, b, F64))
        return op("select", is_nat, ir.Const(F64, math.nan), quotient)
    if a.type is not b.type:
        scaled = op("mul" if name == "mul" else "div", cast(frame, a, F64), cast(frame, b, F64))
        is_finite = op("lt", op("abs", scaled), ir.Const(F64, math.inf), type=BOOL)
        return _unless(
            frame, op("or", is_nat, op("not", is_finite)), cast(frame, scaled, I64), result
        )
    is_nat = op("or", is_nat, op("eq", b, _ZERO, type=BOOL))
    if result.kind == "i":
        return op("select", is_nat, _ZERO, op("floordiv", a, b))
    if name == "mod":
        return _unless(frame, is_nat, op("mod", a, b), result)
    magnitude = op("floordiv", op("abs", a), op("abs", b))  # by a number, NumPy truncates
    is_negative = op("lt", op("xor", a, b), _ZERO)
    return _unless(
        frame, is_nat, op("select", is_negative, op("neg", magnitude), magnitude), result
    )


def unary(frame: Frame, name: str, value: Time) -> AnyValue:
    _, ufunc, instruction = operators.UNARY[name]
    (count,), result = _operands(frame, ufunc, value)
    return Time(result, (frame.builder.op(instruction, count) if instruction else count,))


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    counts, _ = _operands(frame, operators.COMPARISON_UFUNCS[name], left, right)
    holds = frame.builder.op(name, *counts, type=BOOL)
    return frame.builder.op(
        "select", _is_nat(frame, left, right), ir.Const(BOOL, name == "ne"), holds
    )


def _construct(
    frame: Frame, value: AnyValue, unit: AnyValue = _GENERIC, /, *, kind: Any
) -> AnyValue:
    if not (isinstance(unit, Static) and isinstance(unit.item, str)):
        raise Refusal(f"the unit of a {kind.__name__} is text, as in {kind.__name__}(n, 's')")
    units = [] if unit is _GENERIC else [unit.item]
    try:
        if isinstance(value, Static) and value.item not in ("now", "today"):
            return from_python(kind(value.item, *units))
        dtype = kind("NaT", *units).dtype
    except (TypeError, ValueError) as error:
        raise Refusal(f"bad {kind.__name__}: {error}") from None
    if isinstance(value, ir.Value) and value.type.is_float:
        raise Refusal(f"a {kind.__name__} counts in integers", "convert it with int()")
    return convert(frame, value, dtype)


def _isnat(frame: Frame, x: AnyValue, /) -> AnyValue:
    if not isinstance(x, Time):
        raise Refusal(f"isnat() takes a datetime64 or a timedelta64, not {describe(x)}")
    return _is_nat(frame, x)


HANDLERS: dict[str, Handler] = {
    "numpy.datetime64": functools.partial(_construct, kind=np.datetime64),
    "numpy.timedelta64": functools.partial(_construct, kind=np.timedelta64),
    "numpy.isnat": _isnat,
}
