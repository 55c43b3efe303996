"""Host images: ELF shared objects."""

from offload.backend import Fit, Member
from offload.backend.formats import elf
from offload.errors import ImageError

LEVEL = "offload.cpu"
"""The detail that says which level of CPU a fat image's member is for."""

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
    if member.arch != _ALIASES.get(arch, arch):
        return Fit(None, f"it is host code for {member.arch}")
    if (level := member.details.get(LEVEL)) is None:
        return Fit(0)
    from offload_host import cpu  # it imports NumPy

    if member.arch != cpu.architecture():
        return Fit(int(level != "baseline"))
    usable = list(cpu.levels())
    usable = usable[usable.index(cpu.default_level().name) :]
    return (
        Fit(usable.index(level)) if level in usable else Fit(None, f"it needs a CPU with {level}")
    )
