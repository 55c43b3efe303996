"""AMD GPUs as a target: code objects, which need neither a GPU nor ROCm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from offload.backend import Member
from offload.errors import CompileError, did_you_mean
from offload_compiler.gpu import Emitted, GpuTarget
from offload_compiler.gpu.source import Options
from offload_rocm import resources
from offload_rocm.architectures import ANY, PROCESSORS, TargetId

if TYPE_CHECKING:
    from offload_compiler.gpu.dialect import Dialect
    from offload_compiler.gpu.source import Source

_SUPPORTED = [name for name in PROCESSORS.values() if name[3] in "91"]
_WITH_SRAMECC = ("gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx9-4", "gfx125")
_HAVING = {"sramecc": _WITH_SRAMECC, "xnack": ("gfx9", "gfx101", "gfx10-1", "gfx125")}


class RocmTarget(GpuTarget):
    backend, kind, any_arch, triple = "rocm", "hsaco", ANY, "amdgcn-amd-amdhsa"
    option_values: ClassVar = {
        "max_registers": range(16, 513),
        "min_waves": range(1, 17),
        "wavefront": (32, 64),
    }

    def __init__(self, arch: str) -> None:
        if arch == ANY:
            raise CompileError("this is for any AMD GPU; name a target, as in gfx90a")
        target = TargetId.parse(arch)
        if target is None or target.processor not in _SUPPORTED:
            advice = did_you_mean(arch.partition(":")[0], _SUPPORTED)
            raise CompileError(f"cannot compile for {arch}; {advice}")
        for feature in target.features:
            if not target.processor.startswith(_HAVING[feature[:-1]]):
                raise CompileError(f"{target.processor} has no {feature[:-1]}; leave it out")
        self.arch, self.id, self.processor = str(target), target, target.processor
        self.largest_shared = (160 if target.processor == "gfx950" else 64) << 10

    def wavefront(self, options: Options) -> int:
        """gfx9 has only wavefronts of 64, and gfx125 only of 32."""
        if self.id.processor.startswith(("gfx9", "gfx125")):
            return 64 if self.id.processor.startswith("gfx9") else 32
        return int(options.get("wavefront", 32))

    def dialect(self, options: Options) -> Dialect:
        from offload_rocm.dialect import AmdDialect

        return AmdDialect(options)

    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted:
        from offload_rocm.dialect import emit_code_object

        return emit_code_object(source, self.triple, self.id, self.wavefront(options), listings)

    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        return resources.of_member(member)
