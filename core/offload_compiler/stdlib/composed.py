"""NumPy's differences, products and polynomials that are short compositions of its other functions.

They are in the kernel language, and the interpreter runs NumPy's own. What is refused here, or
fails, is reported at the user's call.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.joining import with_axes
from offload_compiler.stdlib.primitives import Count, normalised, refuse, typed

__all__ = [
    "ascontiguousarray",
    "convolve",
    "correlate",
    "diff",
    "inner",
    "kron",
    "polyval",
    "trapezoid",
]


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = with_axes(np.asarray(a, dtype), 1)
    is_dense, step = True, a.itemsize
    for extent, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        is_dense, step = is_dense and (extent == 1 or stride == step), step * extent
    return a if is_dense else a.copy()


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    """All but the first along an axis, and all but the last."""
    ahead = (slice(None),) * axis
    return a[(*ahead, slice(1, None))], a[(*ahead, slice(-1))]


def _apart(a: Any, axis: int) -> Any:
    later, earlier = _neighbours(a, axis)
    return later != earlier if a.dtype.kind == "b" else later - earlier


def _as_an_end(end: Any, a: Any, axis: int) -> Any:
    return end if np.ndim(end) else np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), end)


def diff(a: Any, n: Count = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = typed(a)
    axis = normalised(axis, a.ndim)
    if n < 0:
        raise ValueError("the order of a difference cannot be negative")
    if n == 0:
        return a
    if prepend is not None or append is not None:
        before = () if prepend is None else (_as_an_end(prepend, a, axis),)
        after = () if append is None else (_as_an_end(append, a, axis),)
        a = np.concatenate((*before, a, *after), axis)
    if n == 1:
        return _apart(a, axis)
    differences = _apart(a, axis).copy()
    for _ in range(min(n - 1, differences.shape[axis])):
        earlier = _neighbours(differences, axis)[1]
        earlier[...] = _apart(differences, axis)
        differences = earlier
    return differences.copy()


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = typed(y)
    axis = normalised(axis, y.ndim)
    if x is not None:
        dx = np.diff(x, axis=0 if np.ndim(x) == 1 else axis - y.ndim)
        if dx.ndim == 1 and axis < y.ndim - 1:
            dx = dx[(slice(None), *(None,) * (y.ndim - 1 - axis))]
    later, earlier = _neighbours(y, axis)
    return np.sum(dx * (later + earlier) / 2.0, axis)


def inner(a: Any, b: Any) -> Any:
    a, b = typed(a), typed(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return np.dot(a, b if b.ndim == 1 else np.swapaxes(b, -1, -2))


def kron(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return typed(a) * typed(b)
    axes = max(np.ndim(a), np.ndim(b))
    left, right = with_axes(a, axes), with_axes(b, axes)
    blocks = left[(slice(None), None) * axes] * right[(None, slice(None)) * axes]
    return blocks.copy().reshape(tuple(left.shape[k] * right.shape[k] for k in range(axes)))


def _line(a: Any) -> Any:
    if np.ndim(a) > 1:
        refuse("an array with more than one axis", "loop over its rows")
    return with_axes(a, 1)


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if mode not in ("full", "same", "valid"):
        refuse("that mode=", 'use "full", "same" or "valid"')
    a, v = _line(a), _line(v)
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if shorter == 0:
        raise ValueError("the arrays cannot be empty")
    skipped = 0 if mode == "full" else (shorter - 1) // 2 if mode == "same" else shorter - 1
    length = longer if mode == "same" else longer + shorter - 1 - 2 * skipped
    made = np.empty(length, np.result_type(a, v))
    for k in range(skipped, skipped + length):
        places = np.arange(max(k - len(v) + 1, 0), min(k + 1, len(a)))
        made[k - skipped] = np.dot(a[places], v[k - places])
    return made


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    if np.ndim(a) == 0 or np.ndim(v) == 0:
        refuse("a number", "multiply by it")
    a, v = _line(a), _line(v)
    if v.dtype.kind == "c":
        v = np.conjugate(v)
    if len(a) < len(v):  # NumPy centres it from the other end
        return convolve(a[::-1], v, mode)[::-1]
    return convolve(a, v[::-1], mode)


def polyval(p: Any, x: Any) -> Any:
    p, x = typed(p), typed(x)
    zero = typed(0, np.result_type(p, x))
    if p.ndim == 1 and len(p) == 0:
        return np.full(x.shape, zero) if x.ndim else zero
    total = zero * x + p[0]
    for k in range(1, len(p)):
        total = total * x + p[k]
    return total
