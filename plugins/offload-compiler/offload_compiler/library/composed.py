"""NumPy's functions that are short compositions of its others, in the kernel language.

The interpreter runs NumPy's own. What is refused here, or fails, is reported at the user's call.
"""

from typing import Any

import numpy as np

from offload_compiler.library.arrays import is_before

__all__ = [
    "allclose",
    "append",
    "argsort",
    "array_equal",
    "ascontiguousarray",
    "atleast_1d",
    "atleast_2d",
    "bartlett",
    "blackman",
    "column_stack",
    "concatenate",
    "convolve",
    "correlate",
    "cumprod",
    "diff",
    "fill_diagonal",
    "hamming",
    "hanning",
    "hstack",
    "inner",
    "isclose",
    "kron",
    "linspace",
    "logspace",
    "nan_to_num",
    "ndim",
    "polyval",
    "repeat",
    "roll",
    "row_stack",
    "shape",
    "size",
    "stack",
    "take",
    "tile",
    "tril",
    "triu",
    "vstack",
]


def shape(a: Any) -> Any:
    return np.asarray(a).shape if isinstance(a, (np.ndarray, tuple, list)) else ()


def ndim(a: Any) -> Any:
    return len(shape(a))


def size(a: Any, axis: Any = None) -> Any:
    return np.asarray(a).size if axis is None else shape(a)[axis]


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    is_dense, step = True, a.itemsize
    for extent, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        is_dense, step = is_dense and (extent == 1 or stride == step), step * extent
    return a if is_dense else a.copy()


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    steps, zero = np.arange(num), (start + stop) * np.True_ * 0.0
    step = (stop - start) / max(num - 1 if endpoint else num, 1)
    values = steps.astype(zero.dtype) * step + start
    return np.where((steps == num - 1) & (steps > 0) & bool(endpoint), stop, values)


def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    return np.power(base, linspace(start, stop, num, endpoint))


def arange_of_floats(start: Any, stop: Any, step: Any) -> Any:
    """NumPy steps by the distance between its first two values, as they were rounded."""
    if not np.isfinite(count := (stop - start) / step):
        raise ValueError("arange() needs finite ends, and a step that is not zero")
    return np.arange(int(np.ceil(count))) * ((start + step) - start) + start


def fill_diagonal(a: Any, val: Any) -> None:
    rows, columns = a.shape
    for k in range(min(rows, columns)):
        a[k, k] = val[k % len(val)] if ndim(val) else val


def diff(a: Any, n: Any = 1) -> Any:
    a = np.asarray(a)
    if n != 1:
        if n < 0:
            raise ValueError("the order of a difference cannot be negative")
        for _ in range(n):
            a = _neighbours_apart(a).copy()
        return a
    return _neighbours_apart(a)


def _neighbours_apart(a: Any) -> Any:
    return a[..., 1:] != a[..., :-1] if a.dtype.kind == "b" else a[..., 1:] - a[..., :-1]


def roll(a: Any, shift: Any) -> Any:
    if ndim(a) > 1:
        return roll(as_line(a), shift).copy().reshape(shape(a))
    (length,) = shape(a)
    return np.asarray(a)[(np.arange(length) - shift) % max(length, 1)]


def _place(target: Any, start: Any, part: Any) -> Any:
    if part.shape[1:] != target.shape[1:]:
        raise ValueError("the arrays differ along another axis than the one that joins them")
    target[start : start + len(part)] = part


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [np.asarray(a) for a in arrays]
    axis, others = axis % parts[0].ndim, [np.swapaxes(part, 0, axis) for part in parts]
    sizes = [len(part) for part in others]
    dtype = np.array([part.dtype.type(0) for part in parts]).dtype
    made = np.empty((*parts[0].shape[:axis], sum(sizes), *parts[0].shape[axis + 1 :]), dtype)
    turned = np.swapaxes(made, 0, axis)
    _ = [_place(turned, sum(sizes[:k]), others[k]) for k in range(len(parts))]  # unrolled
    return made


def as_line(a: Any) -> Any:
    """A copy, with one axis."""
    return np.array(a).ravel() if ndim(a) else np.array([a])


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is not None:
        return concatenate((arr, values), axis)
    return concatenate((as_line(arr), as_line(values)))


def stack(arrays: Any, axis: Any = 0) -> Any:
    return np.concatenate([np.expand_dims(a, axis) for a in arrays], axis)


def vstack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) > 1 else as_line(a)[None] for a in tup])


def row_stack(tup: Any) -> Any:
    return vstack(tup)


def hstack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) else as_line(a) for a in tup], int(ndim(tup[0]) > 1))


def column_stack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) > 1 else as_line(a)[:, None] for a in tup], 1)


def atleast_1d(a: Any) -> Any:
    return np.asarray(a) if ndim(a) else np.array([a])


def atleast_2d(a: Any) -> Any:
    return np.asarray(a) if ndim(a) > 1 else atleast_1d(a)[None]


def flat(a: Any) -> Any:
    """With one axis, and only for reading."""
    return np.asarray(a) if ndim(a) == 1 else as_line(a)


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is not None:
        if ndim(indices) > 1:
            raise ValueError("along an axis, take() has one line of indices in a kernel")
        taken = np.moveaxis(a, axis, 0)[np.asarray(indices) if ndim(indices) else indices].copy()
        return np.moveaxis(taken, 0, axis) if ndim(indices) else taken
    return flat(a)[np.asarray(indices) if ndim(indices) else indices]


def repeat(a: Any, repeats: Any) -> Any:
    a, counts, end = flat(a), flat(repeats), 0
    if len(counts) not in (1, len(a)) or np.any(counts < 0):
        raise ValueError("repeat() takes one count, or one for each element, and none below zero")
    made = np.empty(
        len(a) * repeats
        if ndim(repeats) == 0
        else np.sum(counts) * (len(a) if len(counts) == 1 else 1),
        a.dtype,
    )
    for k in range(len(a)):
        start, end = end, end + int(counts[k % len(counts)])
        made[start:end] = a[k]
    return made


def tile(A: Any, reps: Any) -> Any:
    (length,) = shape(line := atleast_1d(A))
    return line[np.arange(length * int(reps)) % max(length, 1)]


def triu(m: Any, k: Any = 0) -> Any:
    rows, columns = shape(m := np.asarray(m))
    return np.where(np.arange(rows)[:, None] + k <= np.arange(columns), m, m.dtype.type(0))


def tril(m: Any, k: Any = 0) -> Any:
    return triu(np.asarray(m).T, -k).T


def inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.asarray(b).T if ndim(b) else b)


def kron(a: Any, b: Any) -> Any:
    left, right = atleast_2d(a), atleast_2d(b)
    (rows, columns), (height, width) = left.shape, right.shape
    blocks = (left[:, None, :, None] * right[None, :, None, :]).copy()
    return (
        blocks.reshape(rows * height, columns * width)
        if ndim(a) > 1 or ndim(b) > 1
        else blocks.ravel()
    )


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = atleast_1d(a), atleast_1d(v)
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if shorter == 0 or mode not in ("full", "same", "valid"):
        raise ValueError("convolve() takes arrays that are not empty, and full, same or valid")
    skipped = 0 if mode == "full" else (shorter - 1) // 2 if mode == "same" else shorter - 1
    length = longer if mode == "same" else longer + shorter - 1 - 2 * skipped
    made = np.zeros(length, (a[0] * v[0]).dtype)
    for k in range(skipped, skipped + length):
        for j in range(max(k - len(v) + 1, 0), min(k + 1, len(a))):
            made[k - skipped] += a[j] * v[k - j]
    return made


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = atleast_1d(a), np.conjugate(atleast_1d(v))
    if len(a) < len(v):  # NumPy centres it from the other end
        return convolve(a[::-1], v, mode)[::-1]
    return convolve(a, v[::-1], mode)


def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0) -> Any:
    if not copy:
        raise ValueError("nan_to_num() makes a copy in a kernel; assign it to the array")
    kind = np.sum(x).dtype
    if kind.kind in ("i", "u"):
        return np.copy(x) if ndim(x) else x
    return np.where(np.isnan(x), kind.type(nan), np.clip(x, np.finfo(kind).min, np.finfo(kind).max))


def argsort(a: Any, kind: Any = None) -> Any:
    """Stable, whatever the kind."""
    a = np.asarray(a)
    (length,) = a.shape
    order = np.empty(length, np.int64)
    for k in range(length):
        at = k
        while at > 0 and is_before(a[k], a[order[at - 1]]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = k
    return order


def cumprod(a: Any) -> Any:
    products = as_line(a).astype(np.sum(a).dtype).copy()
    for k in range(1, len(products)):
        products[k] *= products[k - 1]
    return products


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    b = np.multiply(b, 1.0) if ndim(b) else b * 1.0
    is_near = (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return is_near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any) -> Any:
    return shape(a1) == shape(a2) and bool(np.all(np.equal(a1, a2)))


def polyval(p: Any, x: Any) -> Any:
    total = np.multiply(x, 0) + np.asarray(p)[0]
    for coefficient in np.asarray(p)[1:]:
        total = total * x + coefficient
    return total


def _across_a_window(length: Any) -> Any:
    """From -1 to 1."""
    return np.arange(1 - length, length, 2) / max(length - 1, 1)


def bartlett(M: Any) -> Any:
    return 1 - np.abs(_across_a_window(M))


def blackman(M: Any) -> Any:
    angle = np.pi * _across_a_window(M)
    return 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)


def hamming(M: Any) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _across_a_window(M))


def hanning(M: Any) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _across_a_window(M))
