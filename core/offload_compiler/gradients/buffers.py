"""Which memory an array lies in, and where: what a tape records in place of the array.

A `Buffer` stands for one block, and outlives it. It holds none of the memory, and a later block at
the same address gets another.
"""

from __future__ import annotations

import functools
import math
import mmap
import weakref
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.elements import host_view, region_of
from offload.runtime.host_arrays import HostArray
from offload.runtime.layout import Layout
from offload.runtime.state import state_of
from offload.runtime.transfer import Region
from offload_compiler.gradients.windows import address_of, window

ARRAYS = (np.ndarray, Array, np.void)
ALIGNMENT = 64
MOST_VIEWS = 24
_BYTE = np.dtype(np.uint8)
_Extent = tuple[object, int, int]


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


class _Known(weakref.ref[Any]):
    """An object whose memory has a Buffer, for as long as it lives."""

    __slots__ = ("buffer", "key", "origin", "ref", "views")
    buffer: Buffer
    key: int
    origin: int
    """The address that offsets in the buffer count from."""
    ref: Ref | None
    """Its own, if it is an array."""
    views: dict[tuple[Any, ...], Ref] | None
    """The first few, which a time loop makes again and again."""


class Buffers:
    """One level's table."""

    def __init__(self, outer: Buffers | None) -> None:
        known: dict[int, _Known] = {}
        self.known = known
        self._forget = lambda entry: known.pop(entry.key, None)
        self._foreign: list[tuple[_Extent, Any, _Known]] = []
        """Other libraries' memory is held, since nothing tells when it is freed."""
        self._aliases: list[tuple[Any, Any]] = []
        self.twins: dict[Buffer, list[Ref]] = {}
        for array, alias in outer._aliases if outer else ():
            self._set_apart(array, alias)

    def close(self) -> None:
        for table in (self.known, self._foreign, self._aliases, self.twins):
            table.clear()

    def alive(self) -> set[Buffer]:
        return {entry.buffer for entry in list(self.known.values())}

    def find(self, array: Any) -> Buffer | None:
        """None for memory that this level has not met."""
        entry = self.known.get(id(array))
        if entry is None and type(array) is np.ndarray:
            if array.base is None and array.flags.owndata and not self._foreign:
                return None
            entry = self.known.get(id(array.base))
        if entry is None:
            entry, owner, top = self._trace(array)
        if entry is not None:
            return entry.buffer
        if is_tracked(array) and (_is_foreign(owner) or self._lent_out(top)):
            return self.ref(array).buffer
        return None

    def ref(self, array: Any) -> Ref:
        own = self.known.get(id(array))
        if own is not None and (ref := own.ref) is not None and ref.form.shape == array.shape:
            return ref
        if type(array) is np.ndarray:
            view, device = array, None
        elif isinstance(array, Array):
            view, device = host_view(array), array.device
        else:
            array = view = np.asarray(array)
            device = None
        if view is None:
            address = _address_in(region_of(array))
            form = form_of(array.dtype, array.shape, array.strides, device)
        else:
            address = address_of(view)
            form = form_of(view.dtype, view.shape, view.strides, device)
        if own is not None:
            own.ref = self._within(own, address, form)
            return own.ref
        if view is None or (entry := self.known.get(id(view.base))) is None:
            entry, owner, top = self._trace(array)
            if entry is None:
                return self._meet(array, owner, top, address, form)
        return self._within(entry, address, form)

    def ref_if_tracked(self, array: Any) -> Ref | None:
        own = self.known.get(id(array))
        if own is not None and (ref := own.ref) is not None and ref.form.shape == array.shape:
            return ref
        if type(array) is not np.ndarray or (base := self.known.get(id(array.base))) is None:
            return self.ref(array) if array.size and not array.dtype.hasobject else None
        if base.views is None:
            base.views = {}
        key = (address_of(array), array.shape, array.strides, array.dtype)
        if (ref := base.views.get(key)) is None and array.size and not array.dtype.hasobject:
            ref = self._within(base, key[0], form_of(key[3], key[1], key[2], None))
            if len(base.views) < MOST_VIEWS:
                base.views[key] = ref
        return ref

    def ref_if_new(self, array: HostArray) -> Ref | None:
        """For an array that owns memory which this level has not met, as most results do."""
        if array.base is not None or id(array) in self.known or self._foreign:
            return None
        if not (array.size and array.flags.owndata) or (dtype := array.dtype).hasobject:
            return None
        form, address = form_of(dtype, array.shape, array.strides, None), address_of(array)
        ref = first_view(form.nbytes, address % ALIGNMENT, form)
        self._enter(array, ref.buffer, address - ref.start).ref = ref
        return ref

    def forget(self, array: Any) -> None:
        if (entry := self.known.get(id(array))) is not None:
            entry.ref = None

    def set_apart(self, array: Any) -> Any:
        """Another view of the same elements, which has a Buffer of its own until `join`."""
        if isinstance(array, Array):
            device, allocation, layout = region_of(array)
            alias: Any = Array(Region(device, allocation.alias(), layout))
        else:
            form = self.ref(array).form
            bytes_ = window(array, form.low, form.high)
            alias = np.ndarray(form.shape, form.dtype, bytes_, -form.low, form.strides)
            alias = alias if type(array) is np.ndarray else alias.view(type(array))
        self._set_apart(array, alias)
        return alias

    def join(self, buffer: Buffer) -> list[Ref]:
        """Makes all views of this memory one Buffer's again. Gives those that were set apart."""
        assert buffer.twin is not None
        main, aliases = buffer.twin, self.twins.pop(buffer.twin)
        for entry in list(self.known.values()):
            if entry.buffer.twin is main:
                entry.buffer, entry.ref, entry.views = main, None, None
        for each in (main, *(alias.buffer for alias in aliases)):
            each.twin = None
        return aliases

    def _set_apart(self, array: Any, alias: Any) -> None:
        ref = self.ref(array)
        main = ref.buffer.twin or ref.buffer
        own = first_view(ref.form.nbytes, ref.start, ref.form)
        own.buffer.twin = main.twin = main
        self.twins.setdefault(main, []).append(own)
        self._aliases.append((array, alias))
        link = alias
        if isinstance(alias, Array):
            origin = _address_in(region := region_of(alias)) - ref.start
            self._enter(region.allocation, own.buffer, origin)
            link = host_view(alias)
        else:
            origin = address_of(alias) - ref.start
        while isinstance(link, np.ndarray):
            self._enter(link, own.buffer, origin)
            link = link.base
        self._enter(alias, own.buffer, origin).ref = own

    def _trace(self, array: Any) -> tuple[_Known | None, Any, Any]:
        """Follows bases up to one that is known, or to the owner. Also gives the last array."""
        link = top = array
        while (entry := self.known.get(id(link))) is None:
            if isinstance(link, np.ndarray):
                top, base = link, link.base
            elif isinstance(link, Array):
                base = region_of(link).allocation if (view := host_view(link)) is None else view
            else:
                base = link.obj if type(link) is memoryview else getattr(link, "base", None)
            if base is None:
                break
            link = base
        return entry, link, top

    def _meet(self, array: Any, owner: Any, top: Any, address: int, form: Form) -> Ref:
        is_foreign = _is_foreign(owner)
        whole = _all_of(owner, top) if is_foreign else top
        entry = self._overlapping(whole) if is_foreign else self._lent_out(top)
        if entry is not None:
            ref, origin = self._within(entry, address, form), entry.origin
        else:
            start = address % ALIGNMENT
            size = owner.bin[0] if type(owner) is Allocation else top.nbytes
            ref, origin = first_view(size, start, form), address - start
        if is_foreign:
            self._foreign.append((_extent(whole), whole, self._enter(whole, ref.buffer, origin)))
        elif owner is not array:
            self._enter(owner, ref.buffer, origin)
        if top is not array and top is not owner:
            self._enter(top, ref.buffer, origin)
        self._enter(array, ref.buffer, origin).ref = ref
        return ref

    def _within(self, entry: _Known, address: int, form: Form) -> Ref:
        buffer, start = entry.buffer, address - entry.origin
        if form.remote is not buffer.remote:  # pinned or managed memory goes by its first view
            form = form_of(form.dtype, form.shape, form.strides, buffer.remote)
        if start + form.low < buffer.low:
            buffer.low = start + form.low
        if start + form.high > buffer.high:
            buffer.high = start + form.high
        if form.floats is not buffer.floats:
            buffer.floats = buffer.floats | form.floats
        return Ref(buffer, start, form)

    def _enter(self, holder: Any, buffer: Buffer, origin: int) -> _Known:
        entry = self.known[id(holder)] = _Known(holder, self._forget)
        entry.key, entry.buffer, entry.origin = id(holder), buffer, origin
        entry.ref = entry.views = None
        return entry

    def _overlapping(self, array: Any) -> _Known | None:
        """Memory can come back from another library with no base that leads to its owner."""
        extent, entries = _extent(array), [(each(), each) for each in list(self.known.values())]
        found = {
            entry.buffer: entry
            for holder, entry in entries
            if holder is not None
            and entry.buffer.twin in (None, entry.buffer)
            and _meet(extent, _extent(holder))
        }
        if len(found) > 1:
            raise GradientError(
                "an array from another library overlaps two that were taken to be apart; "
                "make them all as views of one NumPy array"
            )
        return next(iter(found.values()), None)

    def _lent_out(self, array: Any) -> _Known | None:
        """The other way round: its memory was first met as another library's."""
        if not self._foreign:
            return None
        extent = _extent(array)
        return next((entry for theirs, _, entry in self._foreign if _meet(extent, theirs)), None)


def _meet(first: _Extent, second: _Extent) -> bool:
    return first[0] == second[0] and first[1] < second[2] and second[1] < first[2]


def _all_of(owner: Any, top: Any) -> Any:
    if isinstance(owner, bytes | bytearray | mmap.mmap):
        return np.frombuffer(owner, _BYTE)
    return top


def _is_foreign(owner: Any) -> bool:
    if isinstance(owner, np.ndarray):
        return not owner.flags.owndata
    return isinstance(owner, Loan) or not isinstance(owner, Allocation)


def _space_of(allocation: Allocation) -> tuple[object, int]:
    """What addresses are relative to, and the block's."""
    handle, address, _ = allocation.memory
    if address is not None:
        return "host", address
    return ("device", handle) if type(handle) is int else (id(handle), 0)


def _address_in(region: Region) -> int:
    return _space_of(region.allocation)[1] + region.layout.offset


def _extent(holder: Any) -> _Extent:
    if isinstance(holder, Allocation):
        space, start = _space_of(holder)
        return space, start, start + (0 if isinstance(holder, Loan) else holder.bin[0])
    if isinstance(holder, Array):
        (space, start), layout = _space_of(region_of(holder).allocation), region_of(holder).layout
    else:
        view = np.asarray(holder)
        space, start, layout = (
            "host",
            address_of(view),
            Layout(view.dtype, view.shape, view.strides),
        )
    low, high = layout.span()
    return space, start + low, start + high
