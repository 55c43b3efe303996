"""A plugin's LlvmTarget, which is all that the versioned contract asks for, as a whole Target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from offload.backend import LlvmTarget, Member, PrinterTarget, Target
from offload.backend.target import Facts, Packed
from offload.cache import package_fingerprint
from offload_compiler.gpu.printer_target import PrinterAdapter
from offload_compiler.gpu.source import Emitted, Options, Source
from offload_compiler.gpu.target import GpuTarget
from offload_compiler.version import compiler_version

if TYPE_CHECKING:
    from offload_compiler.gpu.dialect import Dialect


class _Adapter(GpuTarget):
    def __init__(self, inner: LlvmTarget) -> None:
        self._inner = inner
        self.arch, self.kind, self.triple = inner.arch, inner.kind, inner.dialect.triple

    def identity(self, options: Options) -> str:
        inner = self._inner
        package = package_fingerprint(type(inner).__module__.partition(".")[0])
        return (
            f"{self.arch} {inner.identity(options)} {inner.dialect} {package} {compiler_version()}"
        )

    def symbol(self, name: str) -> str:
        return Target.symbol(self, name)

    def dialect(self, options: Options) -> Dialect:
        from offload_compiler.gpu.portable import PortableDialect

        return PortableDialect(self._inner.dialect)

    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted:
        from offload_compiler.gpu.portable import with_prelude

        if isinstance(source.module, bytes):
            return Emitted(
                self.finish_bitcode(Member("bitcode", self.arch, (), memoryview(source.module)))
            )
        module = with_prelude(source.module, source.externals, self._inner.dialect)
        assembly = self._inner.assembly(module, options) if listings else ""
        return Emitted(self._inner.emit(module, options), module.text, assembly)

    def finish_bitcode(self, member: Member) -> bytes:
        return self._inner.finish_bitcode(member)

    def explain_bitcode(self, member: Member) -> Facts:
        return {}  # the inliner is the plugin's

    def package_ir(self, lowered: object) -> list[Packed]:
        return []


def as_target(offered: Target | LlvmTarget | PrinterTarget) -> Target:
    if isinstance(offered, PrinterTarget):
        return PrinterAdapter(offered)
    return _Adapter(offered) if isinstance(offered, LlvmTarget) else offered
