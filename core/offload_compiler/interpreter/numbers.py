"""Arithmetic and conversions. Wherever a kernel means what NumPy means, NumPy does the work."""

import builtins
import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from offload.launch.signature import contents, field_names
from offload_compiler import ir
from offload_compiler.api.classes import is_mutable_class
from offload_compiler.frontend.convert import working_type
from offload_compiler.frontend.float_range import MAY_STRAY
from offload_compiler.frontend.frame import Note, Translation, is_ours
from offload_compiler.frontend.list_types import Listed
from offload_compiler.frontend.mixed import PYTHONS
from offload_compiler.frontend.operators import LibraryCall
from offload_compiler.frontend.values import (
    AnyValue,
    Axisless,
    Complex,
    Maybe,
    Mixed,
    Struct,
    complex_class,
)
from offload_compiler.interpreter.float_range import Shadowed, bare, settled, shadowed
from offload_compiler.interpreter.limits import NotAnInteger, TooLarge
from offload_compiler.ir import types
from offload_compiler.stdlib.math import find

_WEAK = (bool, int, float)
_REAL: tuple[Any, ...] = (*_WEAK, np.integer, np.floating, np.bool_)
_MAY_OVERFLOW = ("add", "sub", "mul", "floordiv", "pow", "neg", "abs")
_MOST_BITS = 1 << 20


class Checks(NamedTuple):
    """What an expression of the kernel refuses."""

    overflow: str = "wrap"
    """As the kernel's option. By default Python ints keep all their bits."""
    is_waived: bool = True
    """Whether the compiler finds that the bits which its result loses do not matter."""
    conversions: bool = False
    float_range: bool = False


checks = ContextVar("checks", default=Checks())  # noqa: B039


class Rules(NamedTuple):
    """A kernel's options, and the sites at which it does not report an overflow."""

    overflow: str
    checked: bool
    math: str
    waived: frozenset[int]

    def applied(
        self, function: Callable[..., Any], within: Translation, note: Note
    ) -> Callable[..., Any]:
        """`function`, as one expression calls it."""
        is_users = self.checked and not (within.is_numbas or is_ours(within.python_function))
        mode = self.overflow if is_users or self.overflow == "raise" else "wrap"
        is_waived = note.overflow_sites <= self.waived
        own = Checks(mode, is_waived, is_users, is_users and self.math != "fast")

        def call(*args: Any, **kwargs: Any) -> Any:
            token = checks.set(own)
            try:
                return function(*args, **kwargs)
            finally:
                checks.reset(token)

        return call


def wrap(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def cast(value: Any, type: ir.Type) -> Any:
    if isinstance(value, str):
        value = float(value)
    if type.is_integer:
        if isinstance(value, float | np.floating):
            number = float(value)
            value = 0 if math.isnan(number) else int(min(max(number, type.min), type.max))
        value = (int(value) - type.min) % (1 << type.bits) + type.min
    elif type.is_float and isinstance(value, int):
        value = np.int64(value) if value == wrap(value) else float(value)
    result = type.dtype.type(value)
    return result.item() if type.weak else result


def convert(value: Any, type: ir.Type, *, is_stored: bool = False) -> Any:
    """The user's conversion or store, which fails where Python or NumPy refuses the number."""
    overflow, is_waived, is_checked, _ = checks.get()
    if isinstance(value, Shadowed) and type.is_float and not is_stored:
        if type.weak:
            own = settled(value, bare(value).dtype)
            return float(own if math.isfinite(own) else value.python)
        return shadowed(cast(value, type), type.dtype.type, value)
    value = settled(value, type.dtype)
    if not (is_checked and type.is_integer and isinstance(value, _REAL)):
        return cast(value, type)
    must_fit = builtins.type(value) in _WEAK or (is_stored and type.is_signed)
    if isinstance(value, float | np.floating):
        limits = type if must_fit or type.bits >= 32 else types.I32
        if not limits.min - 1 < float(value) < limits.max + 1:
            error = ValueError if math.isnan(value) else OverflowError
            error = TooLarge if type.weak and math.isfinite(value) else error
            raise error(f"cannot convert {value} to {'a 64-bit integer' if type.weak else type}")
    elif overflow != "wrap" and not type.min <= int(value) <= type.max:
        if type.weak and is_waived:
            return int(value)
        if type.weak:
            raise TooLarge(f"{value} overflows int64")
        if must_fit:
            raise OverflowError(f"the integer {value} does not fit {type}")
    return cast(int(value), type)


def adopt(value: Any, type: ir.Type) -> Any:
    """Like a cast, but a Python int must fit."""
    if isinstance(value, int) and type.is_integer and not type.weak:
        return type.dtype.type(value)
    return cast(value, type)


def conform(value: Any, like: AnyValue | None) -> Any:
    """Give numbers the types that they took where paths met."""
    if isinstance(like, Maybe):
        return None if value is None else conform(value, like.items[1])
    if isinstance(like, Mixed):
        return _conform_mixed(value[()] if isinstance(value, np.ndarray) else value, like)
    if isinstance(like, Axisless):
        return conform(value[()], like.items[0])
    if isinstance(like, Struct) and like.kind is list:  # which others may hold
        return value
    if isinstance(like, Struct) and not is_mutable_class(like.kind):
        items = map(conform, contents(value), like.items)
        return assemble(like.kind, list(items))
    if isinstance(like, ir.Value | Complex) and isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]  # as np.cov gives
    if isinstance(like, Complex):
        with np.errstate(all="ignore"):
            return complex_class(like)(value)
    if isinstance(like, ir.Value) and isinstance(value, Shadowed):
        if like.type.weak:  # a constant that has left its type's range
            return cast(value.python, like.type)
        return shadowed(cast(value, like.type), operator.pos, value)
    if isinstance(like, ir.Value) and isinstance(value, _REAL):
        is_weak = type(value) in _WEAK
        if is_weak and like.type.weak and type(value) is _WEAK["bif".index(like.type.kind)]:
            return value  # an int as it was written, perhaps past 64 bits
        return adopt(value, like.type) if is_weak or not like.type.weak else value
    return value


def conform_items(value: Any, like: AnyValue | None) -> Any:
    """A copy of its lists, for a function that reads their items and keeps none."""
    if isinstance(like, Maybe) and value is not None:
        return conform_items(value, like.items[1])
    if isinstance(like, Listed) and like.items:
        return [conform_items(item, like.items[0]) for item in value]
    if isinstance(like, Struct) and like.kind in (list, tuple):
        return like.kind(map(conform_items, value, like.items))
    return conform(value, like)


def _conform_mixed(value: Any, like: Mixed) -> Any:
    """A Python int may have met a Python float on its way."""
    kinds = [case.kind for case in like.kind]
    if type(value) in kinds:
        return value
    later = PYTHONS[PYTHONS.index(type(value)) :] if type(value) in PYTHONS else ()
    kind = next((kind for kind in later if kind in kinds), None)
    return conform(value, like.narrow) if kind is None else kind(value)


def assemble(kind: Any, items: list[Any]) -> Any:
    """A tuple or a dataclass, without running any of its own code."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    value = object.__new__(kind)
    for field, item in zip(field_names(kind) or (), items, strict=True):
        object.__setattr__(value, field, item)
    return value


def check_overflow(name: str, result: Any, *operands: Any) -> Any:
    """`result`, if it is the true one or may wrap."""
    overflow, is_waived, *_ = checks.get()
    is_strict = overflow == "raise" and name in (*_MAY_OVERFLOW, "lshift")
    if type(result) is int and overflow == "wrap":
        return wrap(result)
    if is_waived and not is_strict:
        return result
    if type(result) is int:
        fits = result == wrap(result)
    elif name in _MAY_OVERFLOW and isinstance(result, np.integer) and result.dtype.kind != "m":
        fits = int(result) == _on_python_ints(name, *map(int, operands))
    else:
        fits = True
    if fits:
        return result
    shown, dtype = ", ".join(map(str, operands)), getattr(result, "dtype", "int64")
    error = TooLarge if type(result) is int and not is_strict else OverflowError
    raise error(f"{name}({shown}) overflows {dtype}")


def _on_python_ints(name: str, *operands: int) -> Any:
    """A result too great to compute has the right low bits, and still does not fit."""
    first, second = operands[0], operands[-1]
    if name == "pow" and abs(first) > 1 and second * first.bit_length() > _MOST_BITS:
        return pow(first, second, 1 << 64) + (1 << 64)
    if name == "lshift":
        return first << min(second, _MOST_BITS)
    return getattr(operator, f"__{name}__")(*operands)


def unary(name: str, value: Any) -> Any:
    result = getattr(operator, name)(int(value) if isinstance(value, bool) else value)
    return shadowed(check_overflow(name, result, value), getattr(operator, name), value)


def binary(name: str, left: Any, right: Any) -> Any:
    result = check_overflow(name, _unchecked(name, bare(left), bare(right)), left, right)
    return shadowed(result, getattr(operator, f"__{name}__"), left, right)


def in_place(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, np.ndarray | list | set):
        return getattr(operator, f"__i{name}__")(left, right)
    return binary(name, left, right)


def wrapping(name: str, left: Any, right: Any) -> Any:
    result = _unchecked(name, left, right)
    return wrap(result) if type(result) is int else result


def _unchecked(name: str, left: Any, right: Any) -> Any:
    apply = getattr(operator, f"__{name}__")
    is_time = np.timedelta64 in (type(left), type(right))  # which NumPy counts among its integers
    if is_time or not (isinstance(left, _REAL) and isinstance(right, _REAL)):
        return apply(left, right)
    are_integers = not any(isinstance(value, float | np.floating) for value in (left, right))
    if type(left) not in _WEAK or type(right) not in _WEAK:
        result = apply(left, right)
        if name in ("floordiv", "mod") and isinstance(result, np.integer) and right == 0:
            raise ZeroDivisionError("integer division by zero")
        return result
    if name == "truediv" and are_integers and right != 0:
        return left / right
    if name == "truediv" or not are_integers:
        return float(apply(np.float64(left), np.float64(right)))
    if name == "pow" and right < 0:
        raise NotAnInteger(f"an integer cannot be raised to the negative power {right}")
    return _on_python_ints(name, left, right)


def call_library(call: LibraryCall, *args: Any) -> Any:
    working = working_type(types.plain(call.type))
    result = find(call.name)(*(cast(adopt(arg, call.type), working) for arg in args))
    if not call.type.is_float:
        return cast(result, call.result)
    if call.result.is_integer:
        args = tuple(map(settled, args))

    def in_python(*wide: Any) -> float:
        return float(find(call.name)(*map(np.float64, wide)))

    may_stray = call.is_pythons and call.name in MAY_STRAY and call.type.bits < 64
    origin = (call.name, call.type.name) if may_stray and checks.get().float_range else None
    return shadowed(convert(result, call.result), in_python, *args, origin=origin)
