"""SPIR-V modules for Vulkan."""

from offload.backend import Fit, Member
from offload.errors import ImageError
from offload_vulkan import abi, architectures, spirv
from offload_vulkan.shaders import shaders_in
from offload_vulkan.spirv import Capability

_RELIES_ON = "relies on"
_FEATURES = {
    Capability.Float64: "float64",
    Capability.Int64Atomics: "int64 atomics",
    Capability.AtomicFloat32AddEXT: "float32 atomics",
    Capability.StorageBuffer8BitAccess: "small integers",
    Capability.StorageBuffer16BitAccess: "small integers",
}


def read(data: memoryview) -> list[Member]:
    module = spirv.parse(data)
    if not module.instructions or module.instructions[-1].op != "FunctionEnd":
        raise ImageError("its SPIR-V is truncated, or holds no code")
    bodies = {words[1] for words in module.each("Function")}
    if not bodies.issuperset(words[1] for words in module.each("EntryPoint")):
        raise ImageError("its SPIR-V is truncated or corrupted: a shader has no body")
    if not (shaders := shaders_in(module)):
        raise ImageError("it is SPIR-V for graphics; only compute shaders can be launched")
    declared = {words[0] for words in module.each("Capability")}
    relied = abi.relied_on(module) | {name for c, name in _FEATURES.items() if c in declared}
    details = {"version": "{}.{}".format(*module.version), _RELIES_ON: ", ".join(sorted(relied))}
    kernels = {name: shader.arguments for name, shader in shaders.items()}
    return [Member("spirv", architectures.ARCH, kernels, data, details=details)]


def fit(member: Member, arch: str) -> Fit:
    """The more that a member leaves to the device, the faster it is."""
    if (lacks := architectures.lacks_of(arch)) is None:
        return Fit(None, "it is for Vulkan's devices")
    relied = set(filter(None, member.details.get(_RELIES_ON, "").split(", ")))
    if missing := sorted(relied & lacks):
        return Fit(None, f"it needs {' and '.join(missing)}")
    return Fit(len(architectures.FEATURES) - len(relied))
