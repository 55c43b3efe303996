"""Where Python raises for floats, a kernel gives inf or nan, unless a handler is waiting."""

from collections.abc import Sequence
from typing import Any

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, Complex, Static, boolean, leaves
from offload_compiler.stdlib import python_errors

_CLASSES = {"zero": ZeroDivisionError, "domain": ValueError, "overflow": OverflowError}
_MAY_RAISE = [
    "acos",
    "acosh",
    "asin",
    "atanh",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "fma",
    "fmod",
    "gamma",
    "ldexp",
    "lgamma",
    "log",
    "log10",
    "log1p",
    "log2",
    "pow",
    "sin",
    "sinh",
    "sqrt",
    "tan",
]
_NEVER_RAISE = ("cmath.isfinite", "cmath.isinf", "cmath.isnan", "cmath.phase", "cmath.sqrt")


def among(caught: tuple[type, ...]) -> frozenset[type]:
    """Those of Python's errors for floats that these classes take in."""
    return frozenset(kind for kind in _CLASSES.values() if issubclass(kind, caught))


def _is_watched(frame: Frame) -> bool:
    return bool(frame.unit.watched) and frame.checks_numbers


def _check(frame: Frame, function: Any, *args: AnyValue, waiting: Sequence[str] = ()) -> None:
    watched = frame.unit.watched
    frame.note(raises=watched)
    frame.call_unnoted(function, *args, **{n: boolean(_CLASSES[n] in watched) for n in waiting})


def before_operator(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> None:
    """Of real or complex numbers."""
    parts = [*leaves(left), *leaves(right)]
    if not (_is_watched(frame) and all(part.type.weak for part in parts)):
        return
    has_floats = any(part.type.is_float for part in parts)
    divides = name == "truediv" or (name in ("floordiv", "mod") and has_floats)
    if divides and ZeroDivisionError in frame.unit.watched:
        _check(frame, python_errors.of_division, right)
    elif name == "pow" and (isinstance(left, Complex) or isinstance(right, Complex)):
        if not (isinstance(right, ir.Const) and right.exact >= 0):
            raise _unmodelled("a complex power")
    elif name == "pow" and (has_floats or (isinstance(right, ir.Const) and right.exact < 0)):
        floats = [frame.call_unnoted(float, side) for side in (left, right)]
        _check(frame, python_errors.of_power, *floats, waiting=("zero", "overflow"))


def after_call(frame: Frame, name: str, function: Any, args: Sequence[AnyValue]) -> None:
    """Of a built-in, which has accepted its arguments."""
    module, _, short = name.partition(".")
    if not _is_watched(frame):
        return
    if module == "cmath" and name not in _NEVER_RAISE and frame.unit.watched != {ZeroDivisionError}:
        raise _unmodelled(f"{name}()")
    if module == "math" and short in _MAY_RAISE and args:
        count = 1 if short == "ldexp" else len(args)
        given = [*(frame.call_unnoted(float, arg) for arg in args[:count]), *args[count:]]
        _check(
            frame,
            python_errors.of_math,
            Static(short),
            Static(function),
            *given,
            waiting=[*_CLASSES],
        )


def _unmodelled(what: str) -> Refusal:
    return Refusal(
        f"a try cannot catch what Python raises for {what}, where a kernel gives inf or nan",
        "move it out of the try, and test its result",
    )
