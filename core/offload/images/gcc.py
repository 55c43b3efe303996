"""The device code that GCC's `-foffload` links into a host file, as plain constants of C."""

import re
from collections.abc import Iterator

from offload.images import binary, elf
from offload.images.member import UNLAUNCHABLE, Part

_MARK = ".gnu.offload_funcs"
"""It marks such a file, and holds only the addresses of the host's functions."""

_HOSTS = (elf.EM_X86_64, elf.EM_AARCH64)
_START = re.compile(rb"// BEGIN PREAMBLE\n[^\0]*+|%b\x40" % re.escape(elf.IDENT))
_STRINGS = {
    "producer": "gcc",
    UNLAUNCHABLE: "GCC's offloading code needs the stacks and the thread pool that libgomp sets "
    "up on the device; call the library's host function, which launches it",
}


def embedded_code(data: memoryview) -> list[Part]:
    if data[: len(elf.IDENT)] != elf.IDENT or elf.read_header(data).machine not in _HOSTS:
        return []
    file = elf.ElfFile(data)
    return list(_parts(file)) if _MARK in map(file.name, file.sections) else []


def _parts(file: elf.ElfFile) -> Iterator[Part]:
    for section in file.sections:
        if file.name(section) not in (".rodata", ".data", ".lrodata", ".ldata"):
            continue
        data, offset = file.contents(section), 0
        while found := _START.search(data, offset):
            start, offset = found.span()
            if data[start] == elf.MAGIC[0]:  # its linker puts the table of sections last
                header = elf.read_header(data[start:])
                size = header.sections_offset + header.section_count * header.section_size
                offset = max(start + size, offset)
            code = binary.take(data, start, offset - start, "GCC's device code")
            yield Part(code, _STRINGS, unit=start)
