"""The caching allocator: freed blocks wait in bins for the next request.

Queued work does not hold a block. One that is freed under it is handed out again at once, and its
first use decides: the same queue keeps it, since a queue runs in order, and any other gets another.
One that was exported is handed out only after the other library's work.
"""

import contextlib
import copy
import functools
import gc
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from offload.backend import AsynchronousStream, Context, DeviceDescription, Memory
from offload.errors import OutOfMemoryError
from offload.runtime.exports import Exports
from offload.runtime.timeline import Timeline
from offload.trace import traced

SMALLEST_BIN = 256
LARGE = 1 << 16
"""Past this, there are eight bins from one power of two to the next."""
CACHED_SHARE = 0.8
"""Blocks are kept only while all that we hold stays within this share of the device's memory."""

_OVER_PEAK, _SPARE_BYTES = 2, 1 << 28
"""A CPU's memory is the whole program's, and running out of it ends the process. So there, all that
we hold also stays within so many times the most that was ever in use, and so many bytes."""
T = TypeVar("T")
Bin = tuple[int, str]
Uses = dict[Timeline, int]
"""For each queue, the ticket of its last task on a block."""
_NONE: Uses = {}
_ADOPTED: Bin = (0, "device")


@functools.lru_cache(1024)
def _bin_size(size: int) -> int:
    power = max(SMALLEST_BIN, 1 << (size - 1).bit_length())
    return power if size <= LARGE else size + -size % (power >> 4)


class Allocation:
    """A block in use."""

    __slots__ = (
        *("__weakref__", "_allocator", "_original"),
        *("bin", "earlier", "exports", "memory", "reads", "writes"),
    )

    def __init__(
        self, allocator: "Allocator", bin: Bin, memory: Memory, earlier: Uses | None = None
    ) -> None:
        self.memory = memory
        self.earlier = earlier
        """The work of one queue on the block's last owner, which may not have ended."""
        self.reads: Uses = {}
        self.writes: Uses = {}
        self.exports: Exports | None = None
        self.bin = bin
        self._allocator = allocator
        self._original: Allocation | None = None

    @property
    def base(self) -> object:
        """As a NumPy array's: what the memory belongs to, if not to this."""
        is_adopted = self._original is None and getattr(self, "bin", None) is _ADOPTED
        return self.memory.handle if is_adopted else self._original

    def alias(self) -> "Allocation":
        """Another object for the same block, once it is claimed. Their work is ordered as one's."""
        alias = copy.copy(self)
        alias._original = self
        return alias

    def claim(self, timeline: Timeline | None) -> None:
        """Comes before `memory` is read, for work on that queue or, with None, on the host."""
        if self.earlier is not None:
            self._allocator.settle(self, timeline)

    def note_use(self, timeline: Timeline, ticket: int, *, write: bool) -> None:
        uses = self.writes if write else self.reads
        if timeline not in uses:
            for other in list(uses):
                other.forget_if_spent(uses)
        uses[timeline] = ticket

    def await_access(self, write: bool) -> None:
        """Wait for queued writes, and before a write for queued reads too."""
        if self.exports is not None:
            for stream in self.peers():
                stream.finish()
        for uses in (self.writes, self.reads) if write else (self.writes,):
            for timeline, ticket in list(uses.items()):
                timeline.wait_for_memory(ticket)

    def export(self, stream: AsynchronousStream, view: object) -> None:
        """For as long as `view` lives, another library may queue work on `stream`."""
        self._allocator.note_export(self, stream, view)

    def peers(self) -> list[AsynchronousStream]:
        """Other libraries' streams that use this memory."""
        if (exports := self.exports) is None:
            return []
        if not (streams := exports.streams()):
            self._allocator.forget_exports(self)
        return streams

    def __del__(self) -> None:
        if self._original is None:
            self._allocator.give_back(self)
        elif self.exports is not None:
            self._original.exports, self._original.__class__ = self.exports, _Exported


class _Exported(Allocation):
    """The fast path takes only the plain class, since it orders nothing with other libraries."""

    __slots__ = ()


class Loan(Allocation):
    """Memory that another library, or a loaded module, owns. Queued work holds it."""

    __slots__ = ("_owner", "find_stream", "ready")

    def __init__(self, memory: Memory, owner: object) -> None:
        self.memory, self.reads, self.writes, self.earlier = memory, {}, {}, None
        self._owner, self.exports, self._original = owner, None, None
        self.find_stream: Callable[[], AsynchronousStream] | None = None
        """Gives the stream on which the owner would now queue work."""
        self.ready: tuple[AsynchronousStream, Any] | None = None
        """One of the device's streams, and a marker for the owner's pending work."""

    def await_access(self, write: bool) -> None:
        if self.ready is not None:
            self.ready[0].synchronize(self.ready[1])
        super().await_access(write)

    def export(self, stream: AsynchronousStream, view: object) -> None:
        self.exports = self.exports or Exports()
        self.exports.add(stream, view)

    def peers(self) -> list[AsynchronousStream]:
        streams = [] if self.exports is None else self.exports.streams()
        return streams if self.find_stream is None else [*streams, self.find_stream()]

    def __del__(self) -> None:
        pass


_Block = tuple[Memory, Uses]


def _pending(uses: Uses) -> Uses:
    return {timeline: ticket for timeline, ticket in uses.items() if ticket > timeline.completed}


class Allocator:
    def __init__(self, context: Context, facts: DeviceDescription, device: str) -> None:
        self._context = context
        self._capacity, self._is_on_cpu = facts.memory_bytes, facts.kind == "cpu"
        self._device = device
        self._lock = threading.RLock()  # the garbage collector may free a block at any moment
        self._idle: defaultdict[Bin, list[Memory]] = defaultdict(list)
        self._busy: defaultdict[Bin, list[_Block]] = defaultdict(list)
        self._blocks: dict[int, tuple[Memory, int]] = {}
        self._held = self._most_in_use = 0
        self._exported: dict[int, Exports] = {}
        """By the id of each block that has been exported."""
        self._returned: defaultdict[Bin, list[_Block]] = defaultdict(list)
        """Those that are freed, but may still have another library's work."""
        self.host_views = weakref.WeakKeyDictionary[object, Memory]()
        """The pinned and managed blocks that NumPy arrays lie in, by those arrays' bases."""
        self._after_last_view: Callable[[], None] | None = None

    def allocate(self, size: int, kind: str) -> Allocation:
        bin = (_bin_size(size), kind)
        if idle := self._idle[bin]:
            try:
                return Allocation(self, bin, idle.pop())
            except IndexError:  # another thread came first
                pass
        if self._returned:
            self._reclaim(bin)
        if (found := self._take(bin, None)) is not None:
            return Allocation(self, bin, found[0], found[1] or None)
        try:
            return Allocation(self, bin, self._allocate_block(*bin))
        except MemoryError:
            exact = (max(size, 1), kind)
            return Allocation(self, exact, self._allocate_in_need(exact))

    def adopt(self, memory: Memory) -> Allocation:
        """Memory that is freed with its last reference. It is kept while queued work uses it."""
        while self._busy.get(_ADOPTED) and self._take(_ADOPTED, set()):
            pass
        return Allocation(self, _ADOPTED, memory)

    def settle(self, allocation: Allocation, timeline: Timeline | None) -> None:
        with self._lock, contextlib.suppress(MemoryError):
            earlier = _pending(allocation.earlier or _NONE)
            if earlier and timeline not in earlier and not allocation.reads:  # its first use
                bin, given_up = allocation.bin, (allocation.memory, earlier)
                found = self._take(bin, {timeline})
                allocation.memory, earlier = found or (self._allocate_block(*bin), _NONE)
                self._busy[bin].append(given_up)
            allocation.reads.update(earlier | allocation.reads)
            allocation.earlier = earlier or None
            return
        for other, ticket in earlier.items():  # there is no room for another block
            other.reach(ticket)
        allocation.earlier = None

    def give_back(self, allocation: Allocation) -> None:
        memory = allocation.memory
        uses: Uses = {}
        for notes in (allocation.earlier or _NONE, allocation.reads, allocation.writes):
            for timeline, ticket in notes.items() if notes else ():
                if ticket > timeline.completed and ticket > uses.get(timeline, 0):
                    uses[timeline] = ticket
        if allocation.bin is _ADOPTED:
            if uses:
                self._busy[_ADOPTED].append((memory, uses))
        elif id(memory) not in self._blocks:  # after a shutdown
            if self._after_last_view is not None and not sys.is_finalizing():
                self._release_viewed(memory, self._after_last_view)
        elif allocation.exports is not None:
            self._returned[allocation.bin].append((memory, uses))
        elif uses:
            self._busy[allocation.bin].append((memory, uses))
        elif self._held <= CACHED_SHARE * self._capacity:
            self._idle[allocation.bin].append(memory)
        else:
            self._release(memory)

    def note_export(self, allocation: Allocation, stream: AsynchronousStream, view: object) -> None:
        with self._lock:
            exports = self._exported.setdefault(id(allocation.memory), Exports())
            exports.add(stream, view)
            allocation.exports, allocation.__class__ = exports, _Exported

    def forget_exports(self, allocation: Allocation) -> None:
        with self._lock:
            if allocation.exports is not None and not allocation.exports.streams():
                self._exported.pop(id(allocation.memory), None)  # an alias may have come first
                allocation.exports, allocation.__class__ = None, Allocation

    def trim(self) -> None:
        """Release every freed block that no queued work uses."""
        for bin in list(self._returned):
            self._reclaim(bin)
        for bin in [*self._idle, *self._busy]:
            while (found := self._take(bin, set())) is not None:
                self._release(found[0])

    def disown(self) -> list[Memory]:
        """Forget every block, in use or not, and return them."""
        blocks, self._blocks = self._blocks, {}
        self._idle, self._busy = defaultdict(list), defaultdict(list)
        self._returned = defaultdict(list)
        return [memory for memory, _ in blocks.values()]

    def close(self, close_context: Callable[[], None]) -> None:
        """Release every block. Those that another library views, and the context, last as long."""
        exported, blocks = self._exported, self.disown()
        self._exported = {key: each for key, each in exported.items() if each.is_viewed()}
        for key in {*map(id, self.host_views.values())}.intersection(map(id, blocks)):
            self._exported[key] = exported.get(key) or Exports()
        try:
            for memory in blocks:
                if id(memory) not in self._exported:
                    if id(memory) in exported:
                        exported[id(memory)].finish()
                    self._context.release(memory)
        finally:
            if self._exported:
                self._after_last_view = close_context
            else:
                close_context()

    def _release_viewed(self, memory: Memory, close_context: Callable[[], None]) -> None:
        if (exports := self._exported.pop(id(memory), None)) is not None:
            exports.finish()
            self._context.release(memory)
            if not self._exported:
                close_context()

    def _reclaim(self, bin: Bin) -> None:
        with contextlib.suppress(IndexError):  # none is left
            while True:
                memory, _ = block = self._returned[bin].pop()
                self._exported.pop(id(memory)).finish()
                self._busy[bin].append(block)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _take(self, bin: Bin, queues: set[Timeline | None] | None) -> _Block | None:
        """A block that is idle; or else that just one of these queues uses. None allows any."""
        with self._lock:
            if idle := self._idle[bin]:
                with contextlib.suppress(IndexError):  # `allocate` takes no lock
                    return idle.pop(), _NONE
            busy, best = self._busy[bin], None
            for position, (memory, uses) in enumerate(busy):
                if not (left := _pending(uses)):
                    del busy[position]
                    return memory, _NONE
                if len(left) == 1 and (queues is None or left.keys() <= queues):
                    best = position, left
            return None if best is None else (busy.pop(best[0])[0], best[1])

    def _allocate_in_need(self, bin: Bin) -> Memory:
        return self.with_room(lambda: self._allocate_block(*bin), f"allocate {bin[0]:,} bytes")

    def with_room(self, attempt: Callable[[], T], what: str) -> T:
        """If the driver runs out of memory, empties the cache and tries once more."""
        try:
            return attempt()
        except MemoryError:
            gc.collect()
        for _, uses in [block for blocks in list(self._busy.values()) for block in blocks]:
            for timeline, ticket in uses.items():
                timeline.reach_if_issued(ticket)
        self.trim()
        try:
            return attempt()
        except MemoryError:
            raise OutOfMemoryError(
                f"{self._device} cannot {what}; arrays hold {self._held:,} of "
                f"its {self._capacity:,}: free some, or work in smaller pieces"
            ) from None

    @traced("allocate")
    def _allocate_block(self, size: int, kind: str) -> Memory:
        if self._held + size > self._most_to_hold(size):
            self.trim()
        memory = self._context.allocate(size, kind)
        with self._lock:
            self._blocks[id(memory)] = memory, size
            self._held += size
        return memory

    def _most_to_hold(self, wanted: int) -> float:
        if not self._is_on_cpu or self._held + wanted <= _SPARE_BYTES:
            return CACHED_SHARE * self._capacity
        bins: list[tuple[Bin, list[Any]]] = [*self._idle.items(), *self._busy.items()]
        cached = sum(size * len(blocks) for (size, _), blocks in bins)
        self._most_in_use = max(self._most_in_use, self._held - cached + wanted)
        return min(CACHED_SHARE * self._capacity, _OVER_PEAK * self._most_in_use + _SPARE_BYTES)

    def _release(self, memory: Memory) -> None:
        with self._lock:
            if (block := self._blocks.pop(id(memory), None)) is not None:
                self._held -= block[1]
                self._context.release(memory)

    def __repr__(self) -> str:
        return f"<Allocator of {self._device}>"
