"""NumPy's datetime64 and timedelta64: counts of a unit, of which the least int64 is NaT."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import operators
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.convert import cast, truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import number
from offload_compiler.frontend.refusals import Refusal, dtype_of, scalar
from offload_compiler.frontend.time_units import any_is_nat, convert, nat_if
from offload_compiler.frontend.values import AnyValue, Number, Static, Time, describe
from offload_compiler.ir.types import BOOL, F64, I64, U64

_ZERO = ir.Const(I64, 0)
_FINEST_IN = {
    **{unit: 1000**n for n, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))},
    **{unit: seconds * 10**18 for unit, seconds in (("m", 60), ("h", 3600), ("D", 86400))},
    "W": 7 * 86400 * 10**18,
    "Y": 12,
}
_GENERIC = Static("generic")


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
    is_nat = any_is_nat(frame, left, right)
    if name in ("add", "sub") or (name == "mul" and a.type is b.type):
        return nat_if(frame, is_nat, op(name, a, b), result)
    if result.kind == "f":
        quotient = op("div", cast(frame, a, F64), cast(frame, b, F64))
        return op("select", is_nat, ir.Const(F64, math.nan), quotient)
    if a.type is not b.type:
        scaled = op("mul" if name == "mul" else "div", cast(frame, a, F64), cast(frame, b, F64))
        is_finite = op("lt", op("abs", scaled), ir.Const(F64, math.inf), type=BOOL)
        return nat_if(
            frame, op("or", is_nat, op("not", is_finite)), cast(frame, scaled, I64), result
        )
    is_nat = op("or", is_nat, op("eq", b, _ZERO, type=BOOL))
    if result.kind == "i":
        return op("select", is_nat, _ZERO, op("floordiv", a, b))
    if name == "mod":
        return nat_if(frame, is_nat, op("mod", a, b), result)
    magnitude = op("floordiv", op("abs", a), op("abs", b))  # by a number, NumPy truncates
    is_negative = op("lt", op("xor", a, b), _ZERO)
    return nat_if(frame, is_nat, op("select", is_negative, op("neg", magnitude), magnitude), result)


def unary(frame: Frame, name: str, value: Time) -> AnyValue:
    _, ufunc, instruction = operators.UNARY[name]
    (count,), result = _operands(frame, ufunc, value)
    return Time(result, (frame.builder.op(instruction, count) if instruction else count,))


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    counts, _ = _operands(frame, operators.COMPARISON_UFUNCS[name], left, right)
    holds = frame.builder.op(name, *counts, type=BOOL)
    return frame.builder.op(
        "select", any_is_nat(frame, left, right), ir.Const(BOOL, name == "ne"), holds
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
    return any_is_nat(frame, x)


register(
    {
        "numpy.datetime64": functools.partial(_construct, kind=np.datetime64),
        "numpy.timedelta64": functools.partial(_construct, kind=np.timedelta64),
        "numpy.isnat": _isnat,
    }
)


def _are_numbers(left: AnyValue, right: AnyValue) -> bool:
    return isinstance(left, Number) and isinstance(right, Number)


class Times(number.AnyNumber[Time], of=[Time]):
    priority = 1
    methods: ClassVar[Mapping[str, Handler]] = {"astype": number.astype}

    def python_class(self, value: Time) -> type:
        return value.kind.type

    def hash(self, frame: Frame, value: Time) -> ir.Value:
        """Its count of the finest unit, in as many bits as fit."""
        unit, steps = np.datetime_data(value.kind)
        factor = frame.builder.const(U64, steps * _FINEST_IN.get(unit, 1))
        return frame.builder.op("mul", frame.builder.cast(value.items[0], U64), factor)

    def truth(self, frame: Frame, value: Time) -> ir.Value:
        is_span = value.kind.kind == "m"
        return truth(frame, value.items[0]) if is_span else super().truth(frame, value)

    def unary(self, frame: Frame, name: str, value: Time) -> AnyValue:
        return unary(frame, name, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        return binary(frame, name, left, right) if _are_numbers(left, right) else None

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        return compare(frame, name, left, right) if _are_numbers(left, right) else None
