"""The cotangents of small arrays that many work-items read, such as a model's parameters.

Each element gets a term from every work-item. They are summed in float64, and on a GPU in several
copies, so that the sum keeps its digits and the work-items do not all wait for one address.
"""

import math
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel

_MOST_ELEMENTS = 1 << 14
_LEAST_TERMS = 256


def copies_on(backend: str) -> int:
    """The host's threads make their own."""
    return 1 if backend == "host" else 64


def needs_totals(shadow: Any, work_items: int) -> bool:
    size, itemsize, shape = shadow.size, shadow.dtype.itemsize, shadow.shape
    if not 0 < size <= min(_MOST_ELEMENTS, work_items // _LEAST_TERMS):
        return False
    dense = (itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return all(
        n == 1 or own == step for n, own, step in zip(shape, shadow.strides, dense, strict=True)
    )


def new_totals(shadow: Any, backend: str) -> Any:
    length = shadow.size * copies_on(backend)
    return shadow.device.zeros(length, float) if isinstance(shadow, Array) else np.zeros(length)


@kernel
def add_totals(shadow: Any, totals: Any) -> None:
    place, total = global_id(), 0.0
    for at in range(place, len(totals), len(shadow)):
        total += totals[at]
    shadow[place] += total
