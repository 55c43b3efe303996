"""What rules are written with. All of it works on numbers, NumPy's arrays and `Array`s."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from offload.runtime.array import Array
from offload_compiler.gradients.primitives import NoRule
from offload_compiler.gradients.rules.declaring import plain
from offload_compiler.gradients.rules.operands import holds_active
from offload_compiler.gradients.rules.registry import register

Axes = tuple[int, ...]


@plain
def is_complex(value: Any) -> bool:
    kind = type(value)
    return kind is complex or (hasattr(kind, "dtype") and value.dtype.kind == "c")


@plain
def shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


@plain
def dtype_of(value: Any) -> np.dtype[Any]:
    return value.dtype if hasattr(value, "dtype") else np.dtype(type(value))


@plain
def axes_of(value: Any, axis: Any) -> Axes:
    count = len(shape_of(value))
    return tuple(range(count)) if axis is None or not count else normalize_axis_tuple(axis, count)


@plain
def count_along(value: Any, axis: Any) -> int:
    return math.prod(value.shape[n] for n in axes_of(value, axis))


@plain
def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key) if axis >= 0 else (..., key, *[slice(None)] * (-1 - axis))


def conj(value: Any) -> Any:
    return value.conjugate() if is_complex(value) else value


def real(value: Any) -> Any:
    return value.real if is_complex(value) else value


def adjoint(matrices: Any) -> Any:
    return conj(matrices).mT


def as_array(value: Any) -> Any:
    """One that is on a device stays there."""
    return value if isinstance(value, Array) else np.asarray(value)


def cast(value: Any, dtype: Any) -> Any:
    if not hasattr(value, "dtype"):
        return dtype.type(value)
    return value if value.dtype == dtype else value.astype(dtype)


def beside(value: Any, like: Any) -> Any:
    """On the device of `like`, if that has one."""
    if isinstance(like, Array) and not (isinstance(value, Array) and value.device is like.device):
        return like.device.array(value)
    return value


def zeros(shape: Any, like: Any) -> Any:
    if isinstance(like, Array):
        return like.device.zeros(shape, like.dtype)
    return np.zeros(shape, dtype_of(like))


def total(terms: list[Any]) -> Any:
    """Of those that are not None."""
    found = None
    for term in terms:
        if term is not None:
            found = term if found is None else found + term
    return found


def unreduced(reduced: Any, operand: Any, axis: Any) -> Any:
    """With an axis of length 1 for each that a reduction took from `operand`."""
    if not shape_of(reduced):
        return reduced
    axes = axes_of(operand, axis)
    return reduced.reshape([1 if n in axes else extent for n, extent in enumerate(operand.shape)])


def as_rows(array: Any, axis: Any) -> Any:
    """With those axes merged into one, which comes last."""
    axes = sorted(axes_of(array, axis))
    others = [n for n in range(array.ndim) if n not in axes]
    shape = [array.shape[n] for n in others]
    return array.transpose(others + axes).reshape([*shape, count_along(array, axis)])


def as_reduced(result: Any, array: Any, axis: Any, keepdims: bool) -> Any:
    """From the result of reducing `as_rows`, with any axes before its own."""
    if not keepdims:
        return result
    axes, shape = axes_of(array, axis), shape_of(result)
    kept = [1 if n in axes else extent for n, extent in enumerate(array.shape)]
    return np.reshape(result, [*shape[: len(shape) - array.ndim + len(axes)], *kept])


def is_active(value: Any) -> bool:
    return False


register(is_active, lambda level, site, args, kwargs: holds_active(level, args))


def passive(value: Any, what: str) -> Any:
    """For an argument by which a model has no derivative."""
    if is_active(value):
        raise NoRule(f"there is no gradient by {what}", "pass it through ol.stop_gradient")
    return value


def summed_at(places: Any, values: Any, count: int) -> Any:
    """`count` sums, to which each value adds at its place."""
    if type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == 1:
        return np.bincount(places, values, count).astype(np.float64, copy=False)
    sums = zeros((count, *values.shape[1:]), values)
    for name in values.dtype.names or ():
        if values.dtype[name].base.kind in "fcV":
            sums[name] = summed_at(places, values[name], count)
    if not values.dtype.names:
        np.add.at(sums, places, values)
    return sums
