"""NumPy's operations on whole arrays, as functions of their elements for kernels to apply.

They differ from the same operations on a kernel's scalars in what they raise: an integer that is
divided by zero gives 0, and every conversion wraps or saturates.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

Element = Callable[..., Any]
DType = np.dtype[Any]
Kind = Any
"""A dtype, or the class of a Python int, float or complex."""

WEAK = (int, float, complex)
"""Numbers of exactly these classes take the type of the array beside them."""
POWERS: dict[Any, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


def _ufuncs(names: str) -> frozenset[np.ufunc]:
    return frozenset(getattr(np, name) for name in names.split())


_OF_COMPLEX_TOO = _ufuncs("""
    absolute add arccos arccosh arcsin arcsinh arctan arctanh conjugate cos cosh divide equal exp
    exp2 expm1 float_power isfinite isinf isnan log log10 log1p log2 logical_and logical_not
    logical_or logical_xor multiply negative not_equal positive power reciprocal rint sign sin sinh
    sqrt square subtract tan tanh
""")
_OF_REALS = _OF_COMPLEX_TOO | _ufuncs("""
    arctan2 bitwise_and bitwise_count bitwise_or bitwise_xor cbrt ceil copysign deg2rad degrees fabs
    floor floor_divide fmax fmin fmod gcd greater greater_equal hypot invert lcm ldexp left_shift
    less less_equal logaddexp maximum minimum nextafter rad2deg radians remainder right_shift
    signbit trunc
""")


def _same(x: Any) -> Any:
    return x


def _is_nonzero(x: Any) -> Any:
    return x != 0


@functools.lru_cache(None, typed=True)
def converter(given: Kind, target: DType) -> Element:
    """What `astype` does to one element."""
    kind, source = target.type, np.dtype(given)
    if source is given and source == target:  # a Python number must not stay weak
        return _same
    if target.kind == "b":
        return _is_nonzero
    if source.kind == "c" and target.kind != "c":
        of_real = converter(np.finfo(source).dtype, target)

        def astype(x: Any) -> Any:
            return of_real(x.real)

    elif source.kind == "f" and target.kind in "iu" and target.char not in "ilLqQ":
        wider = np.int64 if target.itemsize == 4 else np.int32

        def astype(x: Any) -> Any:
            return kind(wider(x))  # so that -1.0 wraps, as it does for NumPy on common machines

    else:

        def astype(x: Any) -> Any:
            return kind(x)

    return astype


def _by_nonzero(ufunc: np.ufunc) -> Element:
    def divide(x: Any, y: Any) -> Any:
        zero = type(x)(0)
        return ufunc(x, y) if y != zero else zero

    return divide


def _integer_power(x: Any, y: Any) -> Any:
    if y < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    return np.power(x, y)


def _integer_reciprocal(x: Any) -> Any:
    return np.reciprocal(x) if x != 0 else x


def _choose(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


_OF_INTEGERS: dict[Any, Element] = {
    **{ufunc: _by_nonzero(ufunc) for ufunc in (np.floor_divide, np.remainder, np.fmod)},
    np.power: _integer_power,
    np.reciprocal: _integer_reciprocal,
}
_NO_UFUNCS: dict[Any, Element] = {np.where: _choose, np.clip: _clip}


def has_element_function(ufunc: np.ufunc, loop: tuple[DType, ...]) -> bool:
    return ufunc in (_OF_COMPLEX_TOO if loop[0].kind == "c" else _OF_REALS)


@functools.lru_cache(4096)
def element_function(
    operation: Any, given: tuple[Kind, ...], loop: tuple[DType, ...], stored: DType
) -> Element:
    """`loop` has the types that the operation takes, and last the one that it gives."""
    compute = _NO_UFUNCS.get(operation, operation)
    if loop[0].kind in "iu":
        compute = _OF_INTEGERS.get(operation, compute)
    first, second, third, *_ = *map(converter, given, loop), _same, _same
    finish = converter(loop[-1], stored)

    def of_one(x: Any) -> Any:
        return finish(compute(first(x)))

    def of_two(x: Any, y: Any) -> Any:
        return finish(compute(first(x), second(y)))

    def of_three(x: Any, y: Any, z: Any) -> Any:
        return finish(compute(first(x), second(y), third(z)))

    function: Element = (of_one, of_two, of_three)[len(given) - 1]
    function.__name__ = operation.__name__
    return function


def loop_of(operation: Any, kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    """NumPy's types for the operands and the result. It raises NumPy's error if there are none."""
    if isinstance(operation, np.ufunc):
        return operation.resolve_dtypes((*kinds, None))
    joined = kinds[1:] if operation is np.where else kinds
    common = np.result_type(*(kind if isinstance(kind, np.dtype) else kind() for kind in joined))
    return (np.dtype(bool) if operation is np.where else common, common, common, common)
