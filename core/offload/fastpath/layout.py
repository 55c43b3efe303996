"""The records that Python writes and the native code reads. Every field is a 64-bit word."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend.in_process import CALL_WORDS, HEADER_WORDS
from offload.runtime.prologue import CONSTANT, ON_DEVICE, OPERATIONS

WORD = 8
MOST_WORDS = 1024
"""Of a launch's arguments, with what comes ahead of them."""
BUFFERS = MOST_WORDS * WORD
"""For OpenCL, each pointer's buffer lies so far after its offset."""


def words(*names: str, **arrays: int) -> np.dtype[np.void]:
    fields = [(name, np.int64, ()) for name in names]
    return np.dtype([*fields, *((name, np.int64, (size,)) for name, size in arrays.items())])


def pack(values: Sequence[int]) -> bytes:
    return struct.pack(f"{len(values)}Q", *(value % (1 << 64) for value in values))


def record(layout: np.dtype[Any], **fields: int) -> bytes:
    return pack([fields.get(name, 0) for name in layout.names or ()])


ON_HOST, ON_HOST_QUEUE, ON_STREAM, ON_OPENCL_QUEUE, BY_CALL = range(5)

ATTRIBUTES = (
    *("region", "memory", "earlier", "reads", "writes", "int_ptr", "latest", "capture"),
    *("submitted", "issued", "completed", "failures", "inherited", "is_stopping", "kept"),
    *("submit", "retire_finished", "attributes", "lock", "acquire", "release"),
)
"""Of the core's objects. A plan holds each one's name."""
PLAN = words(
    *("place", "guards", "guard_count", "checks", "check_count", "positional", "keywords"),
    *(
        "picks",
        "pick_count",
        "steps",
        "step_count",
        "history",
        "tag_per_ticket",
        "tasks_per_marker",
    ),
    *("arrays", "array_count", "inputs", "input_count", "admitted", "admit", "large"),
    *("none", "false", "true", "missing", "billion", "allocation_type"),
    *("claim", "await_access", "prune", "failure", "fail_later", "start_timing"),
    *ATTRIBUTES,
)
GUARD = words("holder", "key", "expected", "is_item")
PICK = words("offset", "size")
"""Where a parameter of a GPU's kernel lies among the words."""
STEP = words("operation", "first", "second", "third")
"""Of a GPU kernel's prologue. Its operands are positions among the words. The result of the last is
whether all the premises hold."""
STEPS = {name: n for n, name in enumerate((CONSTANT, ON_DEVICE, *OPERATIONS)) if name != "fma"}
ACCESSED = words("position", "rank", "itemsize", "is_written")
"""An array that the kernel accesses. Its position is among the arguments' words."""
INPUT = words("position", "sign_bit", "decides")
"""A word that may decide whether a launch races. Only an integer argument has a sign bit. The
last is set for a size, and for a scalar once a verdict has rested on its value."""
ADMITTED = 1024
"""The hashes of so many launches that were found to suit a plan's code are kept."""
HISTORY = words("nanoseconds", "scale")
"""Of the last queued launch on the host. Its scale adds up its units, extents and integers."""
LARGEST_SCALE = 1 << 48
"""Of each of those."""

CHECK = words(
    *("kind", "type", "position", "default", "field"),
    *("device", "dtype", "rank", "flags", "unit_stride", "low", "high"),
)
NDARRAY, ARRAY, INTEGER, BYTES, AS_FLOAT32, IDENTICAL, TUPLE, DATACLASS, ADAPTED = range(9)
"""How a value is checked and read. An argument is found by `position`, unless it has a `default`.

kind              low                     high
NDARRAY, ARRAY    an element's size       the address of each axis's least and greatest extent
INTEGER           the least               the greatest
BYTES             a mask for the word that a float or a NumPy scalar holds inline; one for the scale
IDENTICAL         the object
TUPLE, DATACLASS  the number of its items, whose checks follow; the size of its `__dict__`, or -1
ADAPTED           the adapter's `convert`, whose result's check follows; its `mark_written`, or 0
"""

BINDING = words("plan", "setup", "timeline", "otherwise", "grid", "watcher")
"""The first items of a tuple. The plan and the setup are bytes."""
TASK = words("command", "binding", "held")
"""The same, for a launch that waits in a host queue."""

COMMAND = words("history", "scale", *CALL_WORDS, header=HEADER_WORDS)
"""On the host, this comes ahead of the arguments. The setup is all of it but the first two."""
FRONT_WORDS = 11
"""On a GPU, so many do. The last two are the record of faults and the tag."""
STREAM_SETUP = words(
    "launch", "get_current", "set_current", "current", leading=9, front=FRONT_WORDS
)
CALL_SETUP = words("function", front=FRONT_WORDS)
OPENCL_SETUP = words(
    *("set_argument", "enqueue", "flush", "queue", "kernel", "rank", "fault_buffer"),
    shape=3,
    group=3,
    front=FRONT_WORDS,
)
