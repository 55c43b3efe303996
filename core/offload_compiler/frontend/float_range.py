"""Marks the `math` functions that may leave a narrow type's range, for the pass `float-range`."""

import contextlib
import functools
import math
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import boolean

_LIMITS = {"exp": 709.78, "expm1": 709.78, "exp2": 1024.0, "sinh": 710.47, "cosh": 710.47}
"""The arguments at which Python's own floats overflow."""
_SPELLINGS = {"power": "pow", "hypot_of_3": "hypot"}
_MOST_FACTORS = 32
_MAY_VANISH = ("exp", "exp2", "erfc")
MAY_STRAY = (*_LIMITS, "erfc", "power", "gamma", "lgamma", "hypot", "hypot_of_3", "ldexp")


def problem(name: str, type: str) -> str:
    name = _SPELLINGS.get(name, name)
    return (
        f"math.{name}() leaves the range of {type}, which makes a result inf or nan; "
        "convert its argument with float()"
    )


def marked(frame: Frame, name: str, result: ir.Value, args: Sequence[ir.Value]) -> ir.Value:
    is_guarded = frame.checks_numbers and frame.unit.math != "fast"
    if not (is_guarded and name in MAY_STRAY and result.type.bits < 64):
        return result
    if not isinstance(result, ir.Const):
        _mark(frame, name, result, [arg for arg in args if name != "ldexp" or arg.type.is_float])
    elif result.value == 0 or math.isinf(result.value):
        known = [arg.exact for arg in args if isinstance(arg, ir.Const)]
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            if (pythons := getattr(math, _SPELLINGS.get(name, name))(*known)) != result.value:
                return ir.Const(ir.types.FLOAT, pythons)
    return result


def _mark(frame: Frame, name: str, result: ir.Value, args: Sequence[ir.Value]) -> None:
    op, type = frame.builder.op, result.type
    if result.source and result.source.name == "cast":  # float16 is computed in float32
        result = result.source.args[0]
    args = [cast(frame, arg, result.type) for arg in args]
    if name in _LIMITS:
        size = op("abs", args[0]) if name in ("sinh", "cosh") else args[0]
        reasons = [op("not", op("lt", size, frame.builder.const(size.type, _LIMITS[name])))]
    else:
        zero, infinity = ir.Const(result.type, 0.0), ir.Const(result.type, math.inf)
        reasons = [op("ne", result, result), op("eq", args[0], zero)]
        reasons += [op("not", op("lt", op("abs", arg), infinity)) for arg in args]
    excuse = frame.builder.cast(
        functools.reduce(functools.partial(op, "or"), reasons), ir.types.BOOL
    )
    site, _ = frame.register_limit("OverflowError", problem(name, type.name))
    is_decay = name in ("exp", "exp2") and _sign(args[0]) == -1
    ways = boolean(not is_decay), boolean(name in _MAY_VANISH)
    frame.builder.emit("narrow_math", [result, excuse, *ways], info=site)


def _sign(value: ir.Value) -> int:
    """1 if it is never negative, -1 if it is never positive, as `-0.5 * x * x` is; else 0."""
    sign, factors, unpaired = 1, [value], set[ir.Value]()
    for _ in range(_MOST_FACTORS):
        if not factors:
            return 0 if unpaired else sign
        op = (factor := factors.pop()).source
        if isinstance(factor, ir.Const):
            sign *= -1 if factor.value < 0 else 1
        elif op is not None and op.name in ("mul", "div", "neg") and factor.type.is_float:
            sign *= -1 if op.name == "neg" else 1
            factors += op.args
        elif op is None or op.name not in ("abs", "sqrt") or not factor.type.is_float:
            unpaired ^= {factor}
    return 0
