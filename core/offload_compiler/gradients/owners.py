"""Finds the Buffer that an array lies in, by following its bases to whatever owns the memory.

An entry goes when its object does, so a later block at the same address gets another Buffer.
"""

from __future__ import annotations

import functools
import mmap
import weakref
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.array import Array
from offload.runtime.elements import host_view, region_of
from offload.runtime.host_arrays import HostArray
from offload.runtime.layout import Layout
from offload.runtime.transfer import Region
from offload_compiler.gradients.buffers import (
    ALIGNMENT,
    MOST_VIEWS,
    Buffer,
    Form,
    Ref,
    first_view,
    form_of,
    is_tracked,
)
from offload_compiler.gradients.windows import address_of, window

_Extent = tuple[object, int, int]
_FEW_FOREIGN = 16


class _Known(weakref.ref[Any]):
    """An object whose memory has a Buffer, for as long as it lives."""

    __slots__ = ("buffer", "is_owner", "key", "origin", "ref", "views")
    buffer: Buffer
    is_owner: bool
    key: int
    origin: int
    """The address that offsets in the buffer count from."""
    ref: Ref | None
    """Its own, if it is an array."""
    views: dict[tuple[Any, ...], tuple[Form, dict[int, Ref]]] | None
    """By their layouts and addresses the first few, which a time loop makes again and again."""


def _forget(known: dict[int, _Known], entry: _Known) -> None:
    known.pop(entry.key, None)
    if entry.is_owner:  # a shadow refers to its buffer, and would wait for a collection
        entry.buffer.shadow = None


class Buffers:
    """One level's table."""

    def __init__(self, outer: Buffers | None) -> None:
        self.known: dict[int, _Known] = {}
        self._forget = functools.partial(_forget, self.known)
        self._foreign: list[tuple[_Extent, Any, _Known]] = []
        """Other libraries' memory is held, since nothing tells when it is freed."""
        self._most_foreign = _FEW_FOREIGN
        self._aliases: list[tuple[Any, Any]] = []
        self.twins: dict[Buffer, list[Ref]] = {}
        for array, alias in outer._aliases if outer else ():
            self._set_apart(array, alias)

    def close(self) -> None:
        for buffer in self.alive():
            buffer.shadow = None
        for table in (self.known, self._foreign, self._aliases, self.twins):
            table.clear()

    def alive(self) -> set[Buffer]:
        return {entry.buffer for entry in list(self.known.values())}

    def has_viewed(self, lender: object) -> bool:
        bases = (getattr(whole, "base", None) for _, whole, _ in self._foreign)
        return any(lender is (base.obj if type(base) is memoryview else base) for base in bases)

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
        view: HostArray | None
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
        if (views := base.views) is None:
            views = base.views = {}
        address, layout = address_of(array), (array.dtype, array.shape, array.strides)
        if (alike := views.get(layout)) is None:
            if not array.size or array.dtype.hasobject:
                return None
            ref = self._within(base, address, form_of(*layout, None))
            if len(views) < MOST_VIEWS:
                views[layout] = ref.form, {address: ref}
        elif (ref := alike[1].get(address)) is None:
            ref = self._within(base, address, alike[0])
            if len(alike[1]) < MOST_VIEWS:
                alike[1][address] = ref
        return ref

    def ref_if_new(self, array: HostArray) -> Ref | None:
        """For an array that owns memory which this level has not met, as most results do."""
        if array.base is not None or id(array) in self.known or self._foreign:
            return None
        if not (array.size and array.flags.owndata) or (dtype := array.dtype).hasobject:
            return None
        form, address = form_of(dtype, array.shape, array.strides, None), address_of(array)
        ref = first_view(form.nbytes, address % ALIGNMENT, form)
        own = self._enter(array, ref.buffer, address - ref.start)
        own.ref, own.is_owner = ref, True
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
        link: Any = array
        top, base = array, link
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
            if len(self._foreign) >= self._most_foreign:
                self._let_go()
            self._foreign.append((_extent(whole), whole, self._enter(whole, ref.buffer, origin)))
        elif owner is not array:
            self._enter(owner, ref.buffer, origin).is_owner = True
        if top is not array and top is not owner:
            self._enter(top, ref.buffer, origin)
        own = self._enter(array, ref.buffer, origin)
        own.ref, own.is_owner = ref, array is owner and not is_foreign
        return ref

    def _let_go(self) -> None:
        """Of foreign memory that is passive, and that nothing else holds."""
        self._foreign = [
            (extent, whole if entry.buffer.is_active or entry.buffer.twin else None, entry)
            for extent, whole, entry in self._foreign
        ]
        self._foreign = [
            (extent, whole, entry)
            for extent, _, entry in self._foreign
            if (whole := entry()) is not None
        ]
        self._most_foreign = max(_FEW_FOREIGN, 2 * len(self._foreign))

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
        entry.ref, entry.views, entry.is_owner = None, None, False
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
        return np.frombuffer(owner, np.uint8)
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
