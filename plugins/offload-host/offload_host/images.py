"""Host images: ELF shared objects."""

from offload import system
from offload.backend import Fit, Member
from offload.backend.formats import elf
from offload.backend.target import LoadedFunction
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
    is_here = member.arch == system.architecture()
    if (label := member.details.get(LEVEL)) is None:
        is_loadable = system.IS_LINUX or isinstance(member, LoadedFunction) or not is_here
        return Fit(0) if is_loadable else Fit(None, "it is a shared object for Linux")
    from offload_host import cpu  # it imports NumPy

    if not is_here:
        return Fit(int(label != cpu.BASELINE))
    best = cpu.default_level()
    if label.endswith(cpu.WINDOWS) != best.is_for_windows:
        systems = "Linux and macOS" if best.is_for_windows else "Windows"
        return Fit(None, f"it is host code for {systems}; the target {best.arch} serves all three")
    usable = [level.label for level in cpu.levels().values()]
    usable = usable[usable.index(best.label) :]
    if label not in usable:
        return Fit(None, f"it needs a CPU with {label.removesuffix(cpu.WINDOWS)}")
    return Fit(usable.index(label))
