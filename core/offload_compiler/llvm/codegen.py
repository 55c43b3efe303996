"""Runs LLVM. Its errors end the process, so a module is verified before any code is generated."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as binding

from offload import system
from offload.errors import CompileError, located_error
from offload_compiler import ir
from offload_compiler.llvm.builder import Module

_MACHINE_ATTRIBUTES = re.compile(r'"(?:target|tune)-(?:cpu|features)"="[^"]*"')
_LIBRARY_INTRINSIC = re.compile(r"llvm\.(a?(sin|cos|tan)\w*|exp\d*|log\d*|powi?)\.")
_GPUS = ("nvptx", "amdgcn", "spirv")
_OLDEST_LLVM_FOR_GPUS, _ITS_LLVMLITE = 22, "0.48"
_MANY_BLOCKS = 300
"""In a function with fewer, CodeGenPrepare starts again at each change, in quadratic time."""
_LLVM = binding.llvm_version_info[0]
_INSTALLED = f"llvmlite {llvmlite.__version__} has LLVM {_LLVM}"


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str


class Effort(NamedTuple):
    level: int
    vectorise_loops: bool = False
    lowers_switches: bool = False


def _is_native(machine: Machine) -> bool:
    return machine.triple.startswith(f"{system.architecture()}-")


def _new_target_machine(machine: Machine, level: int) -> Any:
    if machine.triple.startswith(_GPUS) and _LLVM < _OLDEST_LLVM_FOR_GPUS:
        raise CompileError(
            f"compiling for a GPU needs LLVM {_OLDEST_LLVM_FOR_GPUS}, and {_INSTALLED}; "
            f'pip install "llvmlite>={_ITS_LLVMLITE}", and upgrade Numba with it if you use that'
        )
    if _is_native(machine):
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        set_option(f"-cgpp-huge-func={_MANY_BLOCKS}")
    else:
        _initialise_all_targets()
    return binding.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=level, reloc="pic", codemodel="small"
    )


@functools.cache
def _initialise_all_targets() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


def set_option(option: str) -> None:
    """For the whole process."""
    binding.set_option("", option)


_target_machine = functools.cache(_new_target_machine)


class Parsed:
    """A verified module for one machine."""

    def __init__(
        self, source: str | bytes, externals: Iterable[ir.External], machine: Machine, level: int
    ) -> None:
        # SPIR-V's machine keeps pointers into the last module that it saw.
        is_reusable = not machine.triple.startswith("spirv")
        self._machine = (_target_machine if is_reusable else _new_target_machine)(machine, level)
        self._description = machine
        self._context = binding.create_context()
        self._module = self._parse(source, machine)
        self._needed_by = {name: e for e in externals for name in self._link(e, machine)}
        self._module.verify()

    def optimise(self, effort: Effort) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=effort.level)
        options.loop_vectorization = options.loop_interleaving = effort.vectorise_loops
        options.slp_vectorization = effort.vectorise_loops
        passes = binding.create_pass_builder(self._machine, options)
        manager = passes.getModulePassManager()
        if effort.level == 0:  # takes a tenth of the time, and leaves variables in registers
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
            manager.add_global_dead_code_eliminate_pass()
        if effort.lowers_switches:
            manager.add_lower_switch_pass()
        manager.run(self._module, passes)

    def set_flag(self, name: str, value: int) -> None:
        """Unless the module has it."""
        if f'!"{name}"' not in self.text():
            flags = f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"{name}", i32 {value}}}'
            self._module.link_in(self._parse(flags, self._description))

    def check_imports(self, can_resolve: Callable[[str], bool]) -> None:
        """Variables count only if a Numba function needs them: shared memory is declared too."""
        functions = {function.name for function in self._module.functions}
        for name in _undefined(self._module):
            if can_resolve(name) or not (name in functions or name in self._needed_by):
                continue
            if name not in self._needed_by:
                raise CompileError(f"the code needs {name}, which is not linked into it")
            site = self._needed_by[name].site
            assert site is not None
            problem = f"Numba's {site.parts[0]}() needs {name}, which a kernel here lacks"
            cure = (
                "call only scalar code, with no arrays, strings or random numbers; or its .py_func"
            )
            raise located_error(site.filename, site.line, site.excerpt, problem, cure)

    def _parse(self, source: str | bytes, machine: Machine) -> Any:
        if isinstance(source, bytes):
            source = for_any_machine(_disassemble(source))
        module = binding.parse_assembly(source, self._context)
        module.triple, module.data_layout = machine.triple, str(self._machine.target_data)
        return module

    def _link(self, external: ir.External, machine: Machine) -> list[str]:
        """Returns the symbols that the linked module may need."""
        text = external.llvm or ""
        other = self._parse(text if _is_native(machine) else for_any_machine(text), machine)
        for value in (*other.functions, *other.global_variables):
            if not value.is_declaration and value.name != external.symbol:
                value.linkage = "internal"
        needs = _undefined(other)
        self._module.link_in(other)
        function = self._module.get_function(external.symbol)
        function.linkage = "internal"
        if not _is_native(machine):  # its results must not stay in memory
            function.add_function_attribute("alwaysinline")
        return needs

    def text(self) -> str:
        return str(self._module)

    def assembly(self, *, commented: bool = False) -> str:
        self._machine.set_asm_verbosity(commented)
        return str(self._machine.emit_assembly(self._module.clone()))

    def object_code(self) -> bytes:
        return bytes(self._machine.emit_object(self._module))

    def bitcode(self) -> bytes:
        return bytes(self._module.as_bitcode())

    def __del__(self) -> None:
        if hasattr(self, "_module"):
            self._module.close()  # before its context


class Optimised(Parsed):
    """A module for the host that has passed LLVM's optimiser."""

    def __init__(
        self, module: Module, machine: Machine, effort: Effort, can_resolve: Callable[[str], bool]
    ) -> None:
        super().__init__(str(module), module.linked.values(), machine, effort.level)
        self.optimise(effort)
        needed = self._needed_by
        self.check_imports(lambda n: n not in needed or n.startswith("llvm.") or can_resolve(n))


def _disassemble(bitcode: bytes) -> str:
    try:
        return str(binding.parse_bitcode(bitcode))
    except RuntimeError as error:
        producer = re.search(r"Producer: 'LLVM ?(\d+)", str(error))
        if producer is None or int(producer[1]) <= _LLVM:
            raise
        raise CompileError(
            f"the bitcode is from LLVM {producer[1]}, and {_INSTALLED}; upgrade llvmlite, or "
            "build machine code in its place"
        ) from None


def for_any_machine(text: str) -> str:
    return _MACHINE_ATTRIBUTES.sub("nounwind", text)


def is_instruction(name: str) -> bool:
    """Whether a GPU does this intrinsic without a math library."""
    return name.startswith("llvm.") and not _LIBRARY_INTRINSIC.match(name)


def _undefined(module: Any) -> list[str]:
    return [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
