"""Where kernels on a device leave a fault for the host to find.

The record lies in device memory, where claiming it is cheap. A kernel that claims it also sets
a word of pinned memory, so a wait that finds no fault there asks nothing more of the driver.
"""

import ctypes
import threading
from collections.abc import Callable

import numpy as np

from offload.backend import Fault, Stream, gpu_abi
from offload.runtime.state import DeviceState, finish
from offload.runtime.timeline import Timeline
from offload.runtime.transfer import scratch

Explain = Callable[[Fault], Exception]

TAG_PER_TICKET = 1 << 20

_making = threading.Lock()


class FaultBox:
    """Holds the first fault of the launches that it was given to. One stream uses it at a time."""

    def __init__(self, device: DeviceState, stream: Stream) -> None:
        self._device = device
        self._stream = stream
        self._region = scratch(device, (gpu_abi.FAULT_SIGNAL + 1,), np.dtype(np.int64))
        self.pointer = self._region.pointer
        self._empty = np.zeros(gpu_abi.FAULT_SIGNAL + 1, np.int64)
        self._signal: ctypes.c_int | None = None
        self._all_signal = True
        if device.context.has_addresses and "pinned" in device.context.memory_kinds:
            self._pinned = device.use().allocator.allocate(gpu_abi.WORD, "pinned")
            self._pinned.claim(None)
            self._empty[gpu_abi.FAULT_SIGNAL] = self._pinned.memory.handle
            self._signal = ctypes.c_int.from_address(self._pinned.memory.host_address or 0)
        self._kernels: dict[Explain, int] = {}
        self.latest = self._seen = 0
        self._lock, self._numbering = threading.Lock(), threading.Lock()
        device.run(self._clear)

    @classmethod
    def of_queue(cls, device: DeviceState, timeline: Timeline) -> "FaultBox":
        if timeline.watcher is None:
            made = FaultBox(device, timeline.stream)
            with _making:
                timeline.watcher = timeline.watcher or made
        assert isinstance(timeline.watcher, FaultBox)
        return timeline.watcher

    def tag(self, ticket: int, explain: Explain, *, signals: bool) -> int:
        """What a launch writes, to say which it was. In a graph, its ticket is 0."""
        with self._numbering:
            self.latest = max(self.latest, ticket)
            self._all_signal &= signals
            return ticket * TAG_PER_TICKET + self._kernels.setdefault(explain, len(self._kernels))

    def is_due(self) -> bool:
        return self.latest > self._seen

    def faults(self, completed: int) -> list[tuple[int, Exception]]:
        """Without waiting for later launches, unless there is a fault."""
        with self._lock:
            if (sound := self._seen) >= min(completed, self.latest):
                return []
            self._seen = min(completed, self.latest)
            stream = self._device.use().stream
            if self._is_known_empty() or not self._read(stream)[gpu_abi.CLAIMED]:
                return []
            return [(ticket or sound + 1, error) for ticket, error in self.take()]

    def take(self) -> list[tuple[int, Exception]]:
        """Waits for the stream, and leaves the box empty."""
        finish(self._stream)
        if self._is_known_empty():
            return []
        words = self._read(self._stream)
        if not words[gpu_abi.CLAIMED]:
            return []
        self._clear(self._stream)
        ticket, kernel = divmod(words[gpu_abi.FAULT_TAG], TAG_PER_TICKET)
        fault = Fault(words[gpu_abi.FAULT_SITE], words[gpu_abi.FAULT_VALUES :])
        return [(ticket, list(self._kernels)[kernel](fault))]

    def forget(self) -> None:
        self._kernels.clear()

    def _is_known_empty(self) -> bool:
        return self._all_signal and self._signal is not None and not self._signal.value

    def _clear(self, stream: Stream) -> None:
        if self._signal is not None:
            self._signal.value = 0
        stream.write(self.pointer, self._empty.ctypes.data, self._empty.nbytes)

    def _read(self, stream: Stream) -> list[int]:
        words = np.empty_like(self._empty)
        stream.read(words.ctypes.data, self.pointer, words.nbytes)
        finish(stream)
        return list(words.tolist())
