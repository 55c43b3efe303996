"""Conversions of scalars: the casts that a user writes, and those that weak numbers undergo."""

import math
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import classes, mixed, overflow
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import (
    AnyValue,
    Closure,
    Complex,
    Dict,
    GrowingList,
    Lookup,
    Maybe,
    Member,
    Mixed,
    MutableList,
    Refusal,
    Set,
    Static,
    Struct,
    Time,
    boolean,
    describe,
    is_sequence,
    scalar,
    unusable,
)
from offload_compiler.ir.types import F16, F32, INT, WEAK_BOOL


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
        if isinstance(value, ir.Const) and not type.min <= value.exact <= type.max:
            raise Refusal(
                f"the Python integer {value.exact} does not fit {type}",
                "convert the other operand to a wider type first, as in ol.i64(x)",
            )
        if frame.checked:
            require_fit(frame, value, type, when)
    return cast(frame, overflow.at_run_time(frame, value, when) if type is INT else value, type)


def require_fit(frame: Frame, value: ir.Value, type: ir.Type, when: ir.Value | None = None) -> None:
    """Of an integer."""
    shown: ir.Value | str = value
    if isinstance(value, ir.Const):
        failed: ir.Value = boolean(not type.min <= value.exact <= type.max)
        shown = str(value.exact)
    else:
        bounds = ir.Bounds(type.min, type.max)
        failed = frame.builder.op("lies_outside", value, type=WEAK_BOOL, info=bounds)
    failed = failed if when is None else frame.builder.op("and", when, failed)
    what = "Python integer" if value.type.weak else value.type.name
    cure = f"use a wider type, or wrap it on purpose, as with ol.{type.kind}{type.bits}(ol.i64(n))"
    frame.fail_if(failed, "OverflowError", f"the {what} ", shown, f" does not fit {type}; {cure}")


def to_complex(frame: Frame, value: AnyValue, part: ir.Type) -> Complex:
    real, imaginary = value.items if isinstance(value, Complex) else (value, ir.Const(INT, 0))
    return Complex(
        None, (cast(frame, scalar(real, "an operand"), part), cast(frame, imaginary, part))
    )


def working_type(type: ir.Type) -> ir.Type:
    """As NumPy does, float16 is computed in float32 and rounded after each operation."""
    return F32 if type is F16 else type


def own_length(frame: Frame, value: Struct) -> ir.Value | None:
    """What `len` makes of the class's own `__len__`, if it has one."""
    if (length := classes.call_special(frame, "__len__", value)) is None:
        return None
    name = f"{value.kind.__name__}.__len__"
    if not (isinstance(length, ir.Value) and length.type.is_integer):
        raise Refusal(f"{name} returns {describe(length)}, not an integer")
    length = cast(frame, length, INT)
    is_negative = frame.builder.op("lt", length, ir.Const(INT, 0))
    frame.fail_if(is_negative, "ValueError", f"{name} returns ", length, ", which is negative")
    return length


def truth(frame: Frame, value: AnyValue) -> ir.Value:
    if isinstance(value, ir.Const):
        return boolean(value.exact)
    if isinstance(value, ir.Value):
        if value.type.is_bool:
            return value
        value = frame.builder.cast(value, working_type(value.type))
        return frame.builder.op("ne", value, frame.builder.const(value.type, 0))
    if isinstance(value, Mixed):
        return mixed.truth(frame, value, truth)
    if isinstance(value, Struct):
        if (own := classes.call_special(frame, "__bool__", value)) is not None:
            if not (isinstance(own, ir.Value) and own.type is WEAK_BOOL):
                problem = f"{value.kind.__name__}.__bool__ must return Python's own bool"
                raise Refusal(problem, "convert its result with bool()")
            return own
        length = own_length(frame, value)
        return truth(frame, length) if length else boolean(value.items or not is_sequence(value))
    if isinstance(value, GrowingList | Set | Dict):
        return truth(frame, frame.call_unnoted(len, value))
    if isinstance(value, MutableList | Lookup | Member | Closure):
        return boolean(value.items or isinstance(value, Closure))
    if isinstance(value, Time) and value.kind.kind == "m":
        return truth(frame, value.items[0])
    if isinstance(value, Maybe) and not isinstance(value.items[1], Struct):
        is_true = frame.builder.cast(truth(frame, value.items[1]), WEAK_BOOL)
        return frame.builder.op("and", value.items[0], is_true)
    if isinstance(value, Complex):
        return frame.builder.op("or", *(truth(frame, part) for part in value.items))
    if isinstance(value, Static) and (value.item is None or isinstance(value.item, str)):
        return boolean(value.item)
    raise unusable(value, f"{describe(value)} cannot be a condition")


def typed(frame: Frame, values: Sequence[AnyValue], what: str) -> list[ir.Value]:
    """The arguments of a NumPy function, which never returns a weak number."""
    scalars = [scalar(value, f"an argument of {what}") for value in values]
    if all(value.type.weak for value in scalars):
        return [cast(frame, value, ir.types.plain(value.type)) for value in scalars]
    return scalars
