"""NumPy's polynomials and convolutions, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.joining import with_axes
from offload_compiler.stdlib.primitives import refuse, typed

__all__ = ["convolve", "correlate", "polyval"]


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
        start, stop = max(k - len(v) + 1, 0), min(k + 1, len(a))
        made[k - skipped] = np.dot(a[start:stop], v[k + 1 - stop : k + 1 - start][::-1])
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
