"""A GPU as a target of the compiler."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from offload.backend import Member
from offload.backend.formats import read_bitcode
from offload.backend.target import ENTRY, Compiled, Convention, Facts, Measure, Packed, Target
from offload.cache import package_fingerprint
from offload.errors import CompileError, did_you_mean
from offload.images import fat
from offload_compiler.gpu.source import Emitted, Options, Source
from offload_compiler.version import compiler_version

if TYPE_CHECKING:
    from offload_compiler.gpu.dialect import Dialect
    from offload_compiler.gpu.function import CallSites


class GpuTarget(Target):
    """It must pickle, since it may finish code in another process."""

    backend: ClassVar[str]
    kind: str
    """Of the code that it emits."""
    any_arch: ClassVar[str]
    """What its bitcode is said to be for."""
    option_values: ClassVar[Mapping[str, range | tuple[int, ...]]] = {}
    is_fragile: ClassVar[bool] = False
    """Whether LLVM may end the process even on our own IR."""

    keeps_every_variant = False
    largest_shared: int = 1 << 20
    """Past this, LLVM would end the process."""
    processor = ""
    """As LLVM names it."""

    @abstractmethod
    def dialect(self, options: Options) -> Dialect: ...

    @abstractmethod
    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted:
        """Optimise a module and generate its code."""

    def identity(self, options: Options) -> str:
        for key, value in options.items():
            if key not in self.option_values:
                advice = did_you_mean(str(key), self.option_values)
                raise CompileError(f"{self.backend} has no option {key!r}; {advice}")
            if type(value) is not int or value not in (allowed := self.option_values[key]):
                allowed = self.option_values[key]
                choices = f"{allowed[0]} {'to' if len(allowed) > 2 else 'or'} {allowed[-1]}"
                raise CompileError(f"the {self.backend} option {key} is {value!r}; give {choices}")
        package = package_fingerprint(type(self).__module__.partition(".")[0])
        return f"{self.arch} {sorted(options.items())} {package} {compiler_version()}"

    def convention(self, facts: Mapping[str, object]) -> Convention:
        return "device"

    def symbol(self, name: str) -> str:
        return name

    def lower(
        self,
        kernels: Mapping[str, Any],
        options: Options,
        calls: CallSites | None = None,
        *,
        is_whole: bool = True,
    ) -> tuple[Source, Facts]:
        """IR that suits any architecture of this family."""
        from offload_compiler.gpu.finish import lower_module

        source, facts = lower_module(kernels, self.dialect(options), calls, is_whole=is_whole)
        for name, analysis in kernels.items():
            if (
                size := facts[name].get("general", facts[name])["shared_bytes"]
            ) > self.largest_shared:
                raise CompileError(
                    f"{analysis.kernel.function.name} needs {size:,} bytes of shared memory, and "
                    f"{self.arch} has {self.largest_shared:,}; use smaller arrays or groups"
                )
        return source, facts

    def finish(
        self, source: Source, options: Options, *, listings: bool = False, apart: bool = False
    ) -> Emitted:
        """`apart`: in another process, even where that is not needed for safety."""
        from offload_compiler.gpu.finish import emit_safely

        return emit_safely(self, source, options, listings=listings, apart=apart)

    def finish_bitcode(self, member: Member) -> bytes:
        return self.finish(Source(bytes(member.data)), fat.options_of(member)).code

    def compile(self, kernels: Mapping[str, Any], options: Options) -> Compiled:
        source, facts = self.lower(kernels, options, is_whole=False)
        return Compiled(self.kind, self.finish(source, options).code, facts)

    def stages(self, kernel: Any, options: Options) -> dict[str, str]:
        from offload_compiler.gpu.pipeline import prepare
        from offload_compiler.ir.printer import format_kernel

        text = format_kernel(prepare(kernel, self.dialect(options)).kernel)
        source, _ = self.lower({ENTRY: kernel}, options, is_whole=False)
        emitted = self.finish(source, options, listings=True)
        return {"ir": text, "llvm": emitted.llvm, "assembly": emitted.assembly}

    def package(self, lowered: Any, options: Options) -> list[Packed]:
        return [Packed(self.kind, self.arch, self.finish(lowered, options, apart=True).code)]

    def package_ir(self, lowered: Any) -> list[Packed]:
        from offload_compiler.gpu.finish import as_bitcode

        return [Packed("bitcode", self.any_arch, as_bitcode(lowered, self.triple))]

    def explain(self, kernels: Mapping[str, Any], options: Options, measure: Measure) -> Facts:
        from offload_compiler.gpu.explain import explain

        return explain(self, kernels, options, measure)

    def explain_bitcode(self, member: Member) -> Facts:
        from offload_compiler.gpu.foreign_calls import calls_left

        symbols = read_bitcode(member.data).kernels
        left = calls_left(self, bytes(member.data), symbols, fat.options_of(member))
        return {name: {"leaf": not calls, "not_inlined": calls} for name, calls in left.items()}

    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        return {name: {} for name in member.kernels}
