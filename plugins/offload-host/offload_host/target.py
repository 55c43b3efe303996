"""The host as a target of the compiler. Nothing here imports LLVM until a kernel is compiled."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from offload.backend import Member
from offload.backend.target import Compiled, Convention, Facts, Packed, Target
from offload.cache import package_fingerprint
from offload.errors import CompileError, did_you_mean
from offload_host import cpu, images, runtime

_LANES = (1, 2, 4, 8, 16, 32, 64)


class Options(NamedTuple):
    cpu: cpu.Level
    lanes: int | None
    """Work-items in a vector. 1 is scalar code; None lets the compiler choose."""


class HostTarget(Target):
    def __init__(self, level: cpu.Level, levels: Mapping[str, cpu.Level]) -> None:
        self._levels = levels
        self.arch = cpu.architecture()
        self.triple = f"{self.arch}-unknown-linux-gnu"
        self._level = level

    def identity(self, options: Mapping[str, Any]) -> str:
        machine = f"{cpu.architecture()} {cpu.links_natively()}"
        return f"{machine} {self._parse(options)} {package_fingerprint('offload_host')}"

    def convention(self, facts: Mapping[str, object]) -> Convention:
        return "direct"

    def compile(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> Compiled:
        from offload_host.compile_kernels import compile_kernels

        code = compile_kernels(
            {name: k.kernel for name, k in kernels.items()}, self._parse(options)
        )
        return Compiled("host", code, {name: {} for name in kernels})

    def stages(self, kernel: Any, options: Mapping[str, Any]) -> dict[str, str]:
        from offload_host.compile_kernels import listings

        return listings(kernel.kernel, self._parse(options))

    def lower(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Any, Facts]:
        if not cpu.links_natively():
            raise CompileError("host code for a fat image is built only on Linux on x86-64")
        return {name: k.kernel for name, k in kernels.items()}, {name: {} for name in kernels}

    def package(self, lowered: Any, options: Mapping[str, Any]) -> list[Packed]:
        """Code for each level of CPU, with the native runtime that it needs."""
        from offload_compiler.pipeline import compiling
        from offload_host.compile_kernels import compile_kernels

        chosen, parts = self._parse(options), runtime.stored_parts()
        members = []
        for level in [chosen.cpu] if "cpu" in options else cpu.all_levels().values():
            with compiling(next(iter(lowered))):
                code = compile_kernels(lowered, chosen._replace(cpu=level))
            members.append(Packed("host", self.arch, code, {images.LEVEL: level.name, **parts}))
        return members

    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        return {name: {} for name in member.kernels}

    def vectorisation(self, kernel: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        from offload_host.explain import explain

        return explain(kernel.kernel, self._parse(options))

    def _parse(self, options: Mapping[str, Any]) -> Options:
        for key in options:
            if key not in Options._fields:
                advice = did_you_mean(str(key), Options._fields)
                raise CompileError(f"the host has no option {key!r}; {advice}")
        name, lanes = options.get("cpu", self._level.name), options.get("lanes")
        if not isinstance(name, str) or name not in self._levels:
            advice = did_you_mean(str(name), self._levels)
            raise CompileError(f"this CPU cannot run the host option cpu={name!r}; {advice}")
        if lanes is not None and (type(lanes) is not int or lanes not in _LANES):
            raise CompileError(f"the host option lanes is {lanes!r}; give one of {_LANES}")
        return Options(self._levels[name], lanes)
