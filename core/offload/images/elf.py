"""The parts of 64-bit little-endian ELF that claims, plugins and the linker need.

Written out because every image and every compilation passes through here, and pyelftools takes
longer to import than they take to run.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from offload.errors import ImageError
from offload.images import binary

MAGIC = b"\x7fELF"
IDENT = MAGIC + b"\x02\x01\x01"  # 64-bit, little-endian, version 1

ET_REL, ET_DYN = 1, 3
EM_X86_64, EM_AARCH64 = 62, 183
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_HASH, SHT_DYNAMIC = 1, 2, 3, 4, 5, 6
SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 7, 8, 11
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
STB_LOCAL, STB_GLOBAL = 0, 1
STT_OBJECT, STT_FUNC = 1, 2
SHN_UNDEF = 0

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

_NOTE = struct.Struct("<III")
_ESCAPE = 0xFFFF
"""Says that the true value is in the first section."""
_MOST_SECTIONS = 1 << 20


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


def read_header(data: memoryview) -> Header:
    header = Header(*binary.unpack(HEADER, data, 0, "the ELF header"))
    if not header.ident.startswith(IDENT):
        raise ImageError("the ELF file is not 64-bit and little-endian")
    return header


class ElfFile:
    """Reads on demand, and raises ImageError for anything that lies outside the file."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.header = header = read_header(self.data)
        count, self._names_section = header.section_count, header.names_section
        if header.sections_offset and (count == 0 or self._names_section == _ESCAPE):
            first = Section(*binary.unpack(SECTION, self.data, header.sections_offset, "a section"))
            count = count or first.size
            if self._names_section == _ESCAPE:
                self._names_section = first.link
        table = self._table(header.sections_offset, count, SECTION)
        self.sections = [Section(*fields) for fields in table]
        self._letters_left = 4 * len(self.data) + (1 << 20)  # names may overlap without end

    def check_extent(self) -> None:
        """Raise unless every section and segment lies within the file."""
        for section in self.sections:
            if section.type != SHT_NOBITS:
                self.contents(section)
        for fields in self._table(self.header.segments_offset, self.header.segment_count, SEGMENT):
            segment = Segment(*fields)
            binary.take(self.data, segment.offset, segment.file_size, "an ELF segment")

    def contents(self, section: Section) -> memoryview:
        return binary.take(self.data, section.offset, section.size, "an ELF section")

    def name(self, section: Section) -> str:
        return self._string(self._names_section, section.name_offset)

    def symbols(self, table_type: int) -> Iterator[tuple[str, Symbol]]:
        table = next((section for section in self.sections if section.type == table_type), None)
        if table is not None:
            for fields in self._records(table, SYMBOL):
                symbol = Symbol(*fields)
                yield self._string(table.link, symbol.name_offset), symbol

    def relocations(self, section: Section) -> list[Relocation]:
        return [Relocation(*fields) for fields in self._records(section, RELOCATION)]

    def notes(self, owner: bytes, type: int) -> Iterator[memoryview]:
        for data in (self.contents(s) for s in self.sections if s.type == SHT_NOTE):
            offset = 0
            while offset < len(data):
                name_size, size, found = binary.unpack(_NOTE, data, offset, "an ELF note")
                name = binary.take(data, offset + _NOTE.size, name_size, "an ELF note")
                offset += _NOTE.size + name_size + -name_size % 4
                if found == type and name == owner + b"\0":
                    yield binary.take(data, offset, size, "an ELF note")
                offset += size + -size % 4

    def _table(self, offset: int, count: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        if count > _MOST_SECTIONS:
            raise ImageError(f"the ELF file has over {_MOST_SECTIONS:,} sections, the limit")
        table = binary.take(self.data, offset, count * layout.size, "an ELF table")
        return layout.iter_unpack(table)

    def _records(self, section: Section, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        if section.size % layout.size:
            raise ImageError("the ELF file is corrupted: a table ends inside an entry")
        return layout.iter_unpack(self.contents(section))

    def _string(self, section_index: int, offset: int) -> str:
        if section_index >= len(self.sections):
            raise ImageError("the ELF file is corrupted: a table of names is missing")
        text = binary.text_at(self.contents(self.sections[section_index]), offset)
        self._letters_left -= len(text)
        if self._letters_left < 0:
            raise ImageError("the ELF file is corrupted: its names are longer than the file")
        return text
