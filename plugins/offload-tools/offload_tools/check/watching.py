"""Runs a launch on one thread, with shadow memory, and words the races that its visits meet."""

import ctypes
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid, Stream
from offload.errors import LaunchError, OutOfMemoryError
from offload.races import footprint as kinds
from offload.races.conflicts import are_unordered
from offload.races.footprint import Footprint
from offload.races.placement import Footing
from offload.runtime.executable import Executable
from offload.runtime.host_arrays import HostArray
from offload.runtime.launch import Launch
from offload.runtime.reports import Inbox
from offload.runtime.selection import device
from offload.runtime.state import state_of
from offload_compiler import ir
from offload_host.kernel import address_of
from offload_tools.check import layout
from offload_tools.check.findings import Access, Finding, element_of, work_item_of

_KINDS = {kinds.READ: layout.READS, kinds.WRITE: layout.WRITES}
_Report = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_NewPage = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_CHUNK_BYTES, _ALIGNMENT = 1 << 25, 64
"""NumPy asks for huge pages for so much."""


class Shadow:
    """Of all memory. One launch has it at a time."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.directory = np.zeros(layout.TABLES, np.int64)
        self.new_page = _NewPage(self._new_page)
        self.is_short = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._chunks: list[HostArray] = []
        self._next_serial, self._spare = 1, range(0)

    def floor_for(self, work_items: int) -> int:
        """Above every visit so far."""
        if work_items >= 1 << layout.SERIAL_BITS:
            raise LaunchError(
                f"{work_items:,} work-items are too many to check; use a smaller input"
            )
        if self._next_serial + work_items > 1 << layout.SERIAL_BITS:
            self.directory[:] = 0
            self._start_afresh()
        first, self._next_serial = self._next_serial, self._next_serial + work_items
        return first << layout.SERIAL

    def _new_page(self, size: int) -> int:
        if len(self._spare) < size:
            try:
                self._chunks.append(np.zeros(_CHUNK_BYTES + _ALIGNMENT, np.uint8))
            except MemoryError:
                self.is_short = True
                return 0
            start = self._chunks[-1].ctypes.data
            self._spare = range(start := start + -start % _ALIGNMENT, start + _CHUNK_BYTES)
        page, self._spare = self._spare.start, self._spare[size:]
        return page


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
        if (count := len(meanings)) > layout.CROWDED:
            raise LaunchError(f"{kernel.name} has too many lines to check; split it")
        accesses = (kernel.footprint.accesses[number] for number in self._numbers)
        self._kinds = np.array([_KINDS.get(a.kind, layout.UPDATES) for a in accesses], np.uint8)
        self._settled, self._callback = (
            np.zeros((count, count), np.uint8),
            _Report(self._on_meeting),
        )
        self._state = state = np.zeros((), layout.WATCH)
        state["directory"], state["sites"] = shadow.directory.ctypes.data, count
        state["kinds"], state["settled"] = self._kinds.ctypes.data, self._settled.ctypes.data
        for name, function in (("new_page", shadow.new_page), ("report", self._callback)):
            state[name] = ctypes.cast(function, ctypes.c_void_p).value
        self.address: int = self._state.ctypes.data
        self._launch: Launch | None = None

    def run(self, launch: Launch, start: Callable[[], None]) -> None:
        grid = launch.grid
        count = math.prod(grid.group_counts) * math.prod(grid.group or ())
        with self._shadow.lock:
            self._state["floor"], self._launch = self._shadow.floor_for(count), launch
            try:
                start()
            finally:
                self._launch = None
        if self._shadow.is_short:
            raise OutOfMemoryError(
                f"there is no memory left to check {self._kernel.name}, which takes 8 to 40 bytes "
                "for each element that may be raced for; use a smaller input"
            )

    def _on_meeting(self, theirs: int, ours: int, key: int, address: int) -> None:
        footprint, launch = self._kernel.footprint, self._launch
        numbers = [self._numbers[visit & layout.CROWDED] for visit in (theirs, ours)]
        first, second = (footprint.accesses[number] for number in sorted(numbers))
        if launch is None or not are_unordered(footprint, first, second):
            return
        items = [visit >> layout.SERIAL for visit in (theirs, ours)]
        ids = [_ids_of(item, launch.grid) for item in items]
        shared, index = divmod(key % (1 << layout.ADDRESS_BITS), layout.SHARED_ROOM // first.size)
        accesses = []
        for number, own in zip(numbers, ids, strict=True):
            access = footprint.accesses[number]
            element = f"element {index} of a shared array"
            if access.array >= 0:
                element = self._element(access.array, address, launch.arguments)
            line = access.where[0], access.where[1]
            accesses.append(Access(line, work_item_of(own), access.kind, element))
        size = math.prod(launch.grid.group or (1,))
        are_together = items[0] // size == items[1] // size
        cure = _cure({first.kind, second.kind}, are_together=are_together)
        made_at = self._kernel.shared[shared] if first.array < 0 else None
        self._report(Finding("race", self._kernel.name, accesses, cure, made_at))

    def _element(self, position: int, address: int, words: Sequence[Any]) -> str:
        """A site may stand for several arrays, where a variable chooses among them."""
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
        self._serial = state_of(device("host:serial"))

    def run(self, stream: Stream, launch: Launch, inbox: Inbox | None = None) -> None:
        serial = self._serial.use().stream
        self._watch.run(launch, lambda: self._inner.run(serial, launch, inbox))
