"""Runs LLVM. Its errors end the process, so a module is verified before any code is generated."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as binding

from offload.compiler import ir
from offload.compiler.llvm.builder import Module
from offload.errors import located_error


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str


class Effort(NamedTuple):
    level: int
    vectorise_loops: bool = False


def native_triple() -> str:
    return str(binding.get_process_triple())


def new_target_machine(machine: Machine, level: int, code_model: str = "small") -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=level, reloc="pic", codemodel=code_model
    )


_target_machine = functools.cache(new_target_machine)


class Optimised:
    """A module that has passed LLVM's optimiser."""

    def __init__(
        self, module: Module, machine: Machine, effort: Effort, can_resolve: Callable[[str], bool]
    ) -> None:
        self._machine = _target_machine(machine, effort.level)
        self._context = binding.create_context()
        self._module = self._parse(str(module), machine)
        needed_by = {name: e for e in module.linked.values() for name in self._link(e, machine)}
        self._module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=effort.level)
        options.loop_vectorization = options.loop_interleaving = effort.vectorise_loops
        passes = binding.create_pass_builder(self._machine, options)
        manager = passes.getModulePassManager()
        if effort.level == 0:  # takes a tenth of the time, and leaves variables in registers
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        manager.run(self._module, passes)
        for name in _undefined(self._module):
            if name in needed_by and not can_resolve(name):
                site = needed_by[name].site
                assert site is not None
                problem = f"Numba's {site.parts[0]}() needs {name}, which a kernel here lacks"
                cure = "call only scalar code, with no arrays, strings or random numbers"
                raise located_error(site.filename, site.line, site.excerpt, problem, cure)

    def _parse(self, text: str, machine: Machine) -> Any:
        module = binding.parse_assembly(text, self._context)
        module.triple, module.data_layout = machine.triple, str(self._machine.target_data)
        return module

    def _link(self, external: ir.External, machine: Machine) -> list[str]:
        """Returns the symbols that the linked module may need."""
        other = self._parse(external.llvm or "", machine)
        for value in (*other.functions, *other.global_variables):
            if not value.is_declaration and value.name != external.symbol:
                value.linkage = "internal"
        needs = _undefined(other)
        self._module.link_in(other)
        self._module.get_function(external.symbol).linkage = "internal"
        return needs

    def text(self) -> str:
        return str(self._module)

    def assembly(self) -> str:
        return str(self._machine.emit_assembly(self._module.clone()))

    def object_code(self) -> bytes:
        return bytes(self._machine.emit_object(self._module))

    def bitcode(self) -> bytes:
        return bytes(self._module.as_bitcode())

    def __del__(self) -> None:
        if hasattr(self, "_module"):
            self._module.close()  # before its context


def _undefined(module: Any) -> list[str]:
    values = (*module.functions, *module.global_variables)
    return [v.name for v in values if v.is_declaration and not v.name.startswith("llvm.")]
