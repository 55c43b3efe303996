"""Converting a datetime64 or a timedelta64 to another unit, as a store or `astype` does."""

import functools
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import AnyValue, Time
from offload_compiler.ir.types import BOOL, I64

NAT = ir.Const(I64, I64.min)
_OF_THE_CALENDAR = ("Y", "M")


def any_is_nat(frame: Frame, *values: AnyValue) -> ir.Value:
    op = frame.builder.op
    nothing: ir.Value = ir.Const(BOOL, False)
    tests = [op("eq", v.items[0], NAT, type=BOOL) for v in values if isinstance(v, Time)]
    return functools.reduce(functools.partial(op, "or"), tests, nothing)


def nat_if(frame: Frame, is_nat: ir.Value, count: ir.Value, dtype: np.dtype[Any]) -> Time:
    return Time(dtype, (frame.builder.op("select", is_nat, NAT, count),))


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
    return nat_if(frame, any_is_nat(frame, value), count, dtype)
