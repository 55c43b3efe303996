"""NVIDIA GPUs as a target: PTX, which needs neither a GPU nor the toolkit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from offload.backend import Member
from offload.backend.target import Packed
from offload.errors import CompileError
from offload_compiler.gpu import Emitted, GpuTarget
from offload_compiler.gpu.source import Options
from offload_cuda import ptxas, resources
from offload_cuda.architectures import ANY, Sm

if TYPE_CHECKING:
    from offload_compiler.gpu.dialect import Dialect
    from offload_compiler.gpu.source import Source

# The oldest PTX that serves each, since a driver refuses a version newer than its own.
_PTX_VERSIONS = {70: 63, 72: 63, 75: 63, 80: 70, 86: 71, 87: 74, 89: 78, 90: 78}
_PTX_VERSIONS |= {100: 86, 103: 88, 110: 90, 120: 87, 121: 88}


class CudaTarget(GpuTarget):
    backend, kind, any_arch, triple = "cuda", "ptx", ANY, "nvptx64-nvidia-cuda"
    option_values: ClassVar = {"max_registers": range(16, 256), "min_groups": range(1, 33)}

    def __init__(self, arch: str) -> None:
        if arch == ANY:
            raise CompileError("this is for any NVIDIA GPU; name a target, as in sm_90")
        if (sm := Sm.parse(arch)) is None or sm.number < min(_PTX_VERSIONS):
            raise CompileError(f"cannot compile for {arch}; name sm_70 or a later one, as in sm_90")
        self.arch = str(sm)
        self.sm = Sm(max(known for known in _PTX_VERSIONS if known <= sm.number))
        """What the PTX is for. It runs on later ones too."""
        self.processor = str(self.sm)

    def dialect(self, options: Options) -> Dialect:
        from offload_cuda.dialect import PtxDialect

        return PtxDialect(options)

    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted:
        from offload_cuda.dialect import emit_ptx

        return emit_ptx(source, self.triple, str(self.sm), _PTX_VERSIONS[self.sm.number], listings)

    def package(self, lowered: object, options: Options) -> list[Packed]:
        """PTX, and before it a cubin if ptxas is installed and knows this architecture."""
        (text,) = super().package(lowered, options)
        cubin = ptxas.assemble(text.code, self.arch) if ptxas.knows(self.arch) else None
        finished = [Packed("cubin", self.arch, cubin[0])] if cubin else []
        return [*finished, text._replace(arch=str(self.sm))]

    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        return resources.of_member(member, self.arch)
