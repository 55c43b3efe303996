"""Other views of the same memory, alike for NumPy's arrays and for a device's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from offload.races.placement import Footing
from offload.runtime.array import Array, region_of
from offload.runtime.layout import Layout

Data = Any
"""An Array or a NumPy array."""


def restride(data: Data, shape: Sequence[int], strides: Sequence[int]) -> Data:
    """From the same first element."""
    if data.shape == shape and data.strides == strides:
        return data
    if isinstance(data, np.ndarray):
        return as_strided(data, shape, strides)
    region = region_of(data)
    layout = Layout(data.dtype, tuple(shape), tuple(strides), region.layout.offset)
    return Array(region._replace(layout=layout))


def reinterpret(data: Data, dtype: Any) -> Data:
    """As elements of the same size; or a complex array's parts, along a new last axis."""
    dtype = np.dtype(dtype)
    parts = data.dtype.itemsize // dtype.itemsize
    if isinstance(data, np.ndarray):
        return (data if parts == 1 else data[..., None]).view(dtype)
    region = region_of(data)
    layout = region.layout._replace(dtype=dtype)
    if parts > 1:
        shape, strides = (*layout.shape, parts), (*layout.strides, dtype.itemsize)
        layout = layout._replace(shape=shape, strides=strides)
    return Array(region._replace(layout=layout))


def complex_parts(data: Data) -> tuple[Data, Data]:
    parts = reinterpret(data, np.finfo(data.dtype).dtype)
    return parts[..., 0], parts[..., 1]


def transpose(data: Data, order: Sequence[int]) -> Data:
    if isinstance(data, np.ndarray):
        return data.transpose(order)
    return restride(data, [data.shape[n] for n in order], [data.strides[n] for n in order])


def axes_by_stride(data: Data) -> list[int]:
    """From the slowest to the fastest. A broadcast array has no such order, so it takes C's."""
    axes, strides = range(data.ndim), data.strides
    return list(axes) if 0 in strides else sorted(axes, key=lambda axis: -abs(strides[axis]))


def is_same(first: Data, second: Data) -> bool:
    """Whether they are the same elements, in the same order."""
    return Footing.of(first) == Footing.of(second)


def may_overlap(first: Data, second: Data) -> bool:
    are_numpys = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    if are_numpys and not np.may_share_memory(first, second):
        return False
    return Footing.of(first).overlaps(Footing.of(second))
