"""Fatbins. NVIDIA does not document them; this layout agrees with what cuobjdump reports."""

import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from offload.backend import Kernels, Member, formats
from offload.errors import ImageError
from offload_cuda import cubin, ptx
from offload_cuda.architectures import Sm

MAGIC = b"\x50\xed\x55\xba"

_HEADER = struct.Struct("<4sHHQ")  # magic, version, its own size, the entries' size
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_KINDS = {1: "ptx", 2: "cubin", 8: "ltoir"}
_LZ4, _ZSTD, _SUFFIXES = 0x2000, 0x8000, {0x100000: "a", 0x200000: "f"}
_LZ4_BEST_RATIO = 255


class _Entry(NamedTuple):
    kind: int
    header_size: int
    padded_size: int
    compressed_size: int
    minor: int
    major: int
    sm: int
    flags: int
    plain_size: int


def read(data: memoryview) -> Iterator[Member]:
    """Several may lie in a row, one for each translation unit."""
    offset, count = formats.skip_padding(data, 0), 0
    while offset < len(data):
        magic, _, header_size, size = formats.unpack(_HEADER, data, offset, "a fatbin's header")
        if magic != MAGIC or header_size < _HEADER.size:
            raise ImageError("it is corrupted: a fatbin does not start where one should")
        entries, at = formats.take(data, offset + header_size, size, "a fatbin"), 0
        while at < size:
            entry = _Entry(*formats.unpack(_ENTRY, entries, at, "a fatbin's entry"))
            if entry.header_size < _ENTRY.size:
                raise ImageError("it is corrupted: a fatbin's entry is too short")
            payload = formats.take(entries, at + entry.header_size, entry.padded_size, "a member")
            formats.check_count(count := count + 1)
            if entry.kind in _KINDS:  # newer kinds are for the driver alone
                yield _member(entry, payload, offset)
            at += entry.header_size + entry.padded_size
        offset = formats.skip_padding(data, offset + header_size + size)


def _member(entry: _Entry, payload: memoryview, unit: int) -> Member:
    kind = _KINDS[entry.kind]
    arch = str(Sm(entry.sm, next((s for flag, s in _SUFFIXES.items() if entry.flags & flag), "")))
    if kind == "ltoir":
        return Member(kind, arch, (), payload, unit=unit)
    if entry.flags & (_LZ4 | _ZSTD):
        formats.check_size(entry.plain_size, formats.LARGEST_MEMBER, "a decompressed member")
        payload = formats.take(payload, 0, entry.compressed_size, "a member")
    details = {"version": f"{entry.major}.{entry.minor}"} if kind == "ptx" else {}
    unpack = functools.partial(_unpack, entry, payload)
    return Member(kind, arch, functools.partial(_kernels, kind), unpack, details=details, unit=unit)


def _kernels(kind: str, data: memoryview) -> Kernels:
    return (ptx.read if kind == "ptx" else cubin.read)(data).parameters


def _unpack(entry: _Entry, payload: memoryview) -> memoryview:
    if entry.flags & _ZSTD:
        return formats.decompress(payload, "zstd", entry.plain_size)
    if not entry.flags & _LZ4:
        return payload
    import lz4.block

    try:
        if entry.plain_size <= _LZ4_BEST_RATIO * len(payload):
            plain = lz4.block.decompress(payload, uncompressed_size=entry.plain_size)
            if len(plain) == entry.plain_size:
                return memoryview(plain)
    except lz4.block.LZ4BlockError:
        pass
    raise ImageError("its LZ4 data is corrupted")
