"""The product of two vectors in a region of an `ol.jit` function, as NumPy's library forms it.

A kernel's own adds its terms in one order on every device, so each waits for the last.
"""

from typing import Any

import numpy as np


def dot(a: Any, b: Any, otherwise: Any) -> Any:
    """In eight chains, which overlap. `otherwise` is the product as it was written."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return otherwise(a, b)
    if a.ndim != 1 or b.ndim != 1 or a.dtype != np.float64 or b.dtype != np.float64:
        return otherwise(a, b)
    if len(a) != len(b):
        return otherwise(a, b)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float64(0)
    for block in range(len(a) >> 3):
        k = 8 * block
        s0 += a[k] * b[k]
        s1 += a[k + 1] * b[k + 1]
        s2 += a[k + 2] * b[k + 2]
        s3 += a[k + 3] * b[k + 3]
        s4 += a[k + 4] * b[k + 4]
        s5 += a[k + 5] * b[k + 5]
        s6 += a[k + 6] * b[k + 6]
        s7 += a[k + 7] * b[k + 7]
    for k in range(len(a) & -8, len(a)):
        s0 += a[k] * b[k]
    return ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
