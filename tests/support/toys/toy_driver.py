"""Stands for a vendor's library: importing this is what laziness must avoid.

Its memory is out of the host's reach, and a stream runs nothing until it is waited for, so a
missing wait shows as a wrong value.
"""

import atexit
import ctypes
import threading
import time

from offload.backend import AsynchronousStream, Context, DeviceDescription, Driver, Memory
from toy_log import log

CAPACITY = 1 << 24


class ToyDriver(Driver):
    def __init__(self, name, architectures, close_error=None):
        time.sleep(0.02)  # so that racing threads do meet here
        self.name, self.architectures, self.close_error = name, architectures, close_error
        log.append(f"init {name}")
        atexit.register(log.append, f"vendor exit {name}")

    def devices(self):
        return [
            DeviceDescription(f"Toy {arch}", "gpu", arch, CAPACITY, identity=arch)
            for arch in self.architectures
        ]

    def open(self, index):
        log.append(f"open {self.name}:{index}")
        return ToyContext(f"{self.name}:{index}")

    def close(self):
        log.append(f"close {self.name}")
        if self.close_error:
            raise self.close_error


class ToyContext(Context):
    def __init__(self, name):
        self.name, self.used, self.allocations = name, 0, 0
        self.lock = threading.RLock()

    def allocate(self, size, kind):
        if self.used + size > CAPACITY:
            raise MemoryError
        self.used += size
        self.allocations += 1
        return Memory(bytearray(b"\xa5" * size))

    def release(self, memory):
        self.used -= len(memory.handle)
        memory.handle.clear()

    def load(self, code):
        raise NotImplementedError

    def find_kernel(self, module, name):
        raise LookupError(name)

    def create_stream(self):
        return ToyStream(self.lock)

    def close(self):
        log.append(f"close {self.name} holding {self.used}")


class ToyStream(AsynchronousStream):
    def __init__(self, lock):
        self.lock, self.operations, self.finished = lock, [], 0

    def write(self, destination, host_address, size):
        def run():
            _span(destination, size)[:] = ctypes.string_at(host_address, size)

        self.operations.append(run)

    def read(self, host_address, source, size):
        self.operations.append(
            lambda: ctypes.memmove(host_address, bytes(_span(source, size)), size)
        )

    def launch(self, kernel, grid, arguments):
        raise NotImplementedError

    def record(self):
        return self, len(self.operations)

    def wait(self, marker):
        self.operations.append(lambda: self.synchronize(marker))

    def done(self, marker):
        return marker[0].finished >= marker[1]

    def synchronize(self, marker):
        stream, count = marker
        with self.lock:
            while stream.finished < count:
                stream.finished += 1
                stream.operations[stream.finished - 1]()


def _span(pointer, size):
    assert pointer.offset + size <= len(pointer.memory.handle)
    return memoryview(pointer.memory.handle)[pointer.offset : pointer.offset + size]
