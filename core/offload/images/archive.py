"""Static libraries."""

import struct
from collections.abc import Iterator

from offload.errors import ImageError
from offload.images import binary
from offload.images.member import Part

MAGIC = b"!<arch>\n"

_HEADER = struct.Struct("16s32x10s2s")  # name, size in decimal, and a mark
_TABLES = (b"/", b"//", b"/SYM64/")


def read_archive(data: memoryview) -> Iterator[Part]:
    offset = len(MAGIC)
    while offset < len(data):
        name, size, mark = binary.unpack(_HEADER, data, offset, "an archive's header")
        if mark != b"`\n" or not size.strip().isdigit():
            raise ImageError("it is corrupted: an archive's header is malformed")
        contents = binary.take(data, offset + _HEADER.size, int(size), "an archived file")
        if name.strip() not in _TABLES:
            yield Part(contents, optional=True)
        offset += _HEADER.size + len(contents) + len(contents) % 2
