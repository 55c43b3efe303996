"""Where kernels on a device leave a fault for the host to find."""

import threading
from collections.abc import Callable

import numpy as np

from offload.backend import Fault, Stream, gpu_abi
from offload.runtime.device import Device
from offload.runtime.queue import Queue

Explain = Callable[[Fault], Exception]

TAG_PER_TICKET = 1 << 20


class FaultBox:
    """Holds the first fault of the launches that it was given to. One stream uses it at a time."""

    def __init__(self, device: Device, stream: Stream) -> None:
        self._device = device
        self._stream = stream
        self._array = device.empty(gpu_abi.FAULT_WORDS, np.int64)
        self.pointer = self._array._region.pointer
        self._zeros = np.zeros(gpu_abi.FAULT_WORDS, np.int64)
        self._kernels: dict[Explain, int] = {}
        self.latest = self._seen = 0
        self._lock, self._numbering = threading.Lock(), threading.Lock()
        self._clear()

    @classmethod
    def of_queue(cls, queue: Queue) -> "FaultBox":
        """Only one of its tasks may be the first to ask."""
        timeline = queue._timeline
        if not isinstance(timeline.watcher, FaultBox):
            timeline.watcher = FaultBox(queue.device, timeline.stream)
        return timeline.watcher

    def number(self, explain: Explain) -> int:
        with self._numbering:
            return self._kernels.setdefault(explain, len(self._kernels))

    def tag(self, ticket: int, explain: Explain) -> int:
        """What a launch writes, to say which it was."""
        self.latest = ticket
        return ticket * TAG_PER_TICKET + self.number(explain)

    def is_due(self) -> bool:
        return self.latest > self._seen

    def faults(self, completed: int) -> list[tuple[int, Exception]]:
        """Without waiting for later launches, unless there is a fault."""
        with self._lock:
            if self._seen >= min(completed, self.latest):
                return []
            self._seen = min(completed, self.latest)
            return self.take() if self._read(self._device._use().stream)[gpu_abi.CLAIMED] else []

    def take(self) -> list[tuple[int, Exception]]:
        """Waits for the stream, and leaves the box empty."""
        words = self._read(self._stream)
        if not words[gpu_abi.CLAIMED]:
            return []
        self._clear()
        ticket, kernel = divmod(words[gpu_abi.FAULT_TAG], TAG_PER_TICKET)
        fault = Fault(words[gpu_abi.FAULT_SITE], words[gpu_abi.FAULT_VALUES :])
        return [(ticket, list(self._kernels)[kernel](fault))]

    def forget(self) -> None:
        self._kernels.clear()

    def _clear(self) -> None:
        self._stream.write(self.pointer, self._zeros.ctypes.data, self._zeros.nbytes)

    def _read(self, stream: Stream) -> list[int]:
        words = np.empty_like(self._zeros)
        stream.read(words.ctypes.data, self.pointer, words.nbytes)
        self._device._finish(stream)
        return list(words.tolist())
