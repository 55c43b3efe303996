"""Host images: ELF shared objects."""

from offload.backend import Member
from offload.errors import ImageError
from offload.images import elf

_ARCHITECTURES = {elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64"}


def read_shared_object(data: memoryview) -> Member:
    file = elf.ElfFile(data)
    if file.header.type != elf.ET_DYN:
        raise ImageError("it is host code but not a shared object; link it with -shared")
    functions = {
        name
        for name, symbol in file.symbols(elf.SHT_DYNSYM)
        if symbol.type == elf.STT_FUNC and symbol.section != elf.SHN_UNDEF
    }
    exported = tuple(sorted(functions - {"_init", "_fini"}))
    return Member("host", _ARCHITECTURES[file.header.machine], exported, data)
