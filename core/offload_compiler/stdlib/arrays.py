"""NumPy's functions that need more than one pass over an array, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.api.intrinsics import barrier, group_scan, group_sum


def cumsum(values: Any) -> None:
    for k in range(1, len(values)):
        values[k] += values[k - 1]


def cumprod(values: Any) -> None:
    for k in range(1, len(values)):
        values[k] *= values[k - 1]


def _has_nan(z: Any) -> int:
    return 2 * int(z.real != z.real) + int(z.imag != z.imag)


def _known_parts(z: Any) -> tuple[Any, Any]:
    zero = type(z.real)(0)
    return z.real if z.real == z.real else zero, z.imag if z.imag == z.imag else zero


def is_before(a: Any, b: Any) -> Any:
    """With nan last."""
    if isinstance(a, (np.complex64, np.complex128)):
        return (_has_nan(a), *_known_parts(a)) < (_has_nan(b), *_known_parts(b))
    return a < b or (b != b and a == a)


def _sift(values: Any, parent: int, end: int) -> None:
    while (child := 2 * parent + 1) < end:
        if child + 1 < end and is_before(values[child], values[child + 1]):
            child += 1
        if not is_before(values[parent], values[child]):
            break
        values[parent], values[child] = values[child], values[parent]
        parent = child


def sort(values: Any) -> None:
    """Heapsort, which needs no memory."""
    for parent in range(len(values) // 2 - 1, -1, -1):
        _sift(values, parent, len(values))
    for end in range(len(values) - 1, 0, -1):
        values[0], values[end] = values[end], values[0]
        _sift(values, 0, end)


def _order(keys: Any, values: Any, low: int, high: int) -> None:
    first, second = keys[low], keys[high]
    is_wrong = bool(is_before(second, first))
    if values is not None and not is_wrong and not is_before(first, second):
        is_wrong = bool(is_before(values[high], values[low]))
    if is_wrong:
        keys[low], keys[high] = second, first
        if values is not None:
            values[low], values[high] = values[high], values[low]


def group_sort(keys: Any, values: Any = None) -> None:
    """A bitonic network whose comparators all point one way, so it takes any length."""
    # Counted, since some work-items may have returned.
    rank, workers = int(group_scan(np.int32(1))) - 1, int(group_sum(np.int32(1)))
    length, half = len(keys), 1
    while half < length:
        step = half
        while step > 0:
            for pair in range(rank, (length + step) // 2, workers):
                low = 2 * pair - (pair & (step - 1))
                high = low ^ (2 * step - 1 if step == half else step)
                if high < length:
                    _order(keys, values, low, high)
            barrier()
            step >>= 1
        half *= 2


def searchsorted(wanted: Any, values: Any, is_right: bool) -> Any:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        if not is_before(wanted, values[middle]) if is_right else is_before(values[middle], wanted):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def interp(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    x = np.float64(x)
    if x < xp[0] or x > xp[-1] or (x != x and len(xp) > 1):
        return x if x != x else np.float64(left if x < xp[0] else right)
    k = searchsorted(x, xp, True) - 1
    low = np.float64(fp[k])
    if k == len(xp) - 1 or x == xp[k]:
        return low
    high = np.float64(fp[k + 1])
    slope = (high - low) / (np.float64(xp[k + 1]) - xp[k])
    between = slope * (x - xp[k]) + low
    if between != between:  # beside an infinity, the other end may still serve
        between = slope * (x - xp[k + 1]) + high
    return low if between != between and low == high else between
