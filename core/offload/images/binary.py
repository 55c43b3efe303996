"""Reading bytes that may be damaged: every access is checked, and every size has a limit."""

import re
import struct
from typing import Any

from offload.errors import ImageError

LARGEST_FILE = 16 << 30
LARGEST_MEMBER = 1 << 30
"""After decompression."""
LARGEST_BUNDLE = 8 << 30
"""After decompression. It is streamed, and never held whole."""
MOST_MEMBERS = 1 << 17
DEEPEST_NESTING = 4
LONGEST_NAME = 1 << 16

_NOT_ZERO = re.compile(rb"[^\0]")


def take(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if offset + size > len(data):
        raise ImageError(f"it is truncated or corrupted: {what} lies past the end")
    return data[offset : offset + size]


def unpack(layout: struct.Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(take(data, offset, layout.size, what))


def text_at(data: memoryview, offset: int) -> str:
    """Up to the next NUL."""
    for length in (128, LONGEST_NAME):
        text, end, _ = bytes(data[offset : offset + length]).partition(b"\0")
        if end:
            return text.decode(errors="replace")
    raise ImageError("it is corrupted: a name has no end")


def skip_padding(data: memoryview, offset: int) -> int:
    """The offset of the next byte that is not zero, or the end."""
    found = _NOT_ZERO.search(data, offset)
    return found.start() if found else len(data)


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ImageError(f"{what} is {size:,} bytes, over the limit of {limit >> 30} GiB")


def check_count(count: int) -> None:
    if count > MOST_MEMBERS:
        raise ImageError(f"it has over {MOST_MEMBERS:,} members, which is the limit")
