"""Runs a launch on one thread, with shadow memory, and words the races that its visits meet."""

import ctypes
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid, Stream
from offload.backend.loader import Library
from offload.errors import LaunchError, OutOfMemoryError
from offload.races import footprint as kinds
from offload.races.conflicts import are_unordered
from offload.races.footprint import Footprint
from offload.races.placement import Footing
from offload.runtime.executable import Executable
from offload.runtime.launch import Launch
from offload.runtime.reports import Inbox
from offload.runtime.selection import device
from offload.runtime.state import state_of
from offload_compiler import ir
from offload_host.kernel import address_of
from offload_tools.check import layout
from offload_tools.check.findings import Access, Finding, element_of, work_item_of

_KINDS = {kinds.READ: layout.READS, kinds.WRITE: layout.WRITES}
_Report = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_SERIAL = layout.SITE_BITS + layout.EPOCH_BITS


class Shadow:
    """The cells of all memory. One launch has them at a time."""

    def __init__(self, library: Library) -> None:
        self.lock = threading.RLock()
        self.directory = np.zeros(layout.SIZES * layout.TABLES, np.int64)
        self._forget, self._next = library.function("offload_forget", 2), 1

    def serials(self, count: int) -> int:
        """The first of so many that no cell holds."""
        if count >= 1 << layout.SERIAL_BITS:
            raise LaunchError(f"{count:,} work-items are too many to check; use a smaller input")
        if self._next + count > 1 << layout.SERIAL_BITS:
            self._forget(self.directory.ctypes.data, len(self.directory))
            self._next = 1
        first, self._next = self._next, self._next + count
        return first


class Watched(NamedTuple):
    """Of one kernel."""

    name: str
    footprint: Footprint
    arrays: Mapping[ir.ArrayParameter, str]
    shared: Sequence[ir.Where | None]


class Watch:
    """Of one version of a kernel. Its sites are those accesses that differ in what they mean."""

    def __init__(
        self,
        shadow: Shadow,
        kernel: Watched,
        numbers: Sequence[int],
        report: Callable[[Finding], None],
    ) -> None:
        self._shadow, self._kernel, self._report = shadow, kernel, report
        meanings: dict[object, int] = {}
        self._numbers: list[int] = []
        self.sites: dict[int, int] = {}
        """By the number of each access."""
        for number in numbers:
            a = kernel.footprint.accesses[number]
            meaning = a.kind, a.array, a.operator, a.absorbing, a.acquires, a.releases, *a.where
            meaning += (a.value,) * _is_one_value(kernel.footprint, a)
            self.sites[number] = meanings.setdefault(meaning, len(meanings))
            self._numbers += [number] * (len(meanings) > len(self._numbers))
        if (count := len(meanings)) > 1 << layout.SITE_BITS:
            raise LaunchError(f"{kernel.name} has too many lines to check; split it")
        accesses = (kernel.footprint.accesses[number] for number in self._numbers)
        self._kinds = np.array([_KINDS.get(a.kind, layout.UPDATES) for a in accesses], np.uint8)
        self._settled, self._callback = (
            np.zeros((count, count), np.uint8),
            _Report(self._on_meeting),
        )
        tables = (
            shadow.directory.ctypes.data,
            count,
            self._kinds.ctypes.data,
            self._settled.ctypes.data,
        )
        callback = ctypes.cast(self._callback, ctypes.c_void_p).value
        self._state = np.array((0, *tables, callback, 0), layout.WATCH)
        self.address: int = self._state.ctypes.data
        self._launch: Launch | None = None

    def run(self, launch: Launch, start: Callable[[], None]) -> None:
        grid = launch.grid
        count = math.prod(grid.group_counts) * math.prod(grid.group or ())
        with self._shadow.lock:
            self._state["first_serial"], self._launch = self._shadow.serials(count), launch
            try:
                start()
            finally:
                self._launch = None
        if self._state["is_short"]:
            raise OutOfMemoryError(
                f"there is no memory left to check {self._kernel.name}, which takes 32 bytes for "
                "each element that may be raced for; use a smaller input"
            )

    def _on_meeting(self, theirs: int, ours: int, address: int) -> None:
        footprint, launch = self._kernel.footprint, self._launch
        numbers = [self._numbers[visit & (1 << layout.SITE_BITS) - 1] for visit in (theirs, ours)]
        first, second = (footprint.accesses[number] for number in sorted(numbers))
        if launch is None or not are_unordered(footprint, first, second):
            return
        items = [(visit >> _SERIAL) - int(self._state["first_serial"]) for visit in (theirs, ours)]
        ids = [_ids_of(item, launch.grid) for item in items]
        accesses = []
        for number, own in zip(numbers, ids, strict=True):
            access = footprint.accesses[number]
            element = self._element(access.array, address, access.size, launch.arguments)
            line = access.where[0], access.where[1]
            accesses.append(Access(line, work_item_of(own), access.kind, element))
        size = math.prod(launch.grid.group or (1,))
        are_together = items[0] // size == items[1] // size
        cure = _cure({first.kind, second.kind}, are_together=are_together)
        made_at = self._kernel.shared[_shared_place(address)[0]] if first.array < 0 else None
        self._report(Finding("race", self._kernel.name, accesses, cure, made_at))

    def _element(self, position: int, address: int, size: int, words: Sequence[Any]) -> str:
        """A site may stand for several arrays, where a variable chooses among them."""
        if position < 0:
            return f"element {_shared_place(address)[1] // size} of a shared array"
        arrays = sorted(self._kernel.arrays, key=lambda array: array.position != position)
        for array in arrays:
            pointer, *rest = words[array.position :][: 1 + 2 * array.rank]
            shape, strides = tuple(rest[: array.rank]), tuple(rest[array.rank :])
            placed = Footing(None, address_of(pointer), shape, strides, array.itemsize)
            if address in range(*placed.span()):
                index = placed.index_at(address - placed.start)
                return element_of(self._kernel.arrays[array], index)
        return "memory outside its arguments"


def _is_one_value(footprint: Footprint, access: kinds.Access) -> bool:
    """Whether all work-items store the same there, so that it is no race with itself."""
    return access.kind == kinds.WRITE and not footprint.varies[access.value or 0] & ~kinds.DATA


def _shared_place(address: int) -> tuple[int, int]:
    return divmod(address - layout.SHARED_START, layout.SHARED_ROOM)


def _ids_of(item: int, grid: Grid) -> list[int]:
    group = grid.group or (1,) * len(grid.shape)
    places = np.unravel_index(item, (*grid.group_counts, *group))
    return [int(places[axis] * size + places[len(group) + axis]) for axis, size in enumerate(group)]


def _cure(both: set[str], *, are_together: bool) -> str:
    barrier = ", or put ol.barrier() between the two" * are_together
    if both == {kinds.WRITE}:
        return (
            "give each work-item an element of its own, or combine the values with += or min or max"
        )
    if both == {kinds.READ, kinds.WRITE}:
        return f"read from one array and write to another{barrier}"
    if kinds.READ in both:
        return f"read it in a later launch, or use what ol.atomic_add() returns{barrier}"
    return f"do one of the two in another launch{barrier}"


class OnOneThread(Executable):
    """It has no handle and it blocks, so neither the fast path nor a graph calls it directly."""

    def __init__(self, inner: Executable, facts: dict[str, Any], watch: Watch) -> None:
        super().__init__(None, facts)
        self.blocks, self._inner, self._watch = True, inner, watch

    def run(self, stream: Stream, launch: Launch, inbox: Inbox | None = None) -> None:
        serial = state_of(device("host:serial")).use().stream
        self._watch.run(launch, lambda: self._inner.run(serial, launch, inbox))
