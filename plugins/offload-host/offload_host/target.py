"""The host as a target of the compiler. Nothing here imports LLVM until a kernel is compiled."""

from collections.abc import Iterable, Mapping
from typing import Any

from offload import system
from offload.backend import Member
from offload.backend.target import ENTRY, Compiled, Convention, Facts, Measure, Packed, Target
from offload.cache import package_fingerprint
from offload.errors import CompileError, did_you_mean
from offload_host import cpu, images, runtime
from offload_host.options import Options

_LANES = (1, 2, 4, 8, 16, 32, 64)


class HostTarget(Target):
    """This machine. `level` is the one that is compiled for at a launch."""

    def __init__(self, level: cpu.Level, levels: Iterable[cpu.Level]) -> None:
        self.arch, self.triple = level.arch, level.triple
        self._level, self._levels = level, list(levels)

    def identity(self, options: Mapping[str, Any]) -> str:
        return f"{self._parse(options)} {package_fingerprint('offload_host')}"

    def convention(self, facts: Mapping[str, object]) -> Convention:
        return "direct"

    def compile(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> Compiled:
        from offload_host.compile_kernels import compile_kernels, compile_tunable

        lowered, chosen = self.lower(kernels, options)[0], self._parse(options)
        is_for_launch = lowered.keys() == {ENTRY}
        code = (
            compile_tunable(lowered[ENTRY], chosen)
            if is_for_launch
            else compile_kernels(lowered, chosen)
        )
        return Compiled("host", code, {name: {} for name in kernels})

    def stages(self, kernel: Any, options: Mapping[str, Any]) -> dict[str, str]:
        from offload_host.compile_kernels import listings

        return listings(kernel.kernel, self._parse(options))

    def lower(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Any, Facts]:
        return {name: k.kernel for name, k in kernels.items()}, {name: {} for name in kernels}

    def package(self, lowered: Any, options: Mapping[str, Any]) -> list[Packed]:
        """Code for each level of CPU, with the native runtime that it needs."""
        from offload_compiler.pipeline import compiling
        from offload_host.compile_kernels import compile_kernels

        chosen, members = self._parse(options), []
        for level in self._levels:
            if self._named_level(options) in (None, level.name):
                with compiling(next(iter(lowered))):
                    code = compile_kernels(lowered, chosen._replace(cpu=level))
                own = {images.LEVEL: level.label, "triple": level.triple}
                strings = own | runtime.stored_parts(level)
                members.append(Packed("host", self.arch, code, strings))
        return members

    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        return {name: {} for name in member.kernels}

    def explain(
        self, kernels: Mapping[str, Any], options: Mapping[str, Any], measure: Measure
    ) -> Facts:
        from offload_host.explain import explain

        return {name: explain(k.kernel, self._parse(options)) for name, k in kernels.items()}

    def compile_native(self, module: str) -> bytes:
        return runtime.compiled(module, cpu.levels()[cpu.BASELINE])

    def _parse(self, options: Mapping[str, Any]) -> Options:
        for key in options:
            if key not in Options._fields:
                advice = did_you_mean(str(key), Options._fields)
                raise CompileError(f"the host has no option {key!r}; {advice}")
        name, lanes = self._named_level(options), options.get("lanes")
        level = next((level for level in self._levels if level.name == name), self._level)
        if name not in (None, level.name):
            advice = did_you_mean(str(name), dict.fromkeys(each.name for each in self._levels))
            raise CompileError(f"this CPU cannot run the host option cpu={name!r}; {advice}")
        if lanes is not None and (type(lanes) is not int or lanes not in _LANES):
            raise CompileError(f"the host option lanes is {lanes!r}; give one of {_LANES}")
        return Options(level, lanes)

    def _named_level(self, options: Mapping[str, Any]) -> object:
        return options.get("cpu")


class ArchitectureTarget(HostTarget):
    """Every machine of an architecture, whatever its system."""

    def __init__(self, arch: str) -> None:
        kinds = (cpu.all_levels(arch, for_windows).values() for for_windows in (False, True))
        levels = list(dict.fromkeys(level for kind in kinds for level in kind))
        super().__init__(
            cpu.default_level() if arch == system.architecture() else levels[0], levels
        )

    def _named_level(self, options: Mapping[str, Any]) -> object:
        """One build may be for both architectures, and the other's level says nothing of ours."""
        others = [level.name for levels in cpu.LEVELS.values() for level in levels]
        name = options.get("cpu")
        return None if name in others and name not in cpu.all_levels(self.arch) else name
