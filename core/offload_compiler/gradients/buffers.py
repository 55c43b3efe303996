"""Which memory an array lies in, and where: what a tape records in place of the array.

A `Buffer` stands for one block, and outlives it. It holds none of the memory.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.layout import Layout
from offload.runtime.state import state_of

ARRAYS = (np.ndarray, Array, np.void)
ALIGNMENT = 64
MOST_VIEWS = 24
_BYTE = np.dtype(np.uint8)


@functools.lru_cache(256)
def real_parts(dtype: np.dtype[Any]) -> frozenset[np.dtype[Any]]:
    """The types of the floats in an element; and bytes, if records put them out of step."""
    if dtype.fields is None:
        return frozenset([np.zeros((), dtype).real.dtype] if dtype.kind in "fc" else [])
    found = [(real_parts(kind.base), offset) for kind, offset, *_ in dtype.fields.values()]
    parts = frozenset().union(*(each for each, _ in found))
    offsets = [dtype.itemsize, *(offset for each, offset in found if each)]
    is_packed = any(offset % part.itemsize for offset in offsets for part in parts)
    return parts | {_BYTE} if is_packed else parts


def is_tracked(value: object) -> bool:
    """Whether it is an array that has elements, and all of them in its own bytes."""
    return isinstance(value, ARRAYS) and value.size > 0 and not value.dtype.hasobject


def is_host(device: Device) -> bool:
    return state_of(device).context.shares_host_memory


class Form:
    """All of an array but its elements and their address. Equal forms are one object."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        device: Device | None,
    ) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.device = device
        """None for a NumPy array."""
        self.remote = None if device is None or is_host(device) else device
        """The device, unless NumPy can stand in for it."""
        layout = Layout(dtype, shape, strides)
        self.low, self.high = layout.span()
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.is_dense = layout.is_dense
        self.floats = real_parts(dtype)
        self.overlaps = not self.is_dense and _may_overlap(layout)
        self.is_simple = not (self.remote or self.overlaps or dtype.names)
        """Whether NumPy can add to its elements as they are."""

    @functools.cached_property
    def stand_in(self) -> Any:
        """For a rule that is to read no element. Should it, the nans will show."""
        element: Any = np.full((), np.nan if self.dtype.kind in "fc" else 0).astype(self.dtype)
        return np.broadcast_to(self.device.array(element) if self.device else element, self.shape)


def _may_overlap(layout: Layout) -> bool:
    reach = layout.dtype.itemsize
    for stride, length in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


form_of = functools.lru_cache(4096)(Form)


class Buffer:
    __slots__ = (
        *("floats", "high", "is_active", "is_written", "low"),
        *("remote", "shadow", "size", "taint", "twin"),
    )

    def __init__(
        self, size: int, low: int, high: int, remote: Device | None, floats: frozenset[Any]
    ) -> None:
        self.size, self.remote, self.floats = size, remote, floats
        self.low, self.high = low, high
        """The span of the views that were seen, which is all that a shadow or a copy needs."""
        self.is_active = self.is_written = False
        self.twin: Buffer | None = None
        """While arguments have Buffers of their own for this memory: the one that they join."""
        self.shadow: Any = None
        self.taint: Any = None
        """Both are forward mode's."""


class Ref:
    """An array, as a place in a Buffer."""

    __slots__ = ("buffer", "form", "start")

    def __init__(self, buffer: Buffer, start: int, form: Form) -> None:
        self.buffer, self.start, self.form = buffer, start, form

    @property
    def is_whole(self) -> bool:
        """Whether it is dense, and every other view of its buffer lies within it."""
        return self.form.is_dense and self.form.nbytes == self.buffer.high - self.buffer.low

    @property
    def is_most(self) -> bool:
        """Of its buffer's span. Then all of that is copied faster, and is put back with no copy."""
        buffer, size = self.buffer, self.buffer.high - self.buffer.low
        if not self.form.nbytes < size < self.form.nbytes * 4 // 3 or len(buffer.floats) != 1:
            return False
        [unit] = buffer.floats
        return not (size | buffer.low) % unit.itemsize

    def meets(self, other: Ref) -> bool:
        """Whether their spans do."""
        return (
            (self.buffer.twin or self.buffer) is (other.buffer.twin or other.buffer)
            and self.start + self.form.low < other.start + other.form.high
            and other.start + other.form.low < self.start + self.form.high
        )


def first_view(size: int, start: int, form: Form) -> Ref:
    """Of a new Buffer."""
    buffer = Buffer(size, start + form.low, start + form.high, form.remote, form.floats)
    return Ref(buffer, start, form)


def span_of(buffer: Buffer, low: int, high: int) -> Ref:
    """Those bytes as one axis: of floats if it can be, so that a copy keeps its derivatives."""
    unit = next(iter(buffer.floats)) if len(buffer.floats) == 1 else _BYTE
    if (high - low) % unit.itemsize or (buffer.remote and low % unit.itemsize):
        unit = _BYTE
    shape = ((high - low) // unit.itemsize,)
    return Ref(buffer, low, form_of(unit, shape, (unit.itemsize,), buffer.remote))
