"""A plugin's PrinterTarget, which is all that the versioned contract asks for, as a Target."""

from collections.abc import Mapping
from typing import Any

from offload.backend import Member, PrinterTarget, Target
from offload.backend.target import ENTRY, Compiled, Convention, Facts, Measure, Options, Packed
from offload.cache import package_fingerprint
from offload_compiler.gpu.dumps import dump
from offload_compiler.version import compiler_version


class PrinterAdapter(Target):
    def __init__(self, inner: PrinterTarget) -> None:
        self._inner, self.arch, self.triple = inner, inner.arch, inner.triple

    def identity(self, options: Options) -> str:
        inner = self._inner
        package = package_fingerprint(type(inner).__module__.partition(".")[0])
        own = f"{self.arch} {inner.identity(options)} {sorted(inner.lacks)}"
        return f"{own} {package} {compiler_version()}"

    def convention(self, facts: Mapping[str, object]) -> Convention:
        return "device"

    def compile(self, kernels: Mapping[str, Any], options: Options) -> Compiled:
        module, facts = self._module(kernels)
        return Compiled(self._inner.kind, self._print(module, self._inner, options), facts)

    def stages(self, kernel: Any, options: Options) -> dict[str, str]:
        module, _ = self._module({ENTRY: kernel})
        return {"llvm": "", "assembly": self._inner.assembly(module, options)}

    def lower(self, kernels: Mapping[str, Any], options: Options) -> tuple[object, Facts]:
        from offload_compiler.gpu.printing.pipeline import describe
        from offload_compiler.gpu.printing.traits import PrinterTraits

        return describe(kernels, PrinterTraits(self._inner.lacks), is_whole=True)

    def package(self, lowered: Any, options: Options) -> list[Packed]:
        """With a member for each lesser device that none before it suits."""
        from offload_compiler.gpu.printing.pipeline import as_module
        from offload_compiler.gpu.printing.traits import PrinterTraits
        from offload_compiler.pipeline import compiling

        members: dict[frozenset[str], Packed] = {}
        for target in (self._inner, *self._inner.lesser()):
            if not any(target.lacks.isdisjoint(relied) for relied in members):
                with compiling(next(iter(lowered))):
                    module = as_module(lowered, PrinterTraits(target.lacks))
                    code = self._print(module, target, options)
                members[module.relies_on] = Packed(target.kind, self.arch, code)
        return list(members.values())

    def explain(self, kernels: Mapping[str, Any], options: Options, measure: Measure) -> Facts:
        measured = measure(self.compile(kernels, options).code)
        return {name: measured.get(name, {}) for name in kernels}

    def resources(self, member: Member) -> Facts:
        return {name: {} for name in member.kernels}

    def _module(self, kernels: Mapping[str, Any]) -> tuple[Any, Facts]:
        from offload_compiler.gpu.printing.pipeline import as_module, describe
        from offload_compiler.gpu.printing.traits import PrinterTraits

        traits = PrinterTraits(self._inner.lacks)
        unprinted, facts = describe(kernels, traits, is_whole=False)
        return as_module(unprinted, traits, are_lowered=True), facts

    def _print(self, module: Any, target: PrinterTarget, options: Options) -> bytes:
        code = target.emit(module, options)
        dump(code, {target.kind: code})
        return code
