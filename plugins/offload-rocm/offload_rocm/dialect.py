"""LLVM IR for AMDGPU, and the linking of its objects."""

import math
import struct
from collections.abc import Sequence

from offload.errors import CompileError
from offload_compiler.gpu import Emitted
from offload_compiler.gpu.dialect import FLUSHES_SUBNORMALS, ROUGHLY, Dialect
from offload_compiler.gpu.source import Options, Source
from offload_compiler.linker import Relocator, link
from offload_compiler.llvm.builder import I32, I64, VOID, Builder, Module, Operand, constant
from offload_compiler.llvm.codegen import Effort, Machine, Parsed, is_instruction
from offload_rocm.architectures import TargetId

_VERSION_FLAG = "amdhsa_code_object_version"
_INSTRUCTIONS = {"log2": "log", "reciprocal": "rcp"}
_XOR_MASK, _WHOLE_LANE = 10, 0x1F
"""In a swizzle's pattern: where the bits to flip start, and the bits of the lane to keep."""


class AmdDialect(Dialect):
    convention, device_scope, group_scope = "protected amdgpu_kernel", "agent", "workgroup"
    stack_space, constant_space = 5, 4
    has_addresses = signals_faults = has_device_atomics = names_lanes = swaps_lanes = True
    fast_attributes = (FLUSHES_SUBNORMALS,)
    device_atomics = (
        "amdgpu.no.fine.grained.memory",
        "amdgpu.no.remote.memory",
        "amdgpu.ignore.denormal.mode",  # strict kernels add floats by compare-and-swap
    )

    def __init__(self, options: Options) -> None:
        self._options = options

    def attributes(self, module: Module, group: Sequence[int] | None, is_chosen: bool) -> list[str]:
        size = math.prod(group) if group else None
        values = {
            # Where we choose the group, a kernel is not held to the registers that 1,024 can have.
            "amdgpu-flat-work-group-size": f"{size},{size}"
            if size
            else f"1,{256 if is_chosen else 1024}",
            "uniform-work-group-size": "true",
            "amdgpu-num-vgpr": self._options.get("max_registers"),
            "amdgpu-waves-per-eu": self._options.get("min_waves"),
        }
        attributes = [f'"{name}"="{value}"' for name, value in values.items() if value]
        if group:
            sizes = ", ".join(f"i32 {n}" for n in (*group, 1, 1)[:3])
            attributes.append(f"!reqd_work_group_size {module.metadata(f'!{{{sizes}}}')}")
        return attributes

    def local_id(self, b: Builder, dimension: int) -> Operand:
        return b.call(f"llvm.amdgcn.workitem.id.{'xyz'[dimension]}", I32, [])

    def group_id(self, b: Builder, dimension: int) -> Operand:
        return b.call(f"llvm.amdgcn.workgroup.id.{'xyz'[dimension]}", I32, [])

    def barrier(self, b: Builder) -> None:
        b.fence("release", self.group_scope)
        b.call("llvm.amdgcn.s.barrier", VOID, [])
        b.fence("acquire", self.group_scope)

    def lane_id(self, b: Builder) -> Operand:
        low = b.call("llvm.amdgcn.mbcnt.lo", I32, [constant(I32, -1), constant(I32, 0)])
        return b.call("llvm.amdgcn.mbcnt.hi", I32, [constant(I32, -1), low])

    def subgroup_size(self, b: Builder) -> Operand:
        return b.call("llvm.amdgcn.wavefrontsize", I32, [])

    def shuffle(self, b: Builder, value: Operand, lane: Operand, lanes: Operand) -> Operand:
        if self._options.get("wavefront") != 64:
            return b.call("llvm.amdgcn.ds.bpermute", I32, [b.binary("shl", lane, 2), value])
        # On RDNA that instruction does not cross the halves of a wavefront of 64.
        result = b.variable(I32)
        b.set(result, value)
        with b.counting(constant(I32, 0), constant(I32, 64)) as other:
            theirs = b.call("llvm.amdgcn.readlane.i32", I32, [value, other])
            b.set(result, b.select(b.compare("eq", lane, other), theirs, b.get(result)))
        return b.get(result)

    def ballot(self, b: Builder, condition: Operand, lanes: Operand) -> Operand:
        return b.binary("and", b.call("llvm.amdgcn.ballot.i64", I64, [condition]), lanes)

    def swap(self, b: Builder, value: Operand, distance: int) -> Operand:
        pattern = distance << _XOR_MASK | _WHOLE_LANE
        return b.call("llvm.amdgcn.ds.swizzle", I32, [value, constant(I32, pattern)])

    def estimate(self, b: Builder, function: str, x: Operand) -> Operand:
        if function == "sqrt":  # LLVM's own, which it joins with a division
            return b.intrinsic(function, x, flags=ROUGHLY)
        if function in ("sin", "cos"):  # they take turns, and at most 256
            x = b.intrinsic("amdgcn.fract", b.binary("fmul", x, 0.5 / math.pi))
        return b.intrinsic(f"amdgcn.{_INSTRUCTIONS.get(function, function)}", x)


class _AmdRelocator(Relocator):
    absolute, global_data, relative = 3, 3, 13
    through_table = frozenset({8, 9})  # GOTPCREL32_LO and _HI
    stub_size = 0
    _SHIFTS = ((4, 8, 10), (9, 11))  # REL32 and the low halves; the high halves
    _REL64 = 5

    def stub(self, address: int, slot: int) -> bytes:
        raise CompileError("an AMD code object cannot call a function from outside it")

    def apply(self, image: bytearray, place: int, type: int, value: int) -> None:
        if type == self._REL64:
            struct.pack_into("<q", image, place, value - place)
        elif type in self._SHIFTS[0] + self._SHIFTS[1]:
            shift = 32 * (type in self._SHIFTS[1])
            struct.pack_into("<I", image, place, value - place >> shift & 0xFFFFFFFF)
        else:
            raise CompileError(f"the linker does not know AMDGPU relocation {type}")


def emit_code_object(
    source: Source, triple: str, target: TargetId, wavefront: int, listings: bool
) -> Emitted:
    features = [*(f[-1] + f[:-1] for f in target.features), f"+wavefrontsize{wavefront}"]
    module = Parsed(*source, Machine(triple, target.processor, ",".join(features)), level=3)
    # Version 5 loads on every ROCm 6; generic targets need 6.
    module.set_flag(_VERSION_FLAG, 600 if target.processor.endswith("generic") else 500)
    module.optimise(Effort(level=3))
    module.check_imports(is_instruction)
    texts = (module.text(), module.assembly(commented=True)) if listings else ()
    return Emitted(link(module.object_code(), _AmdRelocator()), *texts)
