"""From LLVM IR to what a Library loads."""

from offload import system
from offload_compiler.linker import link
from offload_compiler.llvm.builder import Module
from offload_compiler.llvm.codegen import Effort, Machine, Optimised
from offload_host import cpu
from offload_host.relocations import RELOCATORS

# macOS wants x29 to point at a frame record, and Windows grows a stack only page by page.
_FOR_ANY_SYSTEM = {"aarch64": ['"frame-pointer"="non-leaf"', '"probe-stack"="inline-asm"']}


def attributes(level: cpu.Level) -> list[str]:
    """For each function. They carry the CPU, and what the systems ask of its code."""
    return [
        f'"target-cpu"="{level.llvm_cpu}"',
        f'"target-features"="{level.llvm_features}"',
        f'"prefer-vector-width"="{level.vector_bits}"',
        f'"min-legal-vector-width"="{level.vector_bits}"',
        *_FOR_ANY_SYSTEM.get(level.arch, ()),
    ]


def optimise(module: Module, level: cpu.Level, effort: Effort) -> Optimised:
    machine = Machine(level.triple, level.llvm_cpu, level.llvm_features)
    return Optimised(module, machine, effort, lambda name: system.find_symbol(name) != 0)


def loadable(module: Optimised, level: cpu.Level) -> bytes:
    return link(module.object_code(), RELOCATORS[level.arch])
