"""Tells SPIR-V for Vulkan from SPIR-V for OpenCL, which start with the same bytes."""

import struct

_ORDERS = {b"\x03\x02\x23\x07": "<", b"\x07\x23\x02\x03": ">"}
_HEADER_BYTES, _MEMORY_MODEL, _OPENCL = 20, 14, 2
_MOST_BEFORE_IT = 1000
"""Only capabilities, extensions and imports come ahead of the memory model."""


def is_shader(data: memoryview) -> bool:
    order, at = _ORDERS.get(bytes(data[:4])), _HEADER_BYTES
    for _ in range(_MOST_BEFORE_IT if order else 0):
        if at + 12 > len(data):
            break
        head, _, model = struct.unpack_from(f"{order}3I", data, at)
        if head & 0xFFFF == _MEMORY_MODEL:
            return bool(model != _OPENCL)
        at += 4 * (head >> 16)
    return False
