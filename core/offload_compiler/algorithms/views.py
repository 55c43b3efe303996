"""Other views of the same memory, alike for NumPy's arrays and for a device's."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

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


def reshaped(array: Array, shape: Sequence[int]) -> Data | None:
    """None if that takes a copy."""
    model = as_strided(np.empty(1, array.dtype), array.shape, array.strides)  # never read
    try:
        return restride(array, shape, model.reshape(shape, copy=False).strides)
    except ValueError:
        return None


def first_element(data: Data) -> tuple[Hashable, int]:
    """The address space that it lies in, and its address there."""
    if isinstance(data, np.ndarray):
        return None, data.__array_interface__["data"][0]
    region = region_of(data)
    memory, offset = region.allocation.memory, region.layout.offset
    if memory.host_address is not None:
        return None, memory.host_address + offset
    if type(memory.handle) is int:
        return data.device, memory.handle + offset
    return (data.device, memory.handle), offset


def may_overlap(first: Data, second: Data) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.may_share_memory(first, second)
    if not (first.size and second.size):
        return False
    (space, start), (other_space, other_start) = first_element(first), first_element(second)
    low, high = Layout(first.dtype, first.shape, first.strides, start).span()
    other_low, other_high = Layout(second.dtype, second.shape, second.strides, other_start).span()
    return space == other_space and low < other_high and other_low < high
