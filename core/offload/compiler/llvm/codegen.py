"""Runs LLVM. Its errors end the process, so a module is verified before any code is generated."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as binding

from offload.compiler.llvm.builder import Module
from offload.errors import CompileError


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
        for symbol, text in module.linked.items():
            self._link(symbol, text, machine)
        self._module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=effort.level)
        options.loop_vectorization = options.loop_interleaving = effort.vectorise_loops
        passes = binding.create_pass_builder(self._machine, options)
        manager = passes.getModulePassManager()
        if effort.level == 0:  # takes a tenth of the time, and leaves variables in registers
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        manager.run(self._module, passes)
        if module.linked:
            self._check_declarations(can_resolve)

    def _parse(self, text: str, machine: Machine) -> Any:
        module = binding.parse_assembly(text, self._context)
        module.triple, module.data_layout = machine.triple, str(self._machine.target_data)
        return module

    def _link(self, symbol: str, text: str, machine: Machine) -> None:
        other = self._parse(text, machine)
        for value in (*other.functions, *other.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        self._module.link_in(other)
        self._module.get_function(symbol).linkage = "internal"

    def _check_declarations(self, can_resolve: Callable[[str], bool]) -> None:
        for value in (*self._module.functions, *self._module.global_variables):
            name = value.name
            if value.is_declaration and not name.startswith("llvm.") and not can_resolve(name):
                raise CompileError(
                    f"a Numba function that the kernel calls needs Numba's runtime ({name}); only "
                    "scalar code can be called, with no arrays, strings or random numbers"
                )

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
