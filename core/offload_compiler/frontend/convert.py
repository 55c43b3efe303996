"""Conversions of scalars: the casts that a user writes, and those that weak numbers undergo."""

import math
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import overflow
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import AnyValue, Complex, boolean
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


def truth(frame: Frame, value: AnyValue) -> ir.Value:
    return kind_of(value).truth(frame, value)


def typed(frame: Frame, values: Sequence[AnyValue], what: str) -> list[ir.Value]:
    """The arguments of a NumPy function, which never returns a weak number."""
    scalars = [scalar(value, f"an argument of {what}") for value in values]
    if all(value.type.weak for value in scalars):
        return [cast(frame, value, ir.types.plain(value.type)) for value in scalars]
    return scalars
