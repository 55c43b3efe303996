"""LLVM IR for SPIR-V, whose back end knows OpenCL's built-ins by their mangled names."""

import re
from collections.abc import Sequence

from offload_compiler.gpu import Emitted
from offload_compiler.gpu.dialect import GLOBAL_SPACE, SHARED_SPACE, Dialect
from offload_compiler.gpu.source import Source
from offload_compiler.llvm.builder import I32, I64, VOID, Builder, Module, Operand, Type, constant
from offload_compiler.llvm.codegen import Effort, Machine, Parsed

_MACHINE = Machine("spirv64-unknown-unknown", "", "")
_LOCAL_AND_GLOBAL = 3
_SCOPES = {"device": constant(I32, 1), "workgroup": constant(I32, 2)}
_RELAXED, _SEQUENTIAL_ON_ALL_MEMORY = constant(I32, 0), constant(I32, 0x310)
_TRUNCATION = re.compile(r"^\s*%([\w.]+) = (trunc .* to (i\d+))$", re.MULTILINE)
_ON_CONSTANTS = re.compile(r"^\s*%([\w.]+) = ([a-z ]+ i32) (-?\d+), (-?\d+)$", re.MULTILINE)


class SpirvDialect(Dialect):
    convention, device_scope, group_scope = "spir_kernel", "device", "workgroup"
    constant_space = 2
    keeps_calls = has_halves = adds_floats_atomically = False
    fuses = False  # it is for a whole kernel or not at all, and the math library must stay exact
    points_with_offsets = types_pointers = True
    names_shared_by_kernel = True  # or PoCL gives all groups the same one
    ends_with_barrier = True  # or PoCL sends a whole group down the first work-item's last branch

    def attributes(self, module: Module, group: Sequence[int] | None, is_chosen: bool) -> list[str]:
        if not group:
            return []
        sizes = ", ".join(f"i32 {n}" for n in (*group, 1, 1)[:3])
        return [f"!reqd_work_group_size {module.metadata(f'!{{{sizes}}}')}"]

    def local_id(self, b: Builder, dimension: int) -> Operand:
        return _builtin(b, "get_local_id", "j", I64, constant(I32, dimension))

    def group_id(self, b: Builder, dimension: int) -> Operand:
        return _builtin(b, "get_group_id", "j", I64, constant(I32, dimension))

    def barrier(self, b: Builder) -> None:
        _builtin(b, "barrier", "j", VOID, constant(I32, _LOCAL_AND_GLOBAL))

    def fence(self, b: Builder) -> None:
        """LLVM's own fence names no memory here, and OpenCL's `mem_fence` only the group."""
        scope = _SCOPES[self.device_scope]
        _builtin(b, "__spirv_MemoryBarrier", "ii", VOID, scope, _SEQUENTIAL_ON_ALL_MEMORY)

    def load_atomically(self, b: Builder, type: Type, pointer: Operand) -> Operand:
        """The back end prints LLVM's own as a plain load."""
        space = GLOBAL_SPACE if b.scope == self.device_scope else SHARED_SPACE
        signature = f"PU3AS{space}{'m' if type.bits == 64 else 'j'}ii"
        args = pointer, _SCOPES[b.scope], _RELAXED
        return _builtin(b, "__spirv_AtomicLoad", signature, type, *args)

    def lane_id(self, b: Builder) -> Operand:
        return _builtin(b, "get_sub_group_local_id", "v", I32)

    def subgroup_size(self, b: Builder) -> Operand:
        return _builtin(b, "get_max_sub_group_size", "v", I32)

    def shuffle(self, b: Builder, value: Operand, lane: Operand, lanes: Operand) -> Operand:
        return _builtin(b, "sub_group_shuffle", "jj", I32, value, lane)

    def ballot(self, b: Builder, condition: Operand, lanes: Operand) -> Operand:
        words = _builtin(b, "sub_group_ballot", "i", I32.times(4), b.resize(condition, I32))
        low, high = (b.resize(b.extract(words, lane), I64) for lane in (0, 1))
        return b.binary("or", low, b.binary("shl", high, 32))

    def estimate(self, b: Builder, function: str, x: Operand) -> Operand:
        name = "recip" if function == "reciprocal" else function
        return _builtin(b, f"native_{name}", "f", x.type, x)

    def divide_roughly(self, b: Builder, dividend: Operand, divisor: Operand) -> Operand:
        return _builtin(b, "native_divide", "ff", dividend.type, dividend, divisor)


def _builtin(b: Builder, name: str, signature: str, result: Type, *args: Operand) -> Operand:
    return b.call(f"_Z{len(name)}{name}{signature}", result, args, attributes="convergent")


def emit_spirv(source: Source, listings: bool) -> Emitted:
    """The driver optimises. LLVM's own passes make types and intrinsics that SPIR-V lacks."""
    module = Parsed(*source, _MACHINE, level=0)
    # Intel's GPU compiler crashes on a switch that has two cases for one block.
    module.optimise(Effort(level=0, lowers_switches=True))
    module.check_imports(lambda name: name.startswith(("llvm.", "_Z", "__spirv")))
    # The back end drops the truncation in zext(trunc x), unless something stands between them.
    text = _TRUNCATION.sub(r"%t.\1 = \2\n%\1 = freeze \3 %t.\1", module.text())
    # It aborts on a structure's first field if the function also computes on two constants, one 0.
    text = _ON_CONSTANTS.sub(r"%c.\1 = freeze i32 \3\n%\1 = \2 %c.\1, \4", text)
    code = Parsed(text, (), _MACHINE, level=0).object_code()  # first, while the back end is clean
    return Emitted(code, text, Parsed(text, (), _MACHINE, level=0).assembly() if listings else "")
