"""Conversions of scalars: the casts that a user writes, and those that weak numbers undergo."""

import math

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
    Static,
    Struct,
    boolean,
    describe,
    unusable,
)
from offload_compiler.ir.types import F16, F32, INT


def cast(frame: Frame, value: ir.Value, type: ir.Type) -> ir.Value:
    """Integers wrap; a float truncates and saturates."""
    if isinstance(value, ir.Const) and value.type is INT and not type.is_integer:
        if type.is_bool:
            return ir.Const(type, value.exact != 0)
        is_finite = value.exact.bit_length() < 1024
        return frame.builder.const(
            type, float(value.exact) if is_finite else _infinity(value.exact)
        )
    return frame.builder.cast(value, type)


def _infinity(sign: int) -> float:
    return math.inf if sign > 0 else -math.inf


def adopt(frame: Frame, value: ir.Value, type: ir.Type, when: ir.Value | None = None) -> ir.Value:
    """Convert to the type met in arithmetic or in a merge, which a Python int must fit."""
    if value.type is INT and type.is_integer and not type.weak:
        builder = frame.builder
        if isinstance(value, ir.Const):
            if not type.min <= value.exact <= type.max:
                raise Refusal(
                    f"the Python integer {value.exact} does not fit {type}",
                    "convert the other operand to a wider type first, as in ol.i64(x)",
                )
        elif frame.checked and (type.min, type.max) != (INT.min, INT.max):
            too_low = builder.op("lt", value, ir.Const(INT, type.min))
            too_high = builder.op("gt", value, ir.Const(INT, min(type.max, INT.max)))
            failed = builder.op("or", too_low, too_high)
            failed = failed if when is None else builder.op("and", when, failed)
            frame.fail_if(
                failed, "OverflowError", "the Python integer ", value, f" does not fit {type}"
            )
    return cast(frame, value, type)


def working_type(type: ir.Type) -> ir.Type:
    """As NumPy does, float16 is computed in float32 and rounded after each operation."""
    return F32 if type is F16 else type


def truth(frame: Frame, value: AnyValue) -> ir.Value:
    if isinstance(value, ir.Const):
        return boolean(value.exact)
    if isinstance(value, ir.Value):
        if value.type.is_bool:
            return value
        value = frame.builder.cast(value, working_type(value.type))
        return frame.builder.op("ne", value, frame.builder.const(value.type, 0))
    if isinstance(value, Struct) and value.kind is tuple:
        return boolean(value.items)
    if isinstance(value, Static) and (value.item is None or isinstance(value.item, str)):
        return boolean(value.item)
    raise unusable(value, f"{describe(value)} cannot be a condition")
