"""Copy on write. What a later sweep needs is left where it is, until something overwrites it.

Then only the part that is overwritten is saved, as an `Undo`. Going backwards, each puts its part
back: into a copy of the buffer, since the program's own memory stays as the program left it.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from offload_compiler.gradients.buffers import ARRAYS, Buffer, Ref, is_tracked
from offload_compiler.gradients.levels import NOWHERE, PLAIN, SEQUENCES, Level, like
from offload_compiler.gradients.primitives import Record
from offload_compiler.gradients.stores import Store, bare, copied, dressed


class Undo:
    __slots__ = ("key", "old", "ref")

    def __init__(self, level: Level, ref: Ref, array: Any, key: Any = ..., on: Any = None) -> None:
        self.ref = ref
        if key is not ...:
            self.key, self.old = snapshot(key), level.get_item(bare(array), key, NOWHERE)
        elif level is PLAIN and type(array) is np.ndarray:
            self.key, self.old = key, array.copy()
        else:
            self.key, self.old = key, copied(level, array, on)

    def back(self, sweep: Any) -> None:
        ref, values = self.ref, sweep.values
        if self.key is ... and ref.is_whole:
            values.stores[ref.buffer] = Store(self.old, ref)
            values.private.discard(ref.buffer)
        else:
            sweep.level.set_item(values.to_write(ref), self.key, self.old, NOWHERE)


@functools.cache
def keep_freed_memory() -> None:
    """So that the next gradient's copies find pages that are mapped, which is ten times as fast.

    glibc keeps twice as much free memory as the largest block that was freed, up to 32 MB.
    """
    if sys.platform == "linux":
        library = ctypes.CDLL(None)
        library.malloc.restype = ctypes.c_void_p
        library.free(ctypes.c_void_p(library.malloc(ctypes.c_size_t(31 << 20))))


def snapshot(key: Any) -> Any:
    if isinstance(key, SEQUENCES):
        return like(key, map(snapshot, key))
    return key.copy() if isinstance(key, ARRAYS) else key


class Needs(dict[Buffer, list[int]]):
    """For each buffer, the span in which elements are needed as they are now."""

    def add(self, ref: Ref) -> None:
        low, high = ref.start + ref.form.low, ref.start + ref.form.high
        if (span := self.get(ref.buffer)) is None:
            self[ref.buffer] = [low, high]
            return
        if low < span[0]:
            span[0] = low
        if high > span[1]:
            span[1] = high

    def are_hit(self, ref: Ref, key: Any = ...) -> bool:
        """Whether a write needs an Undo. They are taken to be met by it."""
        if (span := self.get(ref.buffer)) is None:
            return False
        form = ref.form
        low, high = ref.start + form.low, ref.start + form.high
        if high <= span[0] or span[1] <= low:
            return False
        if form.is_dense and key is ...:
            if low <= span[0] and span[1] <= high:
                del self[ref.buffer]
            elif low <= span[0]:
                span[0] = high
            elif span[1] <= high:
                span[1] = low
        return True


class Nested(Record):
    """Tuples, lists and dicts as they were, with a Ref for each array."""

    __slots__ = ("refs", "structure")

    def __init__(self, structure: Any, refs: list[Ref]) -> None:
        self.structure, self.refs = structure, refs


def replaced(value: Any, is_leaf: Any, change: Any) -> Any:
    if isinstance(value, SEQUENCES):
        return like(value, [replaced(item, is_leaf, change) for item in value])
    if type(value) is dict:
        return {name: replaced(item, is_leaf, change) for name, item in value.items()}
    return change(value) if is_leaf(value) else value


def frozen(value: Any, ref_of: Any, arrays: list[tuple[Ref, Any]]) -> Any:
    """Adds the arrays within it to `arrays`."""
    refs: list[Ref] = []

    def note(array: Any) -> Ref:
        refs.append(ref_of(array))
        arrays.append((refs[-1], array))
        return refs[-1]

    structure = replaced(value, is_tracked, note)
    return Nested(structure, refs) if refs else structure


class Values:
    """What the buffers hold, at the point that a sweep has come to."""

    def __init__(self, level: Level, stores: dict[Buffer, Store]) -> None:
        self._level, self.stores = level, stores
        self.private: set[Buffer] = set()
        """Those whose stores are this sweep's own to write."""

    def view(self, ref: Ref) -> Any:
        store = self.stores[ref.buffer]
        return store.array if ref is store.ref else store.view(ref)

    def of(self, place: Any) -> Any:
        """An operand, of the type that the program gave."""
        if type(place) is Ref:
            value, form = self.stores[place.buffer].view(place), place.form
            return value if form.device is None else dressed(value, form)
        if type(place) is Nested:
            return replaced(place.structure, lambda item: type(item) is Ref, self.of)
        return place

    def to_write(self, ref: Ref) -> Any:
        buffer = ref.buffer
        if buffer not in self.private:
            if (store := self.stores.get(buffer)) is None:
                self.stores[buffer] = Store.for_view(self._level, ref)
            else:
                self.stores[buffer] = store.copy(self._level)
            self.private.add(buffer)
        store = self.stores[buffer]
        return store.array if ref is store.ref else store.view(ref)

    def create(self, ref: Ref, array: Any) -> None:
        """Takes a result that was computed again."""
        buffer, form, array = ref.buffer, ref.form, bare(array)
        is_alike = array.strides == form.strides and isinstance(array, np.ndarray) != bool(
            form.remote
        )
        is_all = form.high - form.low == buffer.high - buffer.low
        if is_alike and is_all and (form.remote or array.flags.writeable):
            self.stores[buffer] = Store(array, ref)
            self.private.add(buffer)
        else:
            self.drop(buffer)
            self._level.set_item(self.to_write(ref), ..., array, NOWHERE)

    def drop(self, buffer: Buffer) -> None:
        self.stores.pop(buffer, None)
        self.private.discard(buffer)
