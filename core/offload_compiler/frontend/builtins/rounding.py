"""Rounding to a number of digits: NumPy's by scaling, and Python's by the exact value."""

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import fitting, overflow
from offload_compiler.frontend.arrays import as_index
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.convert import cast, typed
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.operators import binary
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import AnyValue, integer
from offload_compiler.ir.types import F64, FLOAT, I64, INT, WEAK_BOOL

_MOST_DIGITS = 22
"""No greater power of ten is exact."""
_DIGITS_OF_INTS = 18
_ZERO = integer(0)


def round_to(frame: Frame, a: AnyValue, decimals: AnyValue = _ZERO) -> AnyValue:
    (value,), digits = typed(frame, [a], "round()"), as_index(frame, decimals, "the digits")
    if isinstance(digits, ir.Const) and not digits.value and value.type.is_float:
        return frame.call(np.rint, value)

    def scaled(forth: str, back: str) -> ir.Value:
        scale = _scale_for(frame, digits)
        with frame.unnoted():
            whole = scalar(frame.call(np.rint, binary(frame, forth, value, scale)), "")
        return cast(frame, binary(frame, back, whole, scale), value.type)

    return choose(
        frame,
        frame.builder.op("ge", digits, _ZERO),
        lambda: scaled("mul", "truediv") if value.type.is_float else value,
        lambda: scaled("truediv", "mul"),
    )


def round_exactly(frame: Frame, number: ir.Value, ndigits: AnyValue) -> AnyValue:
    """For Python's own numbers."""
    digits = as_index(frame, ndigits, "the digits")
    is_fraction = frame.builder.op("ge", digits, _ZERO)
    if not number.type.is_float:
        whole = fitting.converted(frame, number, INT)
        return choose(frame, is_fraction, lambda: whole, lambda: _to_tens(frame, whole, digits))
    args = (cast(frame, each, F64) for each in (number, _scale_for(frame, digits)))
    rounded = frame.call_library("round_to_decimals", *args, is_fraction)
    return cast(frame, scalar(rounded, ""), FLOAT)


def _to_tens(frame: Frame, number: ir.Value, digits: ir.Value) -> ir.Value:
    _require_within(frame, digits, _DIGITS_OF_INTS)
    scale = cast(frame, _scale_for(frame, digits), I64)
    number = overflow.at_run_time(frame, number)
    count = frame.call_library("round_quotient", cast(frame, number, I64), scale)
    with overflow.as_python_does(frame):
        return binary(frame, "mul", cast(frame, scalar(count, ""), INT), cast(frame, scale, INT))


def _scale_for(frame: Frame, digits: ir.Value) -> ir.Value:
    _require_within(frame, digits, _MOST_DIGITS)
    if isinstance(digits, ir.Const):
        return ir.Const(FLOAT, 10.0 ** abs(digits.value))
    count = cast(frame, frame.builder.op("abs", digits), I64)
    return cast(frame, scalar(frame.call_library("power_of_ten", count), ""), FLOAT)


def _require_within(frame: Frame, digits: ir.Value, most: int) -> None:
    problem = f"round() takes up to {most} digits in a kernel, not "
    failed = frame.builder.op("lies_outside", digits, type=WEAK_BOOL, info=ir.Bounds(-most, most))
    if isinstance(digits, ir.Const) and abs(digits.value) > most:
        raise Refusal(f"{problem}{digits.value}", "scale it")
    frame.give_up_if(failed, "ValueError", problem, digits, "; scale it")


register({"numpy.round": round_to, "numpy.around": round_to})
