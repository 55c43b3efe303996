"""Links one relocatable ELF object into a shared object, in a fraction of a millisecond.

The result is laid out as lld would: a segment of tables and constants, one of code, and a writable
one. It has section headers and a .symtab, which AMD's loader reads. What differs among machines
comes from the target, as a Relocator.
"""

import struct
from abc import ABC, abstractmethod

from offload.errors import CompileError
from offload.images import elf

_PAGE = 1 << 12
_WORD = struct.Struct("<Q")
_DYNAMIC_ENTRY = struct.Struct("<QQ")
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_GNU_STACK = 1, 2, 4, 0x6474E551
_EXECUTE, _WRITE, _READ = 1, 2, 4
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT = 4, 5, 6, 7, 8, 9
_DT_STRSZ, _DT_SYMENT = 10, 11
_DYNAMIC_ENTRIES = 9
_CONSTANT, _CODE = elf.SHF_ALLOC, elf.SHF_ALLOC | elf.SHF_EXECINSTR
_DATA = elf.SHF_ALLOC | elf.SHF_WRITE
_PERMISSIONS = {_CONSTANT: _READ, _CODE: _READ | _EXECUTE, _DATA: _READ | _WRITE}


class Relocator(ABC):
    """One machine's relocations."""

    global_data: int
    relative: int
    absolute: int
    through_table: frozenset[int]
    """The types that refer to a symbol's slot in the GOT."""
    stub_size: int
    largest_page: int = _PAGE
    """Of the systems that may load it. No page may hold parts of two segments."""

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
        self._loaded = {
            index: section
            for index, section in enumerate(source.sections)
            if section.flags & elf.SHF_ALLOC and source.name(section) != ".eh_frame"
        }
        self._relocations = [
            (section.info, relocation)
            for section in source.sections
            if section.type == elf.SHT_RELA and section.info in self._loaded
            for relocation in source.relocations(section)
        ]
        used = dict.fromkeys(r.symbol for _, r in self._relocations)
        self._imports = [n for n in used if self._symbols[n][1].section == elf.SHN_UNDEF]
        indirect = [r.symbol for _, r in self._relocations if r.type in relocator.through_table]
        self._slots = list(dict.fromkeys([*self._imports, *indirect]))
        self._visible = self._imports + [
            number
            for number, (_, symbol) in enumerate(self._symbols)
            if symbol.binding != elf.STB_LOCAL and symbol.section in self._loaded
        ]
        self._notes = [i for i, section in self._loaded.items() if section.type == elf.SHT_NOTE]
        self._image = bytearray(elf.HEADER.size + (5 + len(self._notes)) * elf.SEGMENT.size)
        self._sections: dict[int | str, elf.Section] = {"": elf.Section(*[0] * 10)}
        """Those of the result, by their number in the source or by a name of our own."""
        self._section_names = bytearray(1)
        self._segments: list[elf.Segment] = []
        self._holes: list[int] = []
        """Where the image, as it will lie in memory, has a page that the file leaves out."""

    def link(self) -> bytes:
        names = b"\0" + b"".join(self._symbols[n][0].encode() + b"\0" for n in self._visible)
        self._lay_out(names)
        symbols = self._symbol_table()
        self._fill(".dynsym", symbols)
        self._fill(".rela.dyn", b"".join(elf.RELOCATION.pack(*r) for r in self._relocate()))
        self._fill(".dynamic", self._dynamic_section())
        strings = self._add(".strtab", elf.SHT_STRTAB, 0, names, 1)
        self._add(".symtab", elf.SHT_SYMTAB, 0, symbols, 8, strings, 1, elf.SYMBOL.size)
        return self._finish()

    def _lay_out(self, names: bytes) -> None:
        count, absolute = len(self._visible) + 1, self._relocator.absolute
        deferred = len(self._slots) + sum(r.type == absolute for _, r in self._relocations)
        # One bucket, whose chain runs from the last symbol to the first.
        hashes = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
        strings = self._add(".dynstr", elf.SHT_STRTAB, _CONSTANT, names, 1)
        blank = bytes(count * elf.SYMBOL.size)
        table = self._add(
            ".dynsym", elf.SHT_DYNSYM, _CONSTANT, blank, 8, strings, 1, elf.SYMBOL.size
        )
        self._add(".hash", elf.SHT_HASH, _CONSTANT, hashes, 4, table, 0, 4)
        if deferred:
            blank = bytes(deferred * elf.RELOCATION.size)
            self._add(".rela.dyn", elf.SHT_RELA, _CONSTANT, blank, 8, table, 0, elf.RELOCATION.size)
        self._close_segment(_CONSTANT, 0)

        start = self._start_segment()
        if self._imports:
            stubs = bytes(len(self._imports) * self._relocator.stub_size)
            self._add(".plt", elf.SHT_PROGBITS, _CODE, stubs, 16)
        self._close_segment(_CODE, start)

        start = self._start_segment()
        blank = bytes(_DYNAMIC_ENTRIES * _DYNAMIC_ENTRY.size)
        self._add(".dynamic", elf.SHT_DYNAMIC, _DATA, blank, 8, strings, 0, _DYNAMIC_ENTRY.size)
        if self._slots:
            self._add(".got", elf.SHT_PROGBITS, _DATA, bytes(len(self._slots) * _WORD.size), 8)
        self._close_segment(_DATA, start)

    def _start_segment(self) -> int:
        start = self._append(b"", _PAGE)
        if self._relocator.largest_page > _PAGE:
            self._holes.append(start)
            self._image += bytes(self._relocator.largest_page)
        return len(self._image)

    def _in_file(self, place: int) -> int:
        return place - self._relocator.largest_page * sum(hole < place for hole in self._holes)

    def _close_segment(self, flags: int, start: int) -> None:
        for index, section in self._loaded.items():
            if section.flags & (_CODE | _DATA) == flags:
                is_zeroed = section.type == elf.SHT_NOBITS
                data = bytes(section.size) if is_zeroed else self._source.contents(section)
                type = elf.SHT_PROGBITS if is_zeroed else section.type
                self._add(index, type, flags, data, section.alignment)
        size, page = len(self._image) - start, self._relocator.largest_page
        self._segment(_PT_LOAD, _PERMISSIONS[flags], start, size, page)

    def _segment(self, type: int, flags: int, start: int, size: int, alignment: int) -> None:
        offset = self._in_file(start)
        self._segments.append(elf.Segment(type, flags, offset, start, start, size, size, alignment))

    def _append(self, data: bytes | bytearray | memoryview, alignment: int) -> int:
        self._image += bytes(-len(self._image) % max(alignment, 1))
        address = len(self._image)
        self._image += data
        return address

    def _add(
        self,
        key: int | str,
        type: int,
        flags: int,
        data: bytes | bytearray | memoryview,
        alignment: int,
        link: int = 0,
        info: int = 0,
        entry_size: int = 0,
    ) -> int:
        """Returns the section's number."""
        name = key if isinstance(key, str) else self._source.name(self._loaded[key])
        named_at = len(self._section_names)
        self._section_names += name.encode() + b"\0"
        offset = self._append(data, alignment)
        address = offset if flags else 0
        self._sections[key] = elf.Section(
            named_at, type, flags, address, offset, len(data), link, info, alignment, entry_size
        )
        return len(self._sections) - 1

    def _fill(self, name: str, data: bytes) -> None:
        if data:
            start = self._sections[name].offset
            self._image[start : start + len(data)] = data

    def _address(self, number: int) -> int:
        name, symbol = self._symbols[number]
        if number in self._imports:
            stub = self._imports.index(number) * self._relocator.stub_size
            return self._sections[".plt"].address + stub
        if symbol.section not in self._sections:
            raise CompileError(f"the linker cannot place the symbol {name!r}")
        return self._sections[symbol.section].address + symbol.value

    def _slot(self, number: int) -> int:
        return self._sections[".got"].address + self._slots.index(number) * _WORD.size

    def _relocate(self) -> list[elf.Relocation]:
        """Returns what is left for the loader."""
        relocator = self._relocator

        def at_load_time(place: int, number: int, addend: int, type: int) -> elf.Relocation:
            if number in self._imports:
                return elf.Relocation(place, type, self._imports.index(number) + 1, addend)
            return elf.Relocation(place, relocator.relative, 0, self._address(number) + addend)

        stubs = [relocator.stub(self._address(n), self._slot(n)) for n in self._imports]
        self._fill(".plt", b"".join(stubs))
        deferred = [at_load_time(self._slot(n), n, 0, relocator.global_data) for n in self._slots]
        for section, (offset, type, number, addend) in self._relocations:
            place = self._sections[section].address + offset
            if type == relocator.absolute:
                deferred.append(at_load_time(place, number, addend, type))
            else:
                find = self._slot if type in relocator.through_table else self._address
                relocator.apply(self._image, place, type, find(number) + addend)
        return deferred

    def _symbol_table(self) -> bytes:
        numbers = {key: number for number, key in enumerate(self._sections)}
        table, named_at = bytearray(elf.SYMBOL.size), 1
        for number in self._visible:
            name, symbol = self._symbols[number]
            is_import = number in self._imports
            place = (0, 0) if is_import else (numbers[symbol.section], self._address(number))
            info = elf.STB_GLOBAL << 4 | symbol.type
            table += elf.SYMBOL.pack(named_at, info, symbol.other, *place, symbol.size)
            named_at += len(name.encode()) + 1
        return bytes(table)

    def _dynamic_section(self) -> bytes:
        sections = self._sections
        entries = {
            _DT_HASH: sections[".hash"].address,
            _DT_SYMTAB: sections[".dynsym"].address,
            _DT_SYMENT: elf.SYMBOL.size,
            _DT_STRTAB: sections[".dynstr"].address,
            _DT_STRSZ: sections[".dynstr"].size,
        }
        if (table := sections.get(".rela.dyn")) is not None:
            entries |= {
                _DT_RELA: table.address,
                _DT_RELASZ: table.size,
                _DT_RELAENT: table.entry_size,
            }
        return b"".join(_DYNAMIC_ENTRY.pack(*entry) for entry in entries.items())

    def _finish(self) -> bytes:
        described: list[tuple[int, int, int | str]] = [
            (_PT_DYNAMIC, _READ | _WRITE, ".dynamic"),
            *((_PT_NOTE, _READ, index) for index in self._notes),
        ]
        for type, flags, key in described:
            section = self._sections[key]
            self._segment(type, flags, section.offset, section.size, section.alignment)
        self._segment(_PT_GNU_STACK, _READ | _WRITE, 0, 0, 16)
        names = self._add(".shstrtab", elf.SHT_STRTAB, 0, self._section_names, 1)
        sections = (s._replace(offset=self._in_file(s.offset)) for s in self._sections.values())
        table = b"".join(elf.SECTION.pack(*section) for section in sections)
        header = self._source.header._replace(
            type=elf.ET_DYN,
            segments_offset=elf.HEADER.size,
            segment_size=elf.SEGMENT.size,
            segment_count=len(self._segments),
            sections_offset=self._in_file(self._append(table, 8)),
            section_count=len(self._sections),
            names_section=names,
        )
        start = elf.HEADER.pack(*header) + b"".join(elf.SEGMENT.pack(*s) for s in self._segments)
        self._image[: len(start)] = start
        for hole in reversed(self._holes):
            del self._image[hole : hole + self._relocator.largest_page]
        return bytes(self._image)
