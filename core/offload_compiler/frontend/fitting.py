"""The user's conversions and stores, which fail where Python or NumPy refuses a number."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from offload_compiler import ir
from offload_compiler.frontend import mixed, overflow
from offload_compiler.frontend.convert import cast, require_fit, working_type
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import AnyValue, Fit, Mixed, integer
from offload_compiler.ir.types import I32, I64, INT, U64, WEAK_BOOL


@contextmanager
def storing(frame: Frame, value: AnyValue) -> Iterator[None]:
    """Around the user's store of a value. NumPy casts an array's elements with no check."""
    outer = frame.is_storing_numbers
    frame.is_storing_numbers = not overflow.holds_an_array(value)
    try:
        yield
    finally:
        frame.is_storing_numbers = outer


def stored(frame: Frame, value: ir.Value, type: ir.Type) -> ir.Value:
    """NumPy stores a number among signed integers by way of a Python int."""
    if not (frame.is_storing_numbers and frame.checks_numbers and type.is_integer):
        return cast(frame, value, type)
    return _to_integer(frame, value, type, must_fit=value.type.weak or type.is_signed)


def stored_as_narrow(frame: Frame, number: Mixed) -> ir.Value:
    """An integer that is Python's on some paths, for an element of its own narrow type."""
    narrow = scalar(number.narrow, "an element")
    for flag, value, fit in mixed.paths(number) if overflow.keeps_ints_exact(frame) else ():
        if fit is Fit.UNKNOWN:
            require_fit(frame, scalar(value, "an element"), narrow.type, flag)
    return narrow


def converted(frame: Frame, value: ir.Value, type: ir.Type) -> ir.Value:
    """As `int(value)` or `np.uint8(value)` does."""
    if type is value.type is INT:  # a constant keeps the bits that 64 cannot hold
        return value
    if not (frame.checks_numbers and type.is_integer):
        return cast(frame, value, type)
    if type is I64 and value.type is INT:
        value = overflow.whole(frame, value)
    if type is not INT:
        return overflow.wrapped(frame, _to_integer(frame, value, type, must_fit=value.type.weak))
    if value.type is U64 and overflow.keeps_ints_exact(frame):
        if isinstance(value, ir.Const):
            return integer(value.value)
        return overflow.from_unsigned(frame, value)
    return _to_integer(frame, value, INT, must_fit=value.type.is_float)


def _to_integer(frame: Frame, value: ir.Value, type: ir.Type, *, must_fit: bool) -> ir.Value:
    builder = frame.builder
    if not value.type.is_float:
        if must_fit and overflow.keeps_ints_exact(frame):
            require_fit(frame, value, type)
        return cast(frame, value, type)
    # NumPy casts a float of its own to a short type through 32 bits, and warns beyond those.
    limits = type if must_fit or type.bits >= 32 else I32
    value = builder.cast(value, working_type(value.type))
    failed = builder.op(
        "lies_outside", value, type=WEAK_BOOL, info=ir.Bounds(limits.min, limits.max)
    )
    name = "a 64-bit integer" if type is INT else str(type)
    cure = "test it first, or bring it within range with min() and max()"
    parts = ("cannot convert ", value, f" to {name}; {cure}")
    if frame.unit.watched:
        _fail_by_class(frame, value, failed, parts, is_unbounded=type is INT)
    else:
        frame.fail_if(failed, "conversion", *parts)
    if type is I32 or type.bits < 32:
        how = "cast" if isinstance(value, ir.Const) else "truncate"
        value = builder.op(how, value, type=I32)
    return builder.cast(value, type)


def _fail_by_class(
    frame: Frame, value: ir.Value, failed: ir.Value, parts: tuple[Any, ...], *, is_unbounded: bool
) -> None:
    """For a handler, which must know the class that one check would leave to the host to tell."""
    op = frame.builder.op
    frame.fail_if(op("ne", value, value), "ValueError", *parts)
    is_infinite = op("eq", op("abs", value), ir.Const(value.type, math.inf))
    frame.fail_if(is_infinite if is_unbounded else failed, "OverflowError", *parts)
    if is_unbounded:
        frame.builder.check(failed, *frame.register_limit("conversion", *parts))
