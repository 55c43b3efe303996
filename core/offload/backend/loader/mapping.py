"""Loads what `offload_compiler.linker` makes, where the system's loader does not read ELF."""

import ctypes
import mmap
import weakref

from offload import system
from offload.backend.formats import elf
from offload.errors import BackendError


class Mapped:
    def __init__(self, code: bytes) -> None:
        file = elf.ElfFile(code)
        sections = [section for section in file.sections if section.flags & elf.SHF_ALLOC]
        size = max(section.address + section.size for section in sections)
        base = system.map_pages(size)
        weakref.finalize(self, system.unmap_pages, base, size).atexit = False
        for section in sections:
            ctypes.memmove(base + section.address, bytes(file.contents(section)), section.size)

        symbols = list(file.symbols(elf.SHT_DYNSYM))
        self._addresses = {name: base + s.value for name, s in symbols if s.section}
        for table in (section for section in sections if section.type == elf.SHT_RELA):
            # The linker leaves only whole addresses: of an import, or with no symbol, of our own.
            for place, _, number, addend in file.relocations(table):
                start = _imported(symbols[number][0]) if number else base
                ctypes.c_int64.from_address(base + place).value = start + addend

        code_sections = [section for section in sections if section.flags & elf.SHF_EXECINSTR]
        first = base + code_sections[0].address
        first -= first % mmap.PAGESIZE
        end = base + code_sections[-1].address + code_sections[-1].size
        if not system.make_executable(first, end - first):
            raise BackendError(
                "the system forbids this process to run code that it has made; on macOS, sign the "
                "program with com.apple.security.cs.allow-unsigned-executable-memory"
            )

    def find(self, name: str) -> int:
        return self._addresses.get(name, 0)


def _imported(name: str) -> int:
    if not (address := system.find_symbol(name)):
        raise BackendError(f"the code needs {name}, which this system lacks; build it again here")
    return address
