"""Cubins: ELF files in the ABI of CUDA 12 and earlier (7), or of CUDA 13 (8)."""

import struct
from collections.abc import Iterator

from offload.backend import Argument, Kernels, Member
from offload.backend.formats import elf, take, unpack
from offload.errors import ImageError
from offload_cuda.architectures import Sm

_MACHINE = 190
_ABI_BYTE = 8
_SPECIFIC_IN_ABI_7 = 0x800
_IS_ENTRY = 0x10
_RECORD = struct.Struct("<BBH")  # format, attribute, and a value or the length of one
_HAS_LENGTH = 4
_SPECIFIC, _PARAMETER, _LARGE_PARAMETER = 0x09, 0x17, 0x45
_PARAMETER_INFO = struct.Struct("<4xHHI")  # position, offset, and flags with the size
_EDGE = struct.Struct("<Ii")  # a caller and a callee; or 0, and the part of the graph that starts
_DIRECT_CALLS, _ADDRESSES_TAKEN = -1, -2
_SLOW_PATH = "__cuda_sm"


def read(data: memoryview) -> Member:
    file = elf.ElfFile(data)
    if file.header.machine != _MACHINE:
        raise ImageError("it is corrupted: a cubin is not NVIDIA's code")
    file.check_extent()
    abi, flags = file.header.ident[_ABI_BYTE], file.header.flags
    if abi <= 7:
        sm = Sm(flags & 0xFF, "a" * bool(flags & _SPECIFIC_IN_ABI_7))
    elif abi == 8:
        notes = (s for s in file.sections if file.name(s) == ".nv.compat")
        found = (record for s in notes for record in records(file.contents(s)))
        sm = Sm(flags >> 8 & 0xFF, "a" * any(a == _SPECIFIC and any(v[:1]) for a, v in found))
    else:
        raise ImageError(f"it is a cubin of ELF ABI {abi}; upgrade offload, or use PTX")
    return Member("cubin", str(sm), _kernels(file), data, details={"abi": str(abi)})


def records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The attributes and values of an .nv.info or .nv.compat section."""
    offset = 0
    while offset < len(data):
        format, attribute, length = unpack(_RECORD, data, offset, "a cubin's attribute")
        offset += _RECORD.size
        if format == _HAS_LENGTH:
            yield attribute, take(data, offset, length, "a cubin's attribute")
            offset += length
        else:
            yield attribute, data[offset - 2 : offset]


def entries(file: elf.ElfFile) -> dict[str, int]:
    """Each kernel's number in the table of symbols."""
    return {
        name: number
        for number, (name, symbol) in enumerate(file.symbols(elf.SHT_SYMTAB))
        if symbol.type == elf.STT_FUNC and symbol.other & _IS_ENTRY and symbol.section
    }


def callers(file: elf.ElfFile) -> set[int]:
    """The numbers of the functions that call another, other than a slow path of arithmetic."""
    symbols = list(file.symbols(elf.SHT_SYMTAB))
    is_helper = [_SLOW_PATH in name for name, _ in symbols]
    # A whole program's kernel has a copy of each callee in its own section.
    with_callees = {
        symbol.section
        for name, symbol in symbols
        if symbol.type == elf.STT_FUNC and not symbol.other & _IS_ENTRY and _SLOW_PATH not in name
    }
    found = {n for n, (_, symbol) in enumerate(symbols) if symbol.section in with_callees}
    for section in (s for s in file.sections if file.name(s) == ".nv.callgraph"):
        part = _DIRECT_CALLS
        for caller, callee in _EDGE.iter_unpack(file.contents(section)):
            if not caller:
                part = callee
            elif part != _ADDRESSES_TAKEN and not (part == _DIRECT_CALLS and is_helper[callee]):
                found.add(caller)
    return found


def _kernels(file: elf.ElfFile) -> Kernels:
    sections = {file.name(section): section for section in file.sections}
    infos = {name: sections.get(f".nv.info.{name}") for name in entries(file)}
    return {name: info and _parameters(file.contents(info)) for name, info in infos.items()}


def _parameters(info: memoryview) -> tuple[Argument, ...] | None:
    found = {}
    for attribute, value in records(info):
        if attribute in (_PARAMETER, _LARGE_PARAMETER):
            position, offset, flags = unpack(_PARAMETER_INFO, value, 0, "a parameter")
            size = flags >> 18 if attribute == _PARAMETER else flags & 0xFFFF
            found[position] = Argument(size, "bytes", offset)
    if sorted(found) != list(range(len(found))):
        raise ImageError("it is corrupted: a kernel's list of parameters has a gap")
    return tuple(found[position] for position in range(len(found)))
