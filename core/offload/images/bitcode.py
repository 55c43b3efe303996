"""What a module of LLVM bitcode is for, and its kernels."""

import functools
import itertools
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from offload.errors import ImageError
from offload.images import binary
from offload.images.bitstream import Record, records
from offload.images.member import Argument, Kernels

MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")

_WRAPPER = struct.Struct("<8xII")  # the offset and size of the bitcode itself
_MODULE, _ATTRIBUTE_LISTS, _ATTRIBUTES, _TYPES, _NAMES = 8, 9, 10, 17, 23
_TRIPLE, _FUNCTION = 2, 8
_TYPE_COUNT, _INTEGER, _STRUCT_NAME, _SIGNATURE, _POINTER = 1, 7, 19, 21, 25
_ARRAY, _VECTOR, _STRUCTS = 11, 12, (18, 20)
_SHARED_SPACE = 3
_ATTRIBUTE_LENGTHS = {0: 2, 1: 3, 5: 2, 6: 3}  # a flag, a number, no type, a type; others follow
_WITH_TYPE, _BY_VALUE = 6, (3, 69)  # byval and byref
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
    attributes: int


def read_triple(data: memoryview) -> str:
    for record in records(_unwrap(data), {_MODULE}):
        if record.code == _TRIPLE:
            return _text(record)
    raise ImageError("its LLVM bitcode is truncated, or names no target")


def read_bitcode(data: memoryview) -> Bitcode:
    target: dict[str, str] = {}
    types: list[Record] = []
    functions: list[_Function] = []
    lists: list[list[int]] = [[]]
    groups: dict[int, list[int]] = {}
    names: memoryview | None = None
    for record in records(_unwrap(data), {_MODULE, _ATTRIBUTE_LISTS, _ATTRIBUTES, _TYPES, _NAMES}):
        if record.block == _ATTRIBUTES:
            target = dict(_TARGET_ATTRIBUTE.findall(_text(record))) | target
            groups[record.values[0]] = record.values[1:]
        elif record.block == _ATTRIBUTE_LISTS:
            lists.append(record.values)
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
    triple, kernels = read_triple(data), {}
    for function in chosen:
        by_value = dict(_passed_by_value(groups[number] for number in lists[function.attributes]))
        kernels[_name(names, function)] = _parameters(types, types[function.type], by_value, triple)
    features = tuple(target.get("features", "").split(","))
    return Bitcode(triple, target.get("cpu", ""), features, kernels)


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


def _passed_by_value(groups: Iterable[list[int]]) -> Iterator[tuple[int, int]]:
    """The position of each pointer that stands for a copy of what it points to, and that type."""
    for position, *rest in groups:
        while rest and rest[0] in _ATTRIBUTE_LENGTHS:
            if rest[0] == _WITH_TYPE and rest[1] in _BY_VALUE:
                yield position, rest[2]
            del rest[: _ATTRIBUTE_LENGTHS[rest[0]]]


def _parameters(
    types: list[Record], signature: Record, by_value: dict[int, int], triple: str
) -> tuple[Argument, ...] | None:
    if signature.code != _SIGNATURE:
        raise ImageError("its LLVM bitcode is corrupted: a function has no signature")

    @functools.cache
    def layout(number: int) -> tuple[int, int]:
        """A type's size and alignment."""
        code, values = types[number].code, types[number].values
        if code in _STRUCTS:
            is_packed, size, largest = values[0], 0, 1
            for length, alignment in map(layout, values[1:]):
                alignment = 1 if is_packed else alignment
                size, largest = size + -size % alignment + length, max(largest, alignment)
            return size + -size % largest, largest
        if code == _ARRAY:
            return values[0] * layout(values[1])[0], layout(values[1])[1]
        if code == _POINTER:  # AMD's are short for shared and private memory
            size = 4 if triple.startswith("amdgcn") and values[0] in (_SHARED_SPACE, 5) else 8
        elif code == _VECTOR:
            size = values[0] * layout(values[1])[0]
        else:
            size = -(-values[0] // 8) if code == _INTEGER else _FLOAT_SIZES[code]
        return (1 << (size - 1).bit_length(),) * 2

    def argument(position: int, number: int) -> Argument:
        type = types[number := by_value.get(position, number)]
        kind = (
            "integer"
            if type.code == _INTEGER
            else "float"
            if type.code in _FLOAT_SIZES
            else "value"
        )
        if type.code == _POINTER:
            kind = "shared" if type.values[0] == _SHARED_SPACE else "pointer"
        return Argument(layout(number)[0], kind)

    try:
        return tuple(itertools.starmap(argument, enumerate(signature.values[2:], start=1)))
    except KeyError:  # a type with no size here, such as an image
        return None
