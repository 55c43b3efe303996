"""What CUDA and HIP have in common: memory, streams, events and launches, all checked."""

import ctypes
import itertools
import json
import math
import mmap
import os
import threading
import time
import traceback
from collections import Counter, deque
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

FOLDERS = [Path(name) for name in os.environ["STANDIN_FOLDER"].split(":")]
FOLDER = FOLDERS[0]
FAULT = os.environ.get("STANDIN_FAULT")
CAPACITY = 3 << 30
DEVICE_TAG = 1 << 60

# The two vendors number these alike.
INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALISED, INVALID_DEVICE = 1, 2, 3, 101
INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY, INVALID_HANDLE = 200, 201, 209, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, NOT_SUPPORTED, UNKNOWN = 500, 600, 700, 801, 999
ALREADY_REGISTERED, NOT_REGISTERED, TOO_LARGE_TO_COOPERATE, CAPTURE_UNSUPPORTED = 712, 713, 720, 900
UNITS, RELAXED = 4, 2

lock = threading.RLock()  # there is one machine, though there may be two vendors
machine = ctypes.CDLL(FOLDER / "libmachine.so", ctypes.RTLD_GLOBAL)
machine.run.restype = ctypes.c_char_p
machine.run.argtypes = [
    *[ctypes.c_void_p] * 3,
    *[ctypes.c_uint32] * 2,
    ctypes.c_void_p,
    ctypes.c_uint32,
]
ctypes.c_int.in_dll(machine, "drops_barriers").value = FAULT == "barrier"


class Refused(Exception):
    def __init__(self, code, why=""):
        self.code, self.why = code, why


def require(condition, code=INVALID_VALUE, why=""):
    if not condition:
        raise Refused(code, why)


def put(address, value, kind=ctypes.c_uint64):
    require(address)
    kind.from_address(address).value = value


def built(name):
    return next(folder / name for folder in FOLDERS if (folder / name).exists())


def constants(module):
    return SimpleNamespace(**json.loads(built(f"{module}.json").read_text()))


class Block(NamedTuple):
    size: int
    device: int
    kind: str
    owner: Any


class Kernel(NamedTuple):
    entry: int
    parameters: list[tuple[int, int]]
    """Each one's offset and size."""
    size: int
    shared_bytes: int = 0
    most_threads: int = 1024
    exact_group: Any = None
    hidden: Any = ()
    """The offset and the name of each argument that the runtime adds."""
    lanes: int = 32
    frame_bytes: int = 0


class Stream:
    def __init__(self, device):
        self.device, self.pending, self.finished = device, deque(), 0
        self.before_capture = None
        """While it is captured: its real work, since `pending` is then the graph."""


class Model:
    """Subclasses name their methods after the vendor's functions."""

    largest_shared = 64 << 10

    def __init__(self, library, architectures):
        self.architectures = architectures
        self.calls = Counter()
        self.traffic = Counter()
        """The bytes that have crossed the bus, "up" and "down"."""
        self.launches = []
        """The number of work-items in each."""
        self.blocks, self.objects = {}, {}
        self.prefetched = []
        self.lost = None
        self.process = None
        self.thread = threading.local()
        self.default_streams = [Stream(device) for device in range(len(architectures))]
        self._numbers = itertools.count(0x1000, 16)
        kind = ctypes.CFUNCTYPE(
            ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int
        )
        self._handler = kind(self._handle)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # calls may come during exit
        slot = ctypes.c_void_p.in_dll(ctypes.CDLL(built(library)), "standin_handler")
        slot.value = ctypes.cast(self._handler, ctypes.c_void_p).value

    def _handle(self, name, words, count):
        name = name.decode()
        if self.process not in (None, os.getpid()) and "rror" not in name:
            return NOT_INITIALISED  # in a forked child
        with lock:
            self.calls[name] += 1
            try:
                require(hasattr(self, name), NOT_SUPPORTED)
                require(self.process or name in self.before_init, NOT_INITIALISED)
                getattr(self, name)(*words[:count])
            except Refused as refusal:
                self.last_refusal = f"{name}: {refusal.why}"
                return refusal.code
            except BaseException:
                traceback.print_exc()
                return UNKNOWN
            return 0

    def device(self):
        """The calling thread's."""
        raise NotImplementedError

    def check_device(self, device):
        require(device < len(self.architectures), INVALID_DEVICE)
        return device

    # Handles

    def create(self, out, kind, value):
        put(out, handle := next(self._numbers))
        self.objects[handle] = (kind, self.device(), value)
        return handle

    def get(self, handle, kind, *, here=True):
        require(self.objects.get(handle, [None])[0] == kind, INVALID_HANDLE, f"not a live {kind}")
        _, device, value = self.objects[handle]
        require(not here or device == self.device(), INVALID_HANDLE, f"another device's {kind}")
        return value

    def destroy(self, handle, kind):
        self.get(handle, kind)
        del self.objects[handle]

    def live(self):
        kinds = [kind for kind, *_ in self.objects.values() if kind != "function"]
        return Counter([*kinds, *(block.kind for block in self.blocks.values())])

    # Memory

    def used(self):
        return sum(block.size for block in self.blocks.values() if block.device == self.device())

    def allocate(self, size, kind):
        device = self.device()
        require(size > 0)
        require(self.used() + size <= CAPACITY, OUT_OF_MEMORY)
        pages = mmap.mmap(-1, size)
        pages.write(b"\xa5" * min(size, 1 << 20))
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        address |= DEVICE_TAG * (kind in ("device", "variable"))
        self.blocks[address] = Block(size, device, kind, pages)
        return address

    def free(self, address, *kinds):
        require(address in self.blocks and self.blocks[address].kind in kinds)
        del self.blocks[address]  # work that still uses it will fault

    def register(self, address, size):
        spans = ((start, start + block.size) for start, block in self.blocks.items())
        require(size and not address & DEVICE_TAG)
        require(
            all(end <= address or address + size <= start for start, end in spans),
            ALREADY_REGISTERED,
        )
        self.blocks[address] = Block(size, self.device(), "registered", None)

    def unregister(self, address):
        require(address in self.blocks, NOT_REGISTERED)
        self.free(address, "registered")

    def prefetch(self, address, size, device, stream):
        """`device` is None for the host."""
        require((block := self.block_at(address, size)) and block.kind == "managed")
        require(device is None or device < len(self.architectures), INVALID_DEVICE)
        self.stream(stream).pending.append(lambda: self.prefetched.append((size, device)))

    def block_at(self, address, size=1):
        for start, block in self.blocks.items():
            if start <= address and address + size <= start + block.size:
                return block
        require(not address & DEVICE_TAG, why="outside any allocation")
        return None

    def copy(self, destination, source, size, stream, rows=1, pitch=0):
        """Pageable memory is read at once, and written before the call returns."""
        stream, span = self.stream(stream), (rows - 1) * pitch + size
        is_pageable = self.block_at(destination, span) is None
        was_locked = self.block_at(source, size * rows) is not None
        require(
            stream.before_capture is None or (was_locked and not is_pageable), CAPTURE_UNSUPPORTED
        )
        staged = (
            None if self.block_at(source, size * rows) else ctypes.string_at(source, size * rows)
        )

        def run():
            require(is_pageable or self.block_at(destination, span), why="it is no longer pinned")
            require(
                not was_locked or self.block_at(source, size * rows), why="it is no longer pinned"
            )
            if (destination ^ source) & DEVICE_TAG:
                self.traffic["up" if destination & DEVICE_TAG else "down"] += size * rows
            data = staged or ctypes.string_at(source & ~DEVICE_TAG, size * rows)
            for row in range(rows):
                place = (destination & ~DEVICE_TAG) + row * pitch
                ctypes.memmove(place, data[row * size : (row + 1) * size], size)

        stream.pending.append(run)
        if is_pageable:
            self.drain(stream)

    def fill(self, address, value, unit, count, stream):
        require(address % unit == 0 and self.block_at(address, unit * count))
        pattern = (value % (1 << 8 * unit)).to_bytes(unit, "little")

        def run():
            self.block_at(address, unit * count)
            ctypes.memmove(address & ~DEVICE_TAG, pattern * count, unit * count)

        self.stream(stream).pending.append(run)

    # Streams and events

    def stream(self, handle):
        device = self.device()
        return self.default_streams[device] if handle < 3 else self.get(handle, "stream")

    def drain(self, stream, count=math.inf):
        require(stream.before_capture is None, CAPTURE_UNSUPPORTED)
        while stream.pending and stream.finished < count:
            stream.finished += 1
            try:
                stream.pending.popleft()()
            except Refused as refusal:
                self.lost = self.lost or refusal.why
        require(not self.lost, ILLEGAL_ADDRESS, self.lost)

    def drain_all(self):
        streams = [value for kind, _, value in self.objects.values() if kind == "stream"]
        for stream in (*streams, *self.default_streams):
            self.drain(stream)

    def check_no_capture(self):
        streams = [value for kind, _, value in list(self.objects.values()) if kind == "stream"]
        require(all(stream.before_capture is None for stream in streams), CAPTURE_UNSUPPORTED)

    def destroy_stream(self, handle):
        self.drain(self.get(handle, "stream"))
        self.destroy(handle, "stream")

    def create_event(self, out):
        self.create(out, "event", SimpleNamespace(record=None))

    def record(self, event, stream):
        stream, event = self.stream(stream), self.get(event, "event")
        count = stream.finished + len(stream.pending) + 1
        record = event.record = SimpleNamespace(stream=stream, count=count, time=None, polls=0)
        stream.pending.append(lambda: setattr(record, "time", time.perf_counter()))

    def wait(self, stream, event):
        record = self.get(event, "event", here=False).record
        if record and FAULT != "wait":
            self.stream(stream).pending.append(lambda: self.drain(record.stream, record.count))

    def reach(self, event):
        if record := self.get(event, "event", here=False).record:
            self.drain(record.stream, record.count)

    def query(self, event):
        """Work advances for one who keeps asking."""
        if (record := self.get(event, "event", here=False).record) and record.time is None:
            record.polls += 1
            require(record.polls > 2, NOT_READY)
        self.reach(event)

    def elapsed(self, out, *events):
        first, second = (self.get(event, "event").record for event in events)
        require(first and second, INVALID_HANDLE)
        require(first.time and second.time, NOT_READY)
        put(out, (second.time - first.time) * 1e3, ctypes.c_float)

    # Graphs

    def begin_capture(self, handle, mode):
        stream = self.get(handle, "stream")
        require(stream.before_capture is None and mode == RELAXED)
        stream.before_capture, stream.pending = stream.pending, deque()

    def end_capture(self, handle, out):
        stream = self.get(handle, "stream")
        require(stream.before_capture is not None)
        self.create(out, "graph", list(stream.pending))
        stream.before_capture, stream.pending = None, stream.before_capture

    def instantiate(self, out, graph):
        self.create(out, "executable graph", self.get(graph, "graph"))

    def launch_graph(self, graph, stream):
        self.stream(stream).pending.extend(self.get(graph, "executable graph"))

    # Kernels

    def find_function(self, out, module, name):
        kernels = self.get(module, "module").kernels
        require((name := ctypes.string_at(name).decode()) in kernels, NOT_FOUND)
        self.create(
            out, "function", SimpleNamespace(kernel=kernels[name], module=module, dynamic=None)
        )

    def find_variable(self, out, out_size, module, name):
        variables = self.get(module, "module").variables
        require((name := ctypes.string_at(name).decode()) in variables, NOT_FOUND)
        put(out, variables[name])
        put(out_size, self.blocks[variables[name]].size)

    def unload(self, handle):
        for address in self.get(handle, "module").variables.values():
            self.free(address, "variable")
        self.destroy(handle, "module")
        self.objects = {
            key: entry
            for key, entry in self.objects.items()
            if entry[0] != "function" or entry[2].module != handle
        }

    def resident(self, function, size, shared_bytes):
        kernel = self.get(function, "function").kernel
        by_memory = self.largest_shared // max(kernel.shared_bytes + shared_bytes, 1)
        return min(2048 // size, by_memory, 32)

    def occupancy(self, out, function, size, shared_bytes):
        put(out, self.resident(function, size, shared_bytes), ctypes.c_int)

    def check_cooperative(self, function, shape, shared_bytes):
        """The groups still run in turn, so a kernel that really waits for the grid cannot."""
        most = UNITS * self.resident(function, math.prod(shape[3:]), shared_bytes)
        require(math.prod(shape[:3]) <= most, TOO_LARGE_TO_COOPERATE)

    def launch(self, handle, shape, shared_bytes, stream, pointers, limits):
        function = self.get(handle, "function")
        kernel, device, group = function.kernel, self.device(), shape[3:]
        require(all(0 < n <= limit for n, limit in zip(shape, limits, strict=True)))
        require(math.prod(group) <= kernel.most_threads and kernel.exact_group in (None, group))
        require(kernel.shared_bytes + shared_bytes <= self.largest_shared)
        block = ctypes.create_string_buffer(kernel.size + 16)
        for position, (offset, size) in enumerate(kernel.parameters):
            value = ctypes.c_void_p.from_address(pointers + 8 * position).value
            offset += 4 * (FAULT == "offset" and position == 1)
            ctypes.memmove(ctypes.addressof(block) + offset, value, size)
        for offset, name in kernel.hidden:
            if name[:-2] in ("hidden_block_count", "hidden_group_size"):
                value = shape["xyz".index(name[-1]) + 3 * ("size" in name)]
                kind = ctypes.c_uint16 if "size" in name else ctypes.c_uint32
                put(ctypes.addressof(block) + offset, value, kind)

        def run():
            require(function.module in self.objects, why="its module was unloaded")
            self.launches.append(math.prod(shape))
            spans = [
                edge
                for start, found in self.blocks.items()
                if found.device == device or found.kind in ("pinned", "managed")
                for edge in (start, start + found.size)
            ]
            regions, sizes = (ctypes.c_uint64 * len(spans))(*spans), (ctypes.c_uint32 * 6)(*shape)
            total = kernel.shared_bytes + shared_bytes
            failure = machine.run(
                kernel.entry, block, sizes, kernel.lanes, total, regions, len(spans) // 2
            )
            require(not failure, why=failure and failure.decode())

        self.stream(stream).pending.append(run)
