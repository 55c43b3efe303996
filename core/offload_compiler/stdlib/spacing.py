"""NumPy's evenly spaced numbers and its windows, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import Count, flag, refuse, typed

__all__ = ["bartlett", "blackman", "hamming", "hanning", "linspace", "logspace"]


def _operand(x: Any) -> Any:
    """Python's numbers stay weak."""
    return typed(x) if np.ndim(x) else x


def linspace(
    start: Any,
    stop: Any,
    num: Count = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if num < 0:
        raise ValueError("the number of samples cannot be negative")
    kind = np.result_type(_operand(start), _operand(stop), 1.0)
    first, last = typed(start, kind), typed(stop, kind)
    distance, gaps = last - first, num - 1 if endpoint else num
    step, places = distance / max(gaps, 1), np.arange(num)
    if np.ndim(distance):
        places = places[(slice(None), *(None,) * np.ndim(distance))]
    counts = typed(places, kind)
    # A step that is too small for its type would give nothing but the start.
    offsets = np.where(np.any(step == 0), counts / max(gaps, 1) * distance, counts * step)
    values = np.where((places == gaps) & (gaps > 0), last, offsets + first)
    if np.ndim(distance):
        values = np.moveaxis(values, 0, axis)
    if dtype is not None:
        values = typed(np.floor(values) if np.dtype(dtype).kind in ("i", "u") else values, dtype)
    return (values, step * (1.0 if gaps > 0 else np.nan)) if flag(retstep, "retstep") else values


def logspace(
    start: Any,
    stop: Any,
    num: Count = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if np.ndim(base):
        refuse("an array as base=", "raise it to np.linspace() yourself")
    return typed(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


def arange_of_floats(start: Any, stop: Any, step: Any, kind: Any, length: Any) -> Any:
    """NumPy steps by the distance between its first two values, as they were rounded."""
    if length is None:
        if not abs(count := np.float64((stop - start) / step)) < 2.0**62:
            raise ValueError("arange() needs finite ends, and a step that is not zero")
        length = int(np.ceil(count))
    working = np.float32 if kind == np.dtype(np.float16) else kind
    first, second = typed(typed(start, kind), working), typed(typed(start + step, kind), working)
    places = np.arange(length)
    return typed(
        np.where(places == 1, second, typed(places, working) * (second - first) + first), kind
    )


def _across_a_window(length: int) -> Any:
    """From -1 to 1."""
    return np.arange(1 - length, length, 2) / max(length - 1, 1)


def bartlett(M: Count) -> Any:
    return 1 - np.abs(_across_a_window(M))


def blackman(M: Count) -> Any:
    angle = np.pi * _across_a_window(M)
    return 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)


def hamming(M: Count) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _across_a_window(M))


def hanning(M: Count) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _across_a_window(M))
