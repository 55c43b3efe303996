"""Vulkan's devices as a target: SPIR-V, printed from the lowered kernels."""

from collections.abc import Mapping, Sequence

from offload.backend import PrinterTarget, lowered
from offload.errors import CompileError
from offload_vulkan import architectures

_INEXACT = frozenset({"exact division", "float32 subnormals", "float64 subnormals"})
_INTEGRATED = _INEXACT | {"float64", "int64 atomics", "float32 atomics"}
"""Vulkan lets any GPU divide inexactly and flush. Many on a CPU's chip lack these too."""


class VulkanTarget(PrinterTarget):
    kind, triple = "spirv", "spirv-unknown-vulkan1.2"

    def __init__(self, arch: str) -> None:
        if (lacks := architectures.lacks_of(arch)) is None:
            raise CompileError(
                f"cannot compile for {arch}; Vulkan's target is {architectures.ARCH}, with any of "
                f"{architectures.SUFFIXES}"
            )
        super().__init__(architectures.without(lacks))
        self.lacks = lacks

    def emit(self, module: lowered.Module, options: Mapping[str, object]) -> bytes:
        from offload_vulkan.printer import print_module

        return print_module(module, self.lacks).encode()

    def assembly(self, module: lowered.Module, options: Mapping[str, object]) -> str:
        from offload_vulkan.printer import print_module

        return print_module(module, self.lacks).listing()

    def lesser(self) -> Sequence["VulkanTarget"]:
        profiles = (_INEXACT, _INTEGRATED, architectures.FEATURES)
        return [VulkanTarget(architectures.without(self.lacks.union(each))) for each in profiles]
