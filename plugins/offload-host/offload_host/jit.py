"""Loads bitcode with LLVM's JIT linker, on machines that our own linker does not serve."""

from collections.abc import Callable

import llvmlite.binding as binding

from offload_compiler.llvm.codegen import Machine, native_triple, new_target_machine


def load_bitcode(code: bytes) -> Callable[[str], int]:
    """A function that finds symbols, and that keeps the code alive."""
    machine = new_target_machine(Machine(native_triple(), "", ""), 2, "jitdefault")
    engine = binding.create_mcjit_compiler(binding.parse_bitcode(code), machine)
    engine.finalize_object()
    find: Callable[[str], int] = engine.get_function_address
    return find
