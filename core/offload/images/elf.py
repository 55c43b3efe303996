"""The parts of 64-bit little-endian ELF that claims, plugins and the linker need.

Written out because every image and every compilation passes through here, and pyelftools takes
longer to import than they take to run.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from offload.errors import ImageError

MAGIC = b"\x7fELF"
IDENT = MAGIC + b"\x02\x01\x01"  # 64-bit, little-endian, version 1

ET_REL, ET_DYN = 1, 3
EM_X86_64, EM_AARCH64 = 62, 183
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_HASH, SHT_DYNAMIC = 1, 2, 3, 4, 5, 6
SHT_NOBITS, SHT_DYNSYM = 8, 11
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
STB_LOCAL, STB_GLOBAL = 0, 1
STT_OBJECT, STT_FUNC = 1, 2
SHN_UNDEF = 0

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

_LONGEST_NAME = 1 << 16


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name_offset: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def binding(self) -> int:
        return self.info >> 4

    @property
    def type(self) -> int:
        return self.info & 0xF


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int


class ElfFile:
    """Reads on demand, and raises ImageError for anything that lies outside the file."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.header = Header(*HEADER.unpack(self._bytes(0, HEADER.size, "its header")))
        if not self.header.ident.startswith(IDENT):
            raise ImageError("the ELF file is not 64-bit and little-endian")
        size = self.header.section_count * SECTION.size
        table = self._bytes(self.header.sections_offset, size, "its table of sections")
        self.sections = [Section(*fields) for fields in SECTION.iter_unpack(table)]

    def contents(self, section: Section) -> memoryview:
        return self._bytes(section.offset, section.size, "a section")

    def name(self, section: Section) -> str:
        return self._string(self.header.names_section, section.name_offset)

    def symbols(self, table_type: int) -> Iterator[tuple[str, Symbol]]:
        table = next((section for section in self.sections if section.type == table_type), None)
        if table is not None:
            for fields in self._records(table, SYMBOL):
                symbol = Symbol(*fields)
                yield self._string(table.link, symbol.name_offset), symbol

    def relocations(self, section: Section) -> list[Relocation]:
        return [Relocation(*fields) for fields in self._records(section, RELOCATION)]

    def _records(self, section: Section, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        if section.size % layout.size:
            raise ImageError("the ELF file is corrupted: a table ends inside an entry")
        return layout.iter_unpack(self.contents(section))

    def _string(self, section_index: int, offset: int) -> str:
        if section_index >= len(self.sections):
            raise ImageError("the ELF file is corrupted: a table of names is missing")
        rest = self.contents(self.sections[section_index])[offset:]
        for length in (128, _LONGEST_NAME):
            text, end, _ = bytes(rest[:length]).partition(b"\0")
            if end:
                return text.decode(errors="replace")
        raise ImageError("the ELF file is corrupted: a name has no end")

    def _bytes(self, offset: int, size: int, what: str) -> memoryview:
        if offset + size > len(self.data):
            raise ImageError(f"the ELF file is truncated: {what} lies past its end")
        return self.data[offset : offset + size]
