"""Operations whose result is known while compiling."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload_compiler.ir.nodes import Bounds, Const, Info, Value
from offload_compiler.ir.ops import COMPARISONS, OVERFLOW_TESTS
from offload_compiler.ir.types import Type

_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
}
_ON_FLOATS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "copysign": np.copysign,
}
_RIGHT_IDENTITY = {
    "add": 0,
    "sub": 0,
    "or": 0,
    "xor": 0,
    "shl": 0,
    "shr": 0,
    "mul": 1,
    "floordiv": 1,
}


def constant(type: Type, value: Any) -> Const:
    """`value` cast to `type`."""
    if type.is_bool:
        return Const(type, bool(value))
    if type.is_float:
        with np.errstate(all="ignore"):
            return Const(type, float(type.dtype.type(value)))
    if isinstance(value, float):
        value = 0 if math.isnan(value) else int(min(max(value, type.min), type.max))
    return Const(type, (int(value) - type.min) % (1 << type.bits) + type.min)


def fold(name: str, args: Sequence[Value], type: Type, info: Info = None) -> Value | None:
    """The result, if it is a constant or one of the arguments."""
    known = [arg.value for arg in args if isinstance(arg, Const)]
    if name in OVERFLOW_TESTS:
        outcome = _overflows(name, args, info)
        return None if outcome is None else Const(type, outcome)
    if name == "select":
        condition, first, second = args
        if isinstance(condition, Const):
            return first if condition.value else second
        return first if first is second else None
    if name == "cast" and args[0].type is type and type.is_pointer:
        return args[0]  # a constant one stands for its table, and is no address
    if args and len(known) == len(args):
        return _evaluate(name, known, args[0].type, type)
    if name == "not" and (source := args[0].source) is not None and source.name == "not":
        return source.args[0] if source.args[0].type is type else None
    if name == "cast":
        return _undo_widening(args[0], type)
    if name in ("and", "or") and args[0] is args[1] and args[0].type is type:
        return args[0]  # left as it is, it crashes Intel's GPU compiler
    if len(args) != 2 or not known or type.is_float or name in COMPARISONS:
        return None
    left, right = args
    other = left if isinstance(right, Const) else right
    if other.type is not type:
        return None
    if type.is_bool and name in ("and", "or"):
        return other if known[0] == (name == "and") else Const(type, known[0])
    commutes = name in ("add", "mul", "or", "xor")
    if _RIGHT_IDENTITY.get(name) == known[0] and (commutes or other is left):
        return other
    return Const(type, 0) if name in ("mul", "and") and known[0] == 0 else None


def _overflows(name: str, args: Sequence[Value], info: Info) -> bool | None:
    first, second, type = args[0], args[-1], args[0].type
    if isinstance(info, Bounds):
        if isinstance(first, Const):
            return not info.low - 1 < first.value < info.high + 1
        fits = not type.is_float and info.low <= type.min and type.max <= info.high
        return False if fits else None
    name = name.removesuffix("_overflows")
    if isinstance(first, Const) and isinstance(second, Const):
        if name == "shl":
            return not type.min <= first.value << min(max(second.value, 0), 64) <= type.max
        return not type.min <= _ON_INTEGERS[name](first.value, second.value) <= type.max
    either = args if name in ("add", "mul") else args[1:]
    is_idle = any(isinstance(v, Const) and v.value in (0, _RIGHT_IDENTITY[name]) for v in either)
    return False if is_idle else None


def _undo_widening(value: Value, type: Type) -> Value | None:
    if value.type is type:
        return value
    source = value.source
    if source is None or source.name != "cast" or source.args[0].type is not type:
        return None
    same_family = value.type.is_float == type.is_float and not value.type.is_bool
    return source.args[0] if same_family and value.type.bits >= type.bits else None


def _evaluate(name: str, known: list[Any], source: Type, type: Type) -> Const | None:
    if name in COMPARISONS:
        return Const(type, getattr(operator, name)(*known))
    if name in ("cast", "bitcast") and not type.is_pointer:
        value = source.dtype.type(known[0])
        with np.errstate(all="ignore"):
            if name == "cast":
                return constant(type, value.astype(type.dtype) if type.is_float else known[0])
            result = value.view(type.dtype).item()
        return Const(type, result) if result == result else None  # a nan's payload would be lost
    if source.is_float:
        if name not in _ON_FLOATS:
            return None
        with np.errstate(all="ignore"):
            return Const(type, float(_ON_FLOATS[name](*map(source.dtype.type, known))))
    if name == "not":
        return constant(type, not known[0] if type.is_bool else ~known[0])
    if name in ("shl", "shr"):
        shift = operator.lshift if name == "shl" else operator.rshift
        return constant(type, shift(known[0], known[1] % type.bits))
    return constant(type, _ON_INTEGERS[name](*known)) if name in _ON_INTEGERS else None
