"""Links one relocatable ELF object into a shared object, in a fraction of a millisecond.

The result has two segments: headers, tables, constants and code, then the writable GOT and
dynamic section. What differs among machines comes from the target, as a Relocator.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable

from offload.errors import CompileError
from offload.images import elf

_PAGE = 1 << 12
_WORD = struct.Struct("<Q")
_DYNAMIC_ENTRY = struct.Struct("<QQ")
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_EXECUTE, _WRITE, _READ = 1, 2, 4
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT = 4, 5, 6, 7, 8, 9
_DT_STRSZ, _DT_SYMENT = 10, 11
_SEGMENT_COUNT = 4
_TEXT_INDEX = 1


class Relocator(ABC):
    """One machine's relocations."""

    global_data: int
    relative: int
    absolute: int
    through_table: frozenset[int]
    """The types that refer to a symbol's slot in the GOT."""
    stub_size: int

    @abstractmethod
    def stub(self, address: int, slot: int) -> bytes:
        """Code, to lie at `address`, that jumps through a slot in the GOT."""

    @abstractmethod
    def apply(self, image: bytearray, place: int, type: int, value: int) -> None:
        """Patch the image, where `value` is the address meant, addend included."""


def link(object_code: bytes, relocator: Relocator) -> bytes:
    return _Linker(elf.ElfFile(object_code), relocator).link()


class _Linker:
    def __init__(self, source: elf.ElfFile, relocator: Relocator) -> None:
        self._source = source
        self._relocator = relocator
        self._symbols = list(source.symbols(elf.SHT_SYMTAB))
        self._image = bytearray(elf.HEADER.size + _SEGMENT_COUNT * elf.SEGMENT.size)
        self._addresses: dict[int, int] = {}
        self._loaded = [
            index
            for index, section in enumerate(source.sections)
            if section.flags & elf.SHF_ALLOC and source.name(section) != ".eh_frame"
        ]
        self._relocations = [
            (section.info, relocation)
            for section in source.sections
            if section.type == elf.SHT_RELA and section.info in self._loaded
            for relocation in source.relocations(section)
        ]

    def link(self) -> bytes:
        relocator, used = self._relocator, dict.fromkeys(r.symbol for _, r in self._relocations)
        imports = [number for number in used if self._is_undefined(number)]
        through_table = [
            r.symbol for _, r in self._relocations if r.type in relocator.through_table
        ]
        slots = list(dict.fromkeys([*imports, *through_table]))
        exports = [
            number
            for number, (_, symbol) in enumerate(self._symbols)
            if symbol.binding != elf.STB_LOCAL and symbol.section in self._loaded
        ]

        self._place_sections(writable=False)
        stubs = self._append(bytes(len(imports) * relocator.stub_size), 16)
        text_end = len(self._image)
        self._append(b"", _PAGE)
        data_start = len(self._image)
        self._place_sections(writable=True)
        table = self._append(bytes(len(slots) * _WORD.size), _WORD.size)
        slot_of = {number: table + at * _WORD.size for at, number in enumerate(slots)}
        stub_of = {number: stubs + at * relocator.stub_size for at, number in enumerate(imports)}
        for number, address in stub_of.items():
            self._image[address : address + relocator.stub_size] = relocator.stub(
                address, slot_of[number]
            )

        def at_load_time(place: int, number: int, addend: int, type: int) -> elf.Relocation:
            if number in stub_of:
                return elf.Relocation(place, type, imports.index(number) + 1, addend)
            return elf.Relocation(place, relocator.relative, 0, self._address(number) + addend)

        dynamic = [at_load_time(slot_of[n], n, 0, relocator.global_data) for n in slots]
        dynamic += self._relocate(slot_of, stub_of, at_load_time)
        return self._finish([*imports, *exports], dynamic, text_end, data_start)

    def _is_undefined(self, number: int) -> bool:
        return self._symbols[number][1].section == elf.SHN_UNDEF

    def _address(self, number: int) -> int:
        name, symbol = self._symbols[number]
        if symbol.section not in self._addresses:
            raise CompileError(f"the linker cannot place the symbol {name!r}")
        return self._addresses[symbol.section] + symbol.value

    def _append(self, data: bytes | memoryview, alignment: int) -> int:
        self._image += bytes(-len(self._image) % max(alignment, 1))
        address = len(self._image)
        self._image += data
        return address

    def _place_sections(self, *, writable: bool) -> None:
        for index in self._loaded:
            section = self._source.sections[index]
            if bool(section.flags & elf.SHF_WRITE) == writable:
                is_zeroed = section.type == elf.SHT_NOBITS
                data = bytes(section.size) if is_zeroed else self._source.contents(section)
                self._addresses[index] = self._append(data, section.alignment)

    def _relocate(
        self,
        slot_of: dict[int, int],
        stub_of: dict[int, int],
        at_load_time: Callable[[int, int, int, int], elf.Relocation],
    ) -> list[elf.Relocation]:
        relocator, deferred = self._relocator, []
        for section, (offset, type, number, addend) in self._relocations:
            place = self._addresses[section] + offset
            if type == relocator.absolute:
                deferred.append(at_load_time(place, number, addend, type))
            elif type in relocator.through_table:
                relocator.apply(self._image, place, type, slot_of[number] + addend)
            else:
                target = stub_of.get(number) or self._address(number)
                relocator.apply(self._image, place, type, target + addend)
        return deferred

    def _finish(
        self, visible: list[int], relocations: list[elf.Relocation], text_end: int, data_start: int
    ) -> bytes:
        names, symbols = bytearray(1), bytearray(elf.SYMBOL.size)
        for number in visible:
            name, symbol = self._symbols[number]
            is_import = self._is_undefined(number)
            place = (elf.SHN_UNDEF, 0) if is_import else (_TEXT_INDEX, self._address(number))
            info = elf.STB_GLOBAL << 4 | symbol.type
            symbols += elf.SYMBOL.pack(len(names), info, 0, *place, symbol.size)
            names += name.encode() + b"\0"
        # One bucket, whose chain runs from the last symbol to the first.
        count = len(visible) + 1
        hashes = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
        packed = b"".join(elf.RELOCATION.pack(*relocation) for relocation in relocations)
        entries = {
            _DT_HASH: self._append(hashes, 8),
            _DT_SYMTAB: self._append(bytes(symbols), 8),
            _DT_SYMENT: elf.SYMBOL.size,
            _DT_STRTAB: self._append(bytes(names), 1),
            _DT_STRSZ: len(names),
            _DT_RELA: self._append(packed, 8),
            _DT_RELASZ: len(packed),
            _DT_RELAENT: elf.RELOCATION.size,
            0: 0,
        }
        listed = b"".join(_DYNAMIC_ENTRY.pack(*entry) for entry in entries.items())
        dynamic = self._append(listed, 8)

        def segment(type: int, flags: int, start: int, size: int, alignment: int) -> bytes:
            return elf.SEGMENT.pack(
                *elf.Segment(type, flags, start, start, start, size, size, alignment)
            )

        segments = [
            segment(_PT_LOAD, _READ | _EXECUTE, 0, text_end, _PAGE),
            segment(_PT_LOAD, _READ | _WRITE, data_start, len(self._image) - data_start, _PAGE),
            segment(_PT_DYNAMIC, _READ | _WRITE, dynamic, len(listed), 8),
            segment(_PT_GNU_STACK, _READ | _WRITE, 0, 0, 16),
        ]
        header = self._source.header._replace(
            type=elf.ET_DYN,
            segments_offset=elf.HEADER.size,
            segment_size=elf.SEGMENT.size,
            segment_count=len(segments),
            sections_offset=0,
            section_count=0,
            names_section=0,
        )
        start = elf.HEADER.pack(*header) + b"".join(segments)
        self._image[: len(start)] = start
        return bytes(self._image)
