"""For drivers in the manner of CUDA's, where each Memory's handle is an address."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend.driver import Grid, Pointer

_WORD = struct.Struct("<q")
_SLOT = 16


def address_of(pointer: Pointer) -> int:
    return int(pointer.memory.handle + pointer.offset)


def pack_arguments(arguments: Sequence[Any]) -> Any:
    """One ctypes block: an array of pointers to the values, and then the values."""
    values = [
        a.tobytes()
        if hasattr(a, "tobytes")
        else _WORD.pack(address_of(a) if isinstance(a, Pointer) else a or 0)
        for a in arguments
    ]
    values = [value + bytes(-len(value) % _SLOT) for value in values]
    body = b"".join(values)
    block = (ctypes.c_void_p * (len(values) + 1 + len(body) // _WORD.size))()
    address = ctypes.addressof(block) + _WORD.size * (len(values) + 1)
    ctypes.memmove(address, body, len(body))
    for position, value in enumerate(values):
        block[position] = address
        address += len(value)
    return block


def launch_sizes(grid: Grid) -> tuple[int, ...]:
    """The counts of groups and then their size, each as x, y and z; and the shared bytes."""
    counts, size = ((*axes[::-1], 1, 1)[:3] for axes in (grid.group_counts, grid.group or ()))
    return *counts, *size, grid.shared_bytes


def fill_unit(address: int, pattern: bytes, count: int) -> tuple[int, int, int] | None:
    """The size of the unit, its value and their number, if a memset of 1, 2 or 4 bytes serves."""
    for size in (4, 2, 1):
        if address % size == 0 and pattern == pattern[:size] * (len(pattern) // size):
            return size, int.from_bytes(pattern[:size], "little"), count * len(pattern) // size
    return None


class Marker:
    """An event that goes back to a pool when it is dropped. The context destroys the pool."""

    __slots__ = ("_give_back", "event", "stream")

    def __init__(self, event: Any, give_back: Callable[[Any], None]) -> None:
        self.event = event
        self._give_back = give_back
        self.stream: object = None
        """Keeps the stream that recorded it, which HIP reads when it is asked about the event."""

    def __del__(self) -> None:
        self._give_back(self.event)


def stream_address(stream: Any) -> int | None:
    """Of a stream of PyTorch, CuPy, Numba, PyCUDA or cuda.core, or of a bare handle."""
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        return int((protocol() if callable(protocol) else protocol)[1])
    for name in ("cuda_stream", "ptr", "handle"):
        stream = getattr(stream, name, stream)
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    is_handle = hasattr(stream, "__int__") and not isinstance(stream, bool | float)
    return int(stream) if is_handle else None
