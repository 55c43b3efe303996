"""OpenCL devices as a target: SPIR-V."""

from __future__ import annotations

from typing import TYPE_CHECKING

from offload.backend.target import Packed
from offload.errors import CompileError
from offload_compiler.gpu import Emitted, GpuTarget
from offload_compiler.gpu.source import Options
from offload_opencl.images import ARCH

if TYPE_CHECKING:
    from offload_compiler.gpu.dialect import Dialect
    from offload_compiler.gpu.source import Source


class OpenCLTarget(GpuTarget):
    backend, kind, any_arch, triple = "opencl", "spirv", ARCH, "spirv64-unknown-unknown"
    is_fragile = True

    def __init__(self, arch: str) -> None:
        if arch != ARCH:
            raise CompileError(f"cannot compile for {arch}; OpenCL's one target is {ARCH}")
        self.arch = arch

    def symbol(self, name: str) -> str:
        return f"offload_{name}"  # a driver may take a kernel named dot for its built-in

    def package_ir(self, lowered: object) -> list[Packed]:
        return []  # SPIR-V is that already

    def dialect(self, options: Options) -> Dialect:
        from offload_opencl.dialect import SpirvDialect

        return SpirvDialect()

    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted:
        from offload_opencl.dialect import emit_spirv

        return emit_spirv(source, listings)
