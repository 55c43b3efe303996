"""A stream: command buffers on one of the device's queues, counted by a timeline semaphore."""

import contextlib
import ctypes
import threading
from collections import deque
from collections.abc import Callable
from ctypes import addressof, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from offload.backend import AsynchronousStream, Pointer
from offload.errors import BackendError
from offload_vulkan import structures as s
from offload_vulkan.api import TIMEOUT, Owned, check
from offload_vulkan.commands import ALL_COMMANDS, Commands, Graph, Place, Resources, Staged
from offload_vulkan.memory import Buffer

_TIMELINE, _RESETTABLE, _TIMESTAMP, _IN_64_BITS, _BOTTOM = 1, 0x2, 2, 0x1, 0x2000
_ONCE = s.CommandBufferBeginInfo(flags=0x1)
_ONCE_ADDRESS, _STAGE = addressof(_ONCE), c_uint32(ALL_COMMANDS)
_MOST_IN_FLIGHT, _QUERIES = 1024, 64
_LEAST_STAGING, _LARGEST_PIECE = 1 << 16, 4 << 20
_NANOSECONDS_PER_WAIT = 100_000_000
"""Between waits, a signal's handler can run."""


class Queue(NamedTuple):
    handle: int
    lock: threading.Lock


class Marker:
    def __init__(self, semaphore: Owned, value: int) -> None:
        self.semaphore, self.value = semaphore, value
        self.query: tuple[Owned, int] | None = None
        self.idle_queries: list[tuple[Owned, int]] = []

    def __del__(self) -> None:
        if self.query is not None:
            self.idle_queries.append(self.query)


class _Half:
    """Of the staging memory. One is filled while the device may still be using the other."""

    def __init__(self) -> None:
        self.buffer: Buffer | None = None
        self.used = self.last_value = 0


class VulkanStream(Commands, AsynchronousStream):
    has_direct_launch = True

    def __init__(self, resources: Resources, queue: Queue, alarm: c_uint32) -> None:
        super().__init__(resources)
        self.handle, self._queue_lock = queue
        self._alarm, self._lock, self._pool = alarm, threading.RLock(), self.new_pool(_RESETTABLE)
        counted = s.SemaphoreCreateInfo(pNext=s.SemaphoreTypeCreateInfo(semaphoreType=_TIMELINE))
        self._semaphore = self.device.create("Semaphore", counted)
        self._value, self._commands, self._reached = c_uint64(), c_void_p(), c_uint64()
        self._submitted = 0
        self._usual = self._submission()
        self._in_flight: deque[tuple[int, int | None, object]] = deque()
        """Each submission's value, its command buffer if that is ours, and what it needs."""
        self._idle: list[int] = []
        self._idle_queries: list[tuple[Owned, int]] = []
        self._halves = [_Half(), _Half()]

    def _submission(self, awaited: Marker | None = None) -> Any:
        waits = [] if awaited is None else [awaited]
        values = s.TimelineSemaphoreSubmitInfo(
            waitSemaphoreValueCount=len(waits),
            pWaitSemaphoreValues=s.array_of(c_uint64, [each.value for each in waits]),
            signalSemaphoreValueCount=1,
            pSignalSemaphoreValues=self._value,
        )
        return s.SubmitInfo(
            pNext=values,
            waitSemaphoreCount=len(waits),
            pWaitSemaphores=s.array_of(c_uint64, [each.semaphore.handle for each in waits]),
            pWaitDstStageMask=_STAGE,
            commandBufferCount=1,
            pCommandBuffers=self._commands,
            signalSemaphoreCount=1,
            pSignalSemaphores=c_uint64(self._semaphore.handle),
        )

    def run(self, record: Callable[..., object], *args: Any, how: Any = None) -> None:
        vk = self.vk
        with self._lock:
            commands = self._idle.pop() if self._idle else self._reused_or_new()
            if status := vk.BeginCommandBuffer(commands, _ONCE_ADDRESS):
                check(status, "BeginCommandBuffer")
            try:
                kept = record(commands, *args)
                self.barrier(commands)
            except BaseException:
                vk.EndCommandBuffer(commands)
                self._idle.append(commands)
                raise
            if status := vk.EndCommandBuffer(commands):
                check(status, "EndCommandBuffer")
            self._submit(commands, commands, kept, how or self._usual)

    def _submit(self, commands: int, own: int | None, kept: object, how: Any) -> None:
        # A value may be skipped, as after an interrupt, but none is signalled twice.
        self._value.value = value = self._value.value + 1
        self._commands.value = commands
        with self._queue_lock:
            status = self.vk.QueueSubmit(self.handle, 1, addressof(how), 0)
        check(status, "QueueSubmit")
        self._submitted = value
        self._in_flight.append((value, own, kept))

    def _reused_or_new(self) -> int:
        if len(self._in_flight) >= _MOST_IN_FLIGHT:
            self._await(self._semaphore, self._in_flight[_MOST_IN_FLIGHT // 2][0])
        self._retire()
        return self._idle.pop() if self._idle else self.new_command_buffer(self._pool)

    def _retire(self) -> None:
        reached, pending = self._reached, self._in_flight
        status = self.vk.GetSemaphoreCounterValue(
            self.device.handle, self._semaphore.handle, addressof(reached)
        )
        check(status, "GetSemaphoreCounterValue")
        while pending and pending[0][0] <= reached.value:
            if (own := pending.popleft()[1]) is not None:
                self._idle.append(own)

    def _await(self, semaphore: Owned, value: int, *, is_brief: bool = False) -> bool:
        wanted = s.SemaphoreWaitInfo(
            semaphoreCount=1, pSemaphores=c_uint64(semaphore.handle), pValues=c_uint64(value)
        )
        while (
            self.device.call("WaitSemaphores", wanted, _NANOSECONDS_PER_WAIT * (not is_brief))
            == TIMEOUT
        ):
            if is_brief:
                return False
        return True

    def launch_graph(self, graph: Graph) -> None:
        with self._lock:
            self._retire()
            self._submit(graph.commands, None, graph, self._usual)

    # The host's memory

    def stage(self, size: int) -> Staged:
        half = self._halves[0]
        if half.buffer is None or half.used + size > half.buffer.size:
            self._halves.reverse()
            half = self._halves[0]
            self._await(self._semaphore, min(half.last_value, self._submitted))
            if half.buffer is None or size > half.buffer.size:
                half.buffer = self.buffers.new(
                    max(1 << (size - 1).bit_length(), _LEAST_STAGING), "pinned"
                )
            half.used = 0
        offset, half.last_value = half.used, self._value.value + 1
        half.used += size + -size % 16
        return Staged(half.buffer, offset)

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        self.write_rows(destination, size, host_address, size, 1)

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        buffer, offset = self.buffers.locate(first)
        rows = max(min(_LARGEST_PIECE // max(size, 1), _LEAST_STAGING), 1)
        for row in range(0, count, rows):
            for start in range(0, size, _LARGEST_PIECE):
                place, source = (
                    (buffer, offset + row * pitch + start),
                    host_address + row * size + start,
                )
                self.run(
                    self._upload,
                    place,
                    pitch,
                    source,
                    min(size - start, _LARGEST_PIECE),
                    min(count - row, rows),
                )
        return True

    def _upload(
        self, commands: int, first: Place, pitch: int, source: int, size: int, count: int
    ) -> None:
        staged = self.stage(size * count)
        ctypes.memmove(staged.host_address, source, size * count)
        rows = [(staged.offset + n * size, first[1] + n * pitch, size) for n in range(count)]
        regions = s.array_of(c_uint64 * 3, rows)  # as VkBufferCopy has them
        self.vk.call("CmdCopyBuffer", commands, staged.place[0], first[0], count, regions)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        """It waits, as every driver does for memory that is not pinned."""
        buffer, offset = self.buffers.locate(source)
        pending: list[tuple[int, int, Staged, int]] = []

        def download(commands: int, start: int) -> None:
            staged = self.stage(length := min(size - start, _LARGEST_PIECE))
            self.transfer(commands, staged.place, (buffer, offset + start), length)
            pending.append((self._value.value + 1, start, staged, length))

        with self._lock:  # the device fills one half while the host empties the other
            for start in (*range(0, size, _LARGEST_PIECE), None):
                if start is not None:
                    self.run(download, start)
                while len(pending) > (start is not None):
                    value, done, staged, length = pending.pop(0)
                    self.synchronize(Marker(self._semaphore, value))
                    ctypes.memmove(host_address + done, staged.host_address, length)

    # Markers

    def record(self) -> Marker:
        with self._lock:
            marker = Marker(self._semaphore, 0)
            if self.physical.family.timestampValidBits:
                if not self._idle_queries:
                    wanted = s.QueryPoolCreateInfo(queryType=_TIMESTAMP, queryCount=_QUERIES)
                    pool = self.device.create("QueryPool", wanted)
                    self._idle_queries += [(pool, number) for number in range(_QUERIES)]
                marker.query, marker.idle_queries = self._idle_queries.pop(), self._idle_queries
                self.run(self._stamp, *marker.query)
            marker.value = self._submitted
        return marker

    def _stamp(self, commands: int, pool: Owned, number: int) -> Owned:
        self.vk.CmdResetQueryPool(commands, pool.handle, number, 1)
        self.vk.CmdWriteTimestamp(commands, _BOTTOM, pool.handle, number)
        return pool

    def wait(self, marker: Marker) -> None:
        self.run(lambda _: marker.semaphore, how=self._submission(marker))

    def done(self, marker: Marker) -> bool:
        return self._await(marker.semaphore, marker.value, is_brief=True)

    def synchronize(self, marker: Marker) -> None:
        self._await(marker.semaphore, marker.value)
        if self._alarm.value:
            self._alarm.value = 0
            raise BackendError(
                f"a kernel needs long loops, which {self.physical.name} lacks: its driver has cut "
                "one short, so the results are not to be used; upgrade the driver"
            )

    def finish(self) -> None:
        self.synchronize(Marker(self._semaphore, self._submitted))

    def seconds_between(self, first: Marker, second: Marker) -> float | None:
        ticks = []
        for query in (first.query, second.query):
            if query is None:
                return None
            arguments = query[0].handle, query[1], 1, 8, (found := c_uint64()), 8, _IN_64_BITS
            if self.device.call("GetQueryPoolResults", *arguments):
                return None
            ticks.append(found.value)
        half = 1 << self.physical.family.timestampValidBits - 1
        elapsed = (ticks[1] - ticks[0] + half) % (2 * half) - half
        return float(elapsed * self.physical.properties["timestampPeriod"] / 1e9)

    def close(self) -> None:
        with self._lock:
            with contextlib.suppress(BackendError):  # a lost device uses nothing any more
                self._await(self._semaphore, self._submitted)
            self._in_flight.clear()
            self._halves.clear()
            del self._pool
