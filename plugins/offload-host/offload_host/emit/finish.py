"""From LLVM IR to what a Library loads."""

import ctypes
import struct

from offload.errors import CompileError
from offload_compiler.linker import Relocator, link
from offload_compiler.llvm.builder import Module
from offload_compiler.llvm.codegen import Effort, Machine, Optimised, native_triple
from offload_host import cpu


class _X86Relocator(Relocator):
    absolute, global_data, relative = 1, 6, 8
    through_table = frozenset({9, 41, 42})  # GOTPCREL, GOTPCRELX, REX_GOTPCRELX
    stub_size = 8
    _PC_RELATIVE = through_table | {2, 4}  # PC32, PLT32

    def stub(self, address: int, slot: int) -> bytes:
        return (
            b"\xff\x25" + struct.pack("<i", slot - (address + 6)) + b"\xcc\xcc"
        )  # jmp *slot(%rip)

    def apply(self, image: bytearray, place: int, type: int, value: int) -> None:
        if type not in self._PC_RELATIVE:
            raise CompileError(f"the linker does not know x86-64 relocation {type}")
        struct.pack_into("<i", image, place, value - place)


def attributes(level: cpu.Level) -> list[str]:
    """For each function. They carry the CPU, so that bitcode needs nothing beside it."""
    return [
        f'"target-cpu"="{level.llvm_cpu}"',
        f'"target-features"="{level.llvm_features}"',
        f'"prefer-vector-width"="{level.vector_bits}"',
        f'"min-legal-vector-width"="{level.vector_bits}"',
    ]


def optimise(module: Module, level: cpu.Level, effort: Effort) -> Optimised:
    machine = Machine(native_triple(), level.llvm_cpu, level.llvm_features)
    return Optimised(module, machine, effort, lambda name: hasattr(ctypes.pythonapi, name))


def loadable(module: Optimised) -> bytes:
    return link(module.object_code(), _X86Relocator()) if cpu.links_natively() else module.bitcode()
