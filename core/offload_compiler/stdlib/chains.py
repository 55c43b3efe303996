"""The product of two vectors in a region of an `ol.jit` function, as NumPy's library forms it.

A kernel's own adds its terms in one order on every device, so each waits for the last.
"""

from typing import Any

import numpy as np


def dot(a: Any, b: Any, otherwise: Any) -> Any:
    """In four chains, which overlap. `otherwise` is the product as it was written."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return otherwise(a, b)
    if a.ndim != 1 or b.ndim != 1 or a.dtype != np.float64 or b.dtype != np.float64:
        return otherwise(a, b)
    if len(a) != len(b):
        otherwise(a, b)  # only for its error
    s0 = s1 = s2 = s3 = np.float64(0)
    for block in range(len(a) >> 2):
        k = 4 * block
        s0 += a[k] * b[k]
        s1 += a[k + 1] * b[k + 1]
        s2 += a[k + 2] * b[k + 2]
        s3 += a[k + 3] * b[k + 3]
    rest = len(a) & -4
    while rest < len(a):
        s0 += a[rest] * b[rest]
        rest += 1
    return (s0 + s1) + (s2 + s3)
