"""clang's offload bundles, plain and compressed. Several may lie in a row, with zeros between."""

import functools
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from offload.errors import ImageError
from offload.images import binary
from offload.images.compression import Inflater
from offload.images.member import Part

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"

_HEADER = struct.Struct(f"<{len(MAGIC)}sQ")  # magic, number of entries
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the id
_COMPRESSED_START = struct.Struct("<4sHH")  # magic, version, method
_COMPRESSED_SIZES = {  # the whole's size (from version 2), the plain size, and a hash
    1: struct.Struct("<I8x"),
    2: struct.Struct("<II8x"),
    3: struct.Struct("<QQ8x"),
}
_METHODS = {0: "zlib", 1: "zstd"}
# Older ids leave out the triple's empty fourth field.
_ID = re.compile(r"([^-]*)-([^-]*-[^-]*-[^-]*)(?:-(?!gfx|sm_)[^-]*)?(?:-(.*))?", re.DOTALL)


class _Entry(NamedTuple):
    offset: int
    size: int
    strings: dict[str, str]


def read_bundles(data: memoryview) -> Iterator[Part]:
    offset = 0
    while offset < len(data):
        rest = data[offset:]
        read = _compressed if rest[:4] == COMPRESSED_MAGIC else _plain
        parts, size = read(rest, offset)
        yield from parts
        offset = binary.skip_padding(data, offset + size)


def _entries(read: Callable[[int], bytes]) -> tuple[list[_Entry], int]:
    """Those that hold something, and where the bundle ends."""
    magic, count = _HEADER.unpack(read(_HEADER.size))
    if magic != MAGIC:
        raise ImageError("it is corrupted: a bundle does not start where one should")
    binary.check_count(count)
    entries, table_end, end = [], _HEADER.size, 0
    for _ in range(count):
        offset, size, length = _ENTRY.unpack(read(_ENTRY.size))
        if length > 1024 or not (match := _ID.fullmatch(read(length).decode(errors="replace"))):
            raise ImageError("it is corrupted: a bundle's entry has a malformed id")
        table_end, end = table_end + _ENTRY.size + length, max(end, offset + size)
        if size and match[1] != "host":
            strings = {"producer": match[1], "triple": match[2], "arch": match[3] or ""}
            entries.append(_Entry(offset, size, strings))
    return entries, max(end, table_end)


def _plain(data: memoryview, unit: int) -> tuple[list[Part], int]:
    position = 0

    def read(size: int) -> bytes:
        nonlocal position
        position += size
        return bytes(binary.take(data, position - size, size, "a bundle's header"))

    entries, end = _entries(read)
    binary.take(data, 0, end, "a bundle's member")
    return [Part(data[e.offset : e.offset + e.size], e.strings, unit) for e in entries], end


def _compressed(data: memoryview, unit: int) -> tuple[list[Part], int]:
    _, version, code = binary.unpack(_COMPRESSED_START, data, 0, "a bundle's header")
    if version not in _COMPRESSED_SIZES or code not in _METHODS:
        raise ImageError(
            f"it is a compressed bundle of version {version} and method {code}, which this "
            "offload does not know; upgrade it, or build without --offload-compress"
        )
    sizes, method = _COMPRESSED_SIZES[version], _METHODS[code]
    *whole, plain_size = binary.unpack(sizes, data, _COMPRESSED_START.size, "a bundle's header")
    binary.check_size(plain_size, binary.LARGEST_BUNDLE, "a decompressed bundle")
    start = _COMPRESSED_START.size + sizes.size
    packed = binary.take(data, 0, whole[0] if whole else len(data), "a compressed bundle")[start:]

    inflater = Inflater(packed, method)
    entries, end = _entries(lambda size: bytes(inflater.read(size)))
    if end > plain_size:
        raise ImageError("it is corrupted: a bundle's member lies past the end")
    for entry in entries:
        binary.check_size(entry.size, binary.LARGEST_MEMBER, "a decompressed member")
    if not whole:  # only decompressing it all tells where version 1 ends
        inflater = Inflater(packed, method)
        inflater.skip(plain_size)
        whole = [start + inflater.end()]
    extract = functools.partial(_extract, packed, method)
    return [Part(functools.partial(extract, e), e.strings, unit) for e in entries], whole[0]


def _extract(packed: memoryview, method: str, entry: _Entry) -> memoryview:
    inflater = Inflater(packed, method)
    inflater.skip(entry.offset)
    return memoryview(inflater.read(entry.size))
