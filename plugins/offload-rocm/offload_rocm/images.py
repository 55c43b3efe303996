"""AMD code objects, versions 4 to 6, and bitcode."""

from typing import Any

from offload.backend import Argument, Kernels, Member, Part
from offload.backend.formats import BITCODE_MAGICS, elf, read_bitcode
from offload.errors import ImageError
from offload_rocm.architectures import ANY, PROCESSORS, TargetId

_MACHINE = 224
_OS_BYTE, _ABI_BYTE, _HSA = 7, 8, 0x40
_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_SETTINGS = {2: "-", 3: "+"}
_METADATA_NOTE = 32
_KINDS = {"global_buffer": "pointer", "by_value": "value", "dynamic_shared_pointer": "shared"}


def read(data: memoryview) -> list[Member | Part]:
    if data[:4] in BITCODE_MAGICS:
        module = read_bitcode(data)
        set_features = sorted(f[1:] + f[0] for f in module.features if f[1:] in _FEATURE_SHIFTS)
        arch = str(TargetId(module.cpu, tuple(set_features))) if module.cpu else ANY
        return [Member("bitcode", arch, module.kernels, data)]
    if data[:4] == elf.MAGIC:
        return [_code_object(data)]
    return [Part(data)]  # a .hip_fatbin section, which holds clang's bundles


def as_declared(part: Part) -> Member | None:
    """Only this producer is sure to bundle finished code."""
    target = TargetId.parse(part.strings.get("arch", ""))
    if target is None or part.strings.get("producer") != "hipv4":
        return None
    return Member("hsaco", str(target), lambda data: _code_object(data).parameters, part.data)


def metadata(data: memoryview) -> Any:
    import msgpack

    notes = elf.ElfFile(data).notes(b"AMDGPU", _METADATA_NOTE)
    found = [msgpack.unpackb(note, unicode_errors="replace") for note in notes]
    if not found:
        raise ImageError("it is a code object with no metadata")
    # Each object that was linked into it brought a note of its own.
    return found[0] | {"amdhsa.kernels": [k for n in found for k in n.get("amdhsa.kernels", ())]}


def _code_object(data: memoryview) -> Member:
    file = elf.ElfFile(data)
    header, version = file.header, file.header.ident[_ABI_BYTE] + 2
    if (header.machine, header.ident[_OS_BYTE]) != (_MACHINE, _HSA):
        raise ImageError("it is not a code object for HSA; build for amdgcn-amd-amdhsa")
    if not 4 <= version <= 6:
        raise ImageError(f"it is a code object of version {version}; build version 4, 5 or 6")
    if header.type != elf.ET_DYN:
        raise ImageError("it is AMD code that is not linked; link it with ld.lld -shared")
    file.check_extent()
    if (processor := PROCESSORS.get(header.flags & 0xFF)) is None:  # one newer than this plugin
        processor = metadata(data)["amdhsa.target"].partition("--")[2].partition(":")[0]
    settings = {name: header.flags >> shift & 3 for name, shift in _FEATURE_SHIFTS.items()}
    features = tuple(name + _SETTINGS[s] for name, s in settings.items() if s in _SETTINGS)
    arch = str(TargetId(processor, features))
    return Member("hsaco", arch, _kernels, data, details={"version": str(version)})


def _kernels(data: memoryview) -> Kernels:
    kernels = metadata(data)["amdhsa.kernels"]
    return {str(k[".symbol"]).removesuffix(".kd"): _parameters(k) for k in kernels}


def _parameters(kernel: Any) -> tuple[Argument, ...] | None:
    if ".args" not in kernel and kernel.get(".kernarg_segment_size"):
        return None  # GCC lists none
    return tuple(
        Argument(int(a[".size"]), _KINDS.get(a[".value_kind"], "bytes"), int(a[".offset"]))
        for a in kernel.get(".args", ())
        if not a[".value_kind"].startswith("hidden_")
    )
