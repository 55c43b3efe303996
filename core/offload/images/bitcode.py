"""What a module of LLVM bitcode is for, and its kernels."""

import re
import struct
from typing import NamedTuple

from offload.errors import ImageError
from offload.images import binary
from offload.images.bitstream import Record, records
from offload.images.member import Argument, Kernels

MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")

_WRAPPER = struct.Struct("<8xII")  # the offset and size of the bitcode itself
_MODULE, _ATTRIBUTES, _TYPES, _NAMES = 8, 10, 17, 23
_TRIPLE, _FUNCTION = 2, 8
_TYPE_COUNT, _INTEGER, _STRUCT_NAME, _SIGNATURE, _POINTER = 1, 7, 19, 21, 25
_FLOAT_SIZES = {10: 2, 23: 2, 3: 4, 4: 8}
_KERNEL_CONVENTIONS = (71, 76, 91)  # PTX's, SPIR's and AMDGPU's
_EXTERNAL = 0
_TARGET_ATTRIBUTE = re.compile(r"target-(cpu|features)\0([^\0]*)")


class Bitcode(NamedTuple):
    triple: str
    cpu: str
    """Empty if the module names none."""
    features: tuple[str, ...]
    kernels: Kernels


class _Function(NamedTuple):
    name_offset: int
    name_size: int
    type: int
    convention: int
    is_declaration: int
    linkage: int


def read_triple(data: memoryview) -> str:
    for record in records(_unwrap(data), {_MODULE}):
        if record.code == _TRIPLE:
            return _text(record)
    raise ImageError("its LLVM bitcode is truncated, or names no target")


def read_bitcode(data: memoryview) -> Bitcode:
    target: dict[str, str] = {}
    types: list[Record] = []
    functions: list[_Function] = []
    names: memoryview | None = None
    for record in records(_unwrap(data), {_MODULE, _ATTRIBUTES, _TYPES, _NAMES}):
        if record.block == _ATTRIBUTES:
            target = dict(_TARGET_ATTRIBUTE.findall(_text(record))) | target
        elif record.block == _TYPES and record.code not in (_TYPE_COUNT, _STRUCT_NAME):
            types.append(record)
        elif record.block == _NAMES:
            names = record.blob
        elif (record.block, record.code) == (_MODULE, _FUNCTION):
            functions.append(_Function(*record.values[: len(_Function._fields)]))
    if names is None:
        raise ImageError("its LLVM bitcode is truncated, or older than LLVM 5")
    defined = [function for function in functions if not function.is_declaration]
    # Before LLVM 20, metadata marked NVPTX's kernels. Each is at least an external function.
    chosen = [f for f in defined if f.convention in _KERNEL_CONVENTIONS]
    chosen = chosen or [f for f in defined if f.linkage == _EXTERNAL]
    kernels = {_name(names, f): _parameters(types, types[f.type]) for f in chosen}
    features = tuple(target.get("features", "").split(","))
    return Bitcode(read_triple(data), target.get("cpu", ""), features, kernels)


def _unwrap(data: memoryview) -> memoryview:
    if data[:4] == MAGICS[0]:
        return data
    offset, size = binary.unpack(_WRAPPER, data, 0, "its header")
    return binary.take(data, offset, size, "its bitcode")


def _text(record: Record) -> str:
    return bytes(value & 0xFF for value in record.values).decode(errors="replace")


def _name(names: memoryview, function: _Function) -> str:
    size = min(function.name_size, binary.LONGEST_NAME)
    return str(binary.take(names, function.name_offset, size, "a name"), errors="replace")


def _parameters(types: list[Record], signature: Record) -> tuple[Argument, ...] | None:
    if signature.code != _SIGNATURE:
        raise ImageError("its LLVM bitcode is corrupted: a function has no signature")
    found = []
    for type in (types[number] for number in signature.values[2:]):
        if type.code == _INTEGER:
            found.append(Argument(-(-type.values[0] // 8), "integer"))
        elif type.code in _FLOAT_SIZES:
            found.append(Argument(_FLOAT_SIZES[type.code], "float"))
        elif type.code == _POINTER:
            found.append(Argument(8, "pointer"))
        else:
            return None
    return tuple(found)
