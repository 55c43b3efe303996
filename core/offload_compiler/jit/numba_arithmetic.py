"""Numba's arithmetic, for the statements of its functions that Python runs.

The rules are those of `frontend/numba_rules.py`. Python's int, float, complex and bool stand for
int64, float64, complex128 and bool, and every other number is NumPy's.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_PYTHONS = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_AS_PYTHONS = frozenset(_PYTHONS.values())
_WIDE = frozenset(map(np.dtype, _PYTHONS))
_REALS: dict[type, type] = {int: int, float: float, np.int64: int, np.float64: float}
_DIVISIONS, _BITWISE = ("truediv", "floordiv", "mod"), ("and_", "or_", "xor")
_HALF = 1 << 63
_quietly = functools.partial(np.errstate, all="ignore")


def _typed(value: Any) -> Any:
    """None unless it is a number, or an array of numbers."""
    if (kind := type(value)) in _PYTHONS:
        return np.uint64(value) if kind is int and value >= _HALF else _PYTHONS[kind](value)
    is_numpys = isinstance(value, np.ndarray | np.generic)
    return value if is_numpys and value.dtype.kind in "biufc" else None


def plain(value: Any) -> Any:
    return value.item() if type(value) in _AS_PYTHONS else value


def converted(value: Any, kind: Any) -> Any:
    """As Numba casts a number. Anything else stays."""
    if type(value) is float and kind is np.float64:
        return value
    if (number := _typed(value)) is None or isinstance(number, np.ndarray):
        return value
    with _quietly():
        return plain(number.astype(kind))


def stored(value: Any, holder: Any) -> Any:
    """An integer wraps to fit."""
    is_integral = type(holder) is np.ndarray and holder.dtype.kind in "iu"
    return converted(value, holder.dtype) if is_integral else value


def for_python(value: Any) -> Any:
    """What a caller outside Numba's code gets."""
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        return value.item()
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(for_python, value))
    if type(value) is list:
        value[:] = map(for_python, value)
    return value


def _for_a_ufunc(values: Sequence[Any]) -> list[Any]:
    if not (floats := [each.dtype for each in values if each.dtype.kind in "fc"]):
        return list(values)
    met = np.result_type(*floats)
    is_kept = met in _WIDE  # NumPy widens them itself
    return [v.astype(met) if v.dtype.kind in "iu" and not is_kept else v for v in values]


@functools.cache
def binary(name: str, error_model: str, *, in_place: bool = False) -> Callable[[Any, Any], Any]:
    """`name` is one of the module `operator`."""
    pure = getattr(operator, name)
    apply = getattr(operator, f"i{name.rstrip('_')}") if in_place else pure
    is_simple, is_division = name in ("add", "sub", "mul"), name in _DIVISIONS

    def operate(left: Any, right: Any) -> Any:
        if type(left) in _REALS and type(right) in _REALS:  # noqa: SIM102
            if is_simple or (is_division and right):
                result = pure(_REALS[type(left)](left), _REALS[type(right)](right))
                return (result + _HALF) % (2 * _HALF) - _HALF if type(result) is int else result
        if (first := _typed(left)) is None or (second := _typed(right)) is None:
            return apply(left, right)
        with _quietly():
            if isinstance(first, np.ndarray) and in_place:
                return _updated(first, second, pure, apply)
            if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
                return pure(*_for_a_ufunc([first, second]))
            if is_division and error_model == "python" and not second:
                raise ZeroDivisionError("division by zero")
            return plain(_of_numbers(name, pure, first, second))

    return operate


def _updated(array: Any, value: Any, pure: Any, apply: Any) -> Any:
    if array.dtype.kind in "iu" and value.dtype.kind in "iu" and array.dtype != value.dtype:
        array[...] = pure(array.astype(np.int64), value.astype(np.int64))
        return array
    return apply(array, _for_a_ufunc([array, value])[1])


def _of_numbers(name: str, apply: Any, left: Any, right: Any) -> Any:
    kinds = left.dtype.kind + right.dtype.kind
    if name == "pow" and kinds[0] == "f" and kinds[1] in "iu":
        return apply(left, right.astype(left.dtype))
    if not set(kinds) <= set("biu") or (kinds == "bb" and name in _BITWISE):
        return apply(left, right)
    if name == "pow" and right < 0:
        return np.int64(int(left) ** int(right))
    is_unsigned = set(kinds[0] if name.endswith("shift") else kinds) == {"u"}
    wide = np.float64 if name == "truediv" else np.uint64 if is_unsigned else np.int64
    return apply(left.astype(wide), right.astype(wide))


@functools.cache
def unary(name: str) -> Callable[[Any], Any]:
    apply = getattr(operator, name)

    def operate(value: Any) -> Any:
        if type(value) is float or (number := _typed(value)) is None or number.ndim:
            return apply(value)
        with _quietly():
            result = apply(
                np.int64(number) if number.dtype == bool and name != "invert" else number
            )
        kind = result.dtype.kind
        return plain(result.astype(f"{kind}8") if kind in "iu" else result)

    return operate


def version_of(function: Any, name: str) -> Callable[..., Any] | None:
    """Of a builtin with such a name as "math.sqrt", if Numba's differs from it."""
    if isinstance(function, np.ufunc) and not function.signature:
        return functools.partial(_call_ufunc, function)
    if name.startswith("math."):
        return functools.partial(_call_math, function)
    if name in ("builtins.min", "builtins.max", "numpy.where"):
        return functools.partial(_call_unified, function)
    return None


def _call_ufunc(ufunc: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [_typed(each) for each in args[: ufunc.nin]]
    with _quietly():
        if any(each is None for each in operands) or ufunc is np.ldexp:
            return ufunc(*args, **kwargs)
        if ufunc.nin == 1 and operands[0].itemsize == 1 and ufunc.types[0] == "e->e":
            operands = [operands[0].astype(np.float32)]
        return ufunc(*_for_a_ufunc(operands), *args[ufunc.nin :], **kwargs)


def _call_math(function: Any, *args: Any) -> Any:
    """It gives nan or inf where Python raises, and keeps to float32."""
    try:
        result = function(*args)
    except (ValueError, OverflowError):
        name = function.__name__
        if name in ("gamma", "lgamma"):
            return math.inf if name == "lgamma" or args[0] >= 0 else math.nan
        if name in ("floor", "ceil", "trunc") or not hasattr(np, name):
            raise
        with _quietly():
            result = float(getattr(np, name)(*map(float, args)))
    if type(result) is float and args and all(type(each) is np.float32 for each in args):
        return converted(result, np.float32)
    return result


def _call_unified(function: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [_typed(each) for each in args]
    if kwargs or len(args) < 2 or any(each is None for each in operands):
        return function(*args, **kwargs)
    if function is np.where:
        return function(*operands)
    return converted(function(*args), np.result_type(*operands))


def agrees_with_numpy(kinds: Sequence[Any]) -> bool:
    """For an expression on arrays and numbers of these dtypes or classes."""
    dtypes = {np.dtype(kind) for kind in kinds if kind not in (int, bool)}
    return dtypes <= _WIDE or dtypes == {np.dtype(np.float32)}
