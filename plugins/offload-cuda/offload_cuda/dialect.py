"""LLVM IR for NVPTX."""

import functools
from collections.abc import Sequence

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.gpu import Emitted
from offload_compiler.gpu.dialect import FLUSHES_SUBNORMALS, ROUGHLY, Dialect
from offload_compiler.gpu.source import Options, Source
from offload_compiler.llvm.builder import I32, I64, VOID, Builder, Module, Operand, constant
from offload_compiler.llvm.codegen import Effort, Machine, Parsed, is_instruction, set_option
from offload_cuda import ptx

_WARP = 32
_MOST_PARAMETER_BYTES, _MOST_PARAMETER_BYTES_BEFORE_81 = 32_764, 4096
_INSTRUCTIONS = {"exp2": "ex2", "log2": "lg2", "reciprocal": "rcp"}
_FROM_THE_DRIVER = ("vprintf", "malloc", "free", "__assertfail")


class PtxDialect(Dialect):
    convention, device_scope, group_scope = "ptx_kernel", "device", "block"
    has_addresses = signals_faults = aligns_vectors = names_lanes = swaps_lanes = True
    fast_attributes = (FLUSHES_SUBNORMALS,)
    largest_static_shared = 48 << 10

    def __init__(self, options: Options) -> None:
        self._options = options

    def attributes(self, module: Module, group: Sequence[int] | None, is_chosen: bool) -> list[str]:
        values = {
            "maxntid": group and ",".join(map(str, group)),
            "maxnreg": self._options.get("max_registers"),
            "minctasm": group and self._options.get("min_groups"),
        }
        return [f'"nvvm.{name}"="{value}"' for name, value in values.items() if value]

    def local_id(self, b: Builder, dimension: int) -> Operand:
        return _register(b, f"tid.{'xyz'[dimension]}")

    def group_id(self, b: Builder, dimension: int) -> Operand:
        return _register(b, f"ctaid.{'xyz'[dimension]}")

    def barrier(self, b: Builder) -> None:
        b.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, [constant(I32, 0)])

    def lane_id(self, b: Builder) -> Operand:
        return _register(b, "laneid")

    def subgroup_size(self, b: Builder) -> Operand:
        return constant(I32, _WARP)

    def shuffle(self, b: Builder, value: Operand, lane: Operand, lanes: Operand) -> Operand:
        args = [b.resize(lanes, I32), value, lane, constant(I32, _WARP - 1)]
        return b.call("llvm.nvvm.shfl.sync.idx.i32", I32, args)

    def ballot(self, b: Builder, condition: Operand, lanes: Operand) -> Operand:
        args = [b.resize(lanes, I32), condition]
        return b.resize(b.call("llvm.nvvm.vote.ballot.sync", I32, args), I64)

    def swap(self, b: Builder, value: Operand, distance: int) -> Operand:
        every, bit, last = (constant(I32, number) for number in (-1, distance, _WARP - 1))
        return b.call("llvm.nvvm.shfl.sync.bfly.i32", I32, [every, value, bit, last])

    def truncate(self, b: Builder, x: Operand, type: ir.Type) -> Operand:
        target = "u" * (not type.is_signed) + ("ll" if type.bits == 64 else "i")
        name = f"llvm.nvvm.{x.type.element[0]}2{target}.rz"
        whole = b.call(name, I64 if type.bits == 64 else I32, [x])
        keeps_nan = 64 in (type.bits, x.type.bits)  # as the top bit
        return b.select(b.compare("uno", x, x), 0, whole) if keeps_nan else whole

    def estimate(self, b: Builder, function: str, x: Operand) -> Operand:
        if function == "sqrt":  # LLVM's own, which it joins with a division
            return b.intrinsic(function, x, flags=ROUGHLY)
        return b.call(
            f"llvm.nvvm.{_INSTRUCTIONS.get(function, function)}.approx.ftz.f", x.type, [x]
        )


def _register(b: Builder, name: str) -> Operand:
    return b.call(f"llvm.nvvm.read.ptx.sreg.{name}", I32, [])


@functools.cache
def _use_short_pointers() -> None:
    set_option("--nvptx-short-ptr")  # shared memory is addressed in 32 bits


def emit_ptx(source: Source, triple: str, sm: str, version: int, listings: bool) -> Emitted:
    _use_short_pointers()
    module = Parsed(*source, Machine(triple, sm, f"+ptx{version}"), level=3)
    module.optimise(Effort(level=3))
    module.check_imports(lambda name: is_instruction(name) or name in _FROM_THE_DRIVER)
    llvm, text = module.text() if listings else "", module.assembly()
    if (size := ptx.most_parameter_bytes(text.encode())) > _MOST_PARAMETER_BYTES:
        raise CompileError(
            f"a kernel's arguments take {size:,} bytes, and NVIDIA's GPUs take "
            f"{_MOST_PARAMETER_BYTES:,}; pass an array in place of a long tuple"
        )
    if size > _MOST_PARAMETER_BYTES_BEFORE_81 and version < 81:
        text = text.replace(f".version {version // 10}.{version % 10}", ".version 8.1", 1)
    return Emitted(text.encode(), llvm, text)
