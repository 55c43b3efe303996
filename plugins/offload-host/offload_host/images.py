"""Host images: ELF shared objects."""

from offload.backend import Fit, Member
from offload.backend.formats import elf
from offload.errors import ImageError

_ARCHITECTURES = {elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64"}
_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}
_INDIRECT_FUNCTION = 10


def read(data: memoryview) -> Member:
    file = elf.ElfFile(data)
    if file.header.type != elf.ET_DYN:
        raise ImageError("it is host code but not a shared object; link it with -shared")
    file.check_extent()
    if not any(section.type == elf.SHT_DYNSYM for section in file.sections):
        raise ImageError("it is a shared object with no table of symbols; strip it less")
    return Member("host", _ARCHITECTURES[file.header.machine], _functions, data)


def _functions(data: memoryview) -> dict[str, None]:
    return {
        name: None
        for name, symbol in elf.ElfFile(data).symbols(elf.SHT_DYNSYM)
        if symbol.type in (elf.STT_FUNC, _INDIRECT_FUNCTION)
        and symbol.section != elf.SHN_UNDEF
        and name not in ("_init", "_fini")
    }


def fit(member: Member, arch: str) -> Fit:
    if member.arch == _ALIASES.get(arch, arch):
        return Fit(0)
    return Fit(None, f"it is host code for {member.arch}")
