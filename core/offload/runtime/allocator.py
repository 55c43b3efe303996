"""The caching allocator: freed blocks wait in power-of-two bins for the next request."""

import gc
import threading
from collections import defaultdict
from typing import Any

from offload.backend import AsynchronousStream, Context, Memory
from offload.errors import OutOfMemoryError
from offload.runtime.timeline import Timeline
from offload.trace import traced

SMALLEST_BIN = 256
LARGEST_BIN = 1 << 30
CACHED_SHARE = 0.8
"""Blocks are kept only while all that we hold stays within this share of the device's memory."""


class Allocation:
    """A block in use. Queued work holds it, so it goes back only when that work has ended."""

    __slots__ = ("_allocator", "_bin", "memory", "reads", "writes")

    def __init__(self, allocator: "Allocator", memory: Memory, bin_key: tuple[int, str]) -> None:
        self.memory = memory
        self.reads: dict[Timeline, int] = {}
        self.writes: dict[Timeline, int] = {}
        self._allocator = allocator
        self._bin = bin_key

    def note_use(self, timeline: Timeline, ticket: int, *, write: bool) -> None:
        uses = self.writes if write else self.reads
        if timeline not in uses:
            for finished in [line for line in list(uses) if line.is_spent()]:
                uses.pop(finished, None)
        uses[timeline] = ticket

    def await_access(self, *, write: bool) -> None:
        """Wait for queued writes, and before a write for queued reads too."""
        for uses in (self.writes, self.reads) if write else (self.writes,):
            for timeline, ticket in list(uses.items()):
                if not timeline.is_running_here():  # a host function comes before later work
                    timeline.wait(ticket)

    def __del__(self) -> None:
        self._allocator.give_back(self.memory, self._bin)


class Loan(Allocation):
    """Memory that another library, or a loaded module, owns."""

    __slots__ = ("_owner", "ready")

    def __init__(self, memory: Memory, owner: object) -> None:
        self.memory, self.reads, self.writes = memory, {}, {}
        self._owner = owner
        self.ready: tuple[AsynchronousStream, Any] | None = None
        """One of the device's streams, and a marker for the owner's pending work."""

    def await_access(self, *, write: bool) -> None:
        if self.ready is not None:
            self.ready[0].synchronize(self.ready[1])
        super().await_access(write=write)

    def __del__(self) -> None:
        pass


class Allocator:
    def __init__(self, context: Context, capacity: int, device: str) -> None:
        self._context = context
        self._capacity = capacity
        self._device = device
        self._lock = threading.RLock()  # the garbage collector may free a block at any moment
        self._bins: defaultdict[tuple[int, str], list[Memory]] = defaultdict(list)
        self._blocks: dict[int, Memory] = {}
        self._held = 0

    def allocate(self, size: int, kind: str) -> Allocation:
        binned = max(SMALLEST_BIN, 1 << (size - 1).bit_length()) if size <= LARGEST_BIN else size
        with self._lock:
            if free := self._bins.get((binned, kind)):
                return Allocation(self, free.pop(), (binned, kind))
        try:
            return self._allocate_block(binned, kind)
        except MemoryError:
            gc.collect()
            self._empty_cache()
        try:
            return self._allocate_block(max(size, 1), kind)
        except MemoryError:
            raise OutOfMemoryError(
                f"{self._device} cannot allocate {size:,} bytes; arrays hold {self._held:,} of its "
                f"{self._capacity:,}: free some, or work in smaller pieces"
            ) from None

    def give_back(self, memory: Memory, bin_key: tuple[int, str]) -> None:
        size = bin_key[0]
        with self._lock:
            if id(memory) not in self._blocks:  # released at shutdown
                return
            is_bin = size <= LARGEST_BIN and size.bit_count() == 1
            if is_bin and self._held <= CACHED_SHARE * self._capacity:
                self._bins[bin_key].append(memory)
            else:
                self._release_block(memory, size)

    def disown(self) -> list[Memory]:
        """Forget every block, in use or not, and return them."""
        blocks, self._blocks, self._bins = self._blocks, {}, defaultdict(list)
        return list(blocks.values())

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    @traced("allocate")
    def _allocate_block(self, size: int, kind: str) -> Allocation:
        memory = self._context.allocate(size, kind)
        with self._lock:
            self._blocks[id(memory)] = memory
            self._held += size
        return Allocation(self, memory, (size, kind))

    def _release_block(self, memory: Memory, size: int) -> None:
        del self._blocks[id(memory)]
        self._held -= size
        self._context.release(memory)

    def _empty_cache(self) -> None:
        with self._lock:
            for (size, _), free in list(self._bins.items()):
                while free:
                    self._release_block(free.pop(), size)

    def __repr__(self) -> str:
        return f"<Allocator of {self._device}>"
