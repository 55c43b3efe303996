"""LLVM's OffloadBinary, versions 1 and 2. Several may lie in a row."""

import struct
from collections.abc import Iterator, Mapping

from offload.errors import ImageError
from offload.images import binary
from offload.images.member import Part

MAGIC = b"\x10\xff\x10\xad"
SECTION = ".llvm.offloading"

# Magic, version, size, the entries' offset, and their size (version 1) or number (version 2).
_HEADER = struct.Struct("<4sIQQQ")
# Image kind, producer, flags, the strings' offset and number, the image's offset and size.
_ENTRY = struct.Struct("<HHIQQQQ")
_STRINGS = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQQ")}  # key, value, and the value's size
_METADATA_ONLY = 1
_MOST_STRINGS = 256
_ALIGNMENT = 8


def read_binaries(data: memoryview) -> Iterator[Part]:
    offset = 0
    while offset < len(data):
        magic, version, size, first, count = binary.unpack(_HEADER, data, offset, "a header")
        if magic != MAGIC or size < _HEADER.size + _ENTRY.size:
            raise ImageError("it is corrupted: an OffloadBinary does not start where one should")
        if version not in _STRINGS:
            raise ImageError(f"it is an OffloadBinary of version {version}; upgrade offload")
        whole = binary.take(data, offset, size, "an OffloadBinary")
        for number in range(1 if version == 1 else count):
            _, _, flags, table, strings, start, length = binary.unpack(
                _ENTRY, whole, first + number * _ENTRY.size, "an entry"
            )
            if version == 1 or not flags & _METADATA_ONLY:
                image = binary.take(whole, start, length, "a member")
                yield Part(image, _read_strings(whole, _STRINGS[version], table, strings))
        offset = binary.skip_padding(data, offset + size)


def _read_strings(data: memoryview, layout: struct.Struct, at: int, count: int) -> dict[str, str]:
    if count > _MOST_STRINGS:
        raise ImageError(f"it is corrupted: a member has {count:,} strings")
    table = binary.take(data, at, count * layout.size, "a table of strings")
    strings = {}
    for key, value, *size in layout.iter_unpack(table):
        strings[binary.text_at(data, key)] = (
            str(binary.take(data, value, min(size[0], 1024), "a string"), errors="replace")
            if size
            else binary.text_at(data, value)
        )
    return strings


def write_binary(image: bytes, strings: Mapping[str, str], image_kind: int) -> bytes:
    """Version 1, which every LLVM since 15 reads."""
    table_at = _HEADER.size + _ENTRY.size
    text_at = table_at + len(strings) * _STRINGS[1].size
    table, text = bytearray(), bytearray()
    for key, value in strings.items():
        key_at, text = text_at + len(text), text + key.encode() + b"\0"
        table += _STRINGS[1].pack(key_at, text_at + len(text))
        text += value.encode() + b"\0"
    text += bytes(-(text_at + len(text)) % _ALIGNMENT)
    image_at, padded = text_at + len(text), image + bytes(-len(image) % _ALIGNMENT)
    header = _HEADER.pack(MAGIC, 1, image_at + len(padded), _HEADER.size, _ENTRY.size)
    entry = _ENTRY.pack(image_kind, 0, 0, table_at, len(strings), image_at, len(image))
    return b"".join([header, entry, table, text, padded])
