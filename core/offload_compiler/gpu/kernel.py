"""Lowers a kernel: its parameters, its position, and what a group does together."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from offload.backend import gpu_abi
from offload.backend.target import LARGEST_GROUP
from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.gpu.collectives import COMBINED_BY, Collective, in_words
from offload_compiler.gpu.convergence import ConvergentLowering
from offload_compiler.gpu.dialect import Dialect
from offload_compiler.gpu.frame import Frame
from offload_compiler.gpu.function import CallSites
from offload_compiler.gpu.needs import arithmetic_needs, lines_with_float64
from offload_compiler.gpu.pipeline import Prepared
from offload_compiler.ir import types
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index

_LARGEST_PRIVATE = 1 << 16


def add_kernel(
    module: llvm.Module, name: str, prepared: Prepared, dialect: Dialect, calls: CallSites
) -> dict[str, Any]:
    """Returns the kernel's facts."""
    kernel, prologue, _ = prepared
    group, count = kernel.grid.fixed_group, len(module.functions)
    is_chosen = kernel.grid.group is None
    attributes = ["convergent", *dialect.attributes(module, group and group[::-1], is_chosen)]
    attributes[:0] = dialect.fast_attributes if kernel.math == "fast" else ()
    b = llvm.Builder(
        module, name, llvm.VOID, [], attributes + calls.describe(name), (), dialect.convention
    )
    limit = dialect.largest_static_shared
    frame = Frame(b, dialect, dynamic_shared=limit is not None and _shared_bytes(kernel) > limit)
    with calls.inside(name):
        _KernelLowering(frame, kernel, calls).run(prepared)
    frame.needs |= arithmetic_needs(kernel, module.functions[count:])
    stray = lines_with_float64(kernel) if "float64" in frame.needs else []
    return frame.facts() | prologue.facts() | ({"float64_lines": stray} if stray else {})


def _shared_bytes(kernel: ir.Kernel) -> int:
    """No less than the lowering will take."""
    operations = list(ir.operations([kernel.function.body]))
    arrays = {
        op.storage for op in operations if op.name == "storage" and op.result.type is types.SHARED
    }
    scratch = {op.result.type for op in operations if op.name in COMBINED_BY}
    size = math.prod(kernel.grid.group or ()) or LARGEST_GROUP
    return sum(a.size + 16 for a in arrays) + sum(t.size * size + 16 for t in scratch) + 16


class _KernelLowering(ConvergentLowering):
    def run(self, prepared: Prepared) -> None:
        b, grid = self.b, self.kernel.grid
        self._private: dict[ir.Storage, Operand] = {}
        used = used_values(self.function)
        args = [
            self._argument(position, param, prepared) if param in used else index(0)
            for position, param in enumerate(self.function.params)
        ]
        if grid.group is None:  # the launch runs whole groups
            is_past = [
                b.compare("uge", self._global_id(axis), self._given(gpu_abi.SIZE, axis))
                for axis in range(grid.rank)
            ]
            with b.when(functools.reduce(functools.partial(b.binary, "or"), is_past)):
                b.finish()
        self.lower(args)
        b.finish()
        if (size := sum(storage.size for storage in self._private)) > _LARGEST_PRIVATE:
            raise CompileError(
                f"the private arrays of {self.function.name} take {size:,} bytes, and a GPU allows "
                f"{_LARGEST_PRIVATE:,} in all; pass an array as an argument"
            )

    def _argument(self, position: int, param: ir.Value, prepared: Prepared) -> Operand:
        b, type, (_, prologue, memory) = self.b, param.type, prepared
        source, multiple = prologue.added.get(position, position), memory.multiples.get(position)
        if type.is_pointer:
            if position in memory.on_device:
                self.frame.on_device.add(param)
            qualifiers = "noalias " * (position in memory.unaliased)
            return self.frame.parameter(
                source, "P", qualifiers + f"align {multiple}" * bool(multiple)
            )
        if type.is_float and type is not types.F16:
            return self.frame.parameter(source, "df"[type is types.F32])
        if position in self.kernel.known and self.ranges.fits(param, types.I32):
            word = self.frame.parameter(source, "i")
        else:
            word = self.frame.parameter(source)
        if multiple:
            is_multiple = b.compare("eq", b.binary("and", word, multiple - 1), 0)
            b.call("llvm.assume", llvm.VOID, [is_multiple])
        if type.is_bool:
            return b.compare("ne", word, 0)
        return b.resize(word, self.type_of(param), signed=not self.ranges.is_nonnegative(param))

    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        b = self.b
        if op.name in ir.SUBGROUP_OPS:
            self.frame.needs.add("subgroups")
            return self._subgroup_operation(op, args)
        match op.name:
            case "global_id":
                return b.resize(self._global_id(op.number), llvm.I64)
            case "global_size":
                return b.resize(self._given(gpu_abi.SIZE, op.number), llvm.I64)
            case "local_id":
                return b.resize(self._local_id(op.number), llvm.I64)
            case "group_id":
                return b.resize(self._group_id(op.number), llvm.I64)
            case "group_size":
                return b.resize(self._group_size(op.number), llvm.I64)
            case "storage" if op.result.type is types.SHARED:
                return self.frame.shared(op.storage, op.storage.size, op.storage.unit)
            case "storage":
                if op.storage not in self._private:
                    self._private[op.storage] = b.reserve(
                        op.storage.size, op.storage.unit, op.storage.unit
                    )
                return self._private[op.storage]
            case "barrier":
                self.barrier()
            case "fence":
                self.dialect.fence(b)
            case "message":
                self.frame.send_message(op.number, self.words(op.args))
            case _:
                return self._group_operation(op)
        return None

    # Positions, in 32 bits where the launch is small

    @property
    def _position_type(self) -> llvm.Type:
        return llvm.I32 if self.kernel.grid.small else llvm.I64

    def _given(self, name: str, axis: int) -> Operand:
        return self.frame.parameter(f"{name}{axis}", "i" if self.kernel.grid.small else "q")

    def _local_id(self, axis: int) -> Operand:
        dimension = self.kernel.grid.rank - 1 - axis
        return self.b.resize(self.dialect.local_id(self.b, dimension), self._position_type)

    def _group_id(self, axis: int) -> Operand:
        b, grid = self.b, self.kernel.grid
        number = b.resize(self.dialect.group_id(b, grid.rank - 1 - axis), self._position_type)
        if grid.small and axis == grid.rank - 1:  # every GPU takes so many groups in one launch
            return number
        return b.binary("add", number, self._given(gpu_abi.FIRST_GROUP, axis), "nuw nsw")

    def _group_size(self, axis: int) -> Operand:
        if group := self.kernel.grid.fixed_group:
            return constant(self._position_type, group[axis])
        return self._given(gpu_abi.GROUP_SIZE, axis)

    def _global_id(self, axis: int) -> Operand:
        b = self.b
        first = b.binary("mul", self._group_id(axis), self._group_size(axis), "nuw nsw")
        return b.binary("add", first, self._local_id(axis), "nuw nsw")

    # Cooperation

    def _subgroup_operation(self, op: ir.Op, args: Sequence[Operand]) -> Operand:
        b, dialect = self.b, self.dialect
        if op.name in ("lane_id", "subgroup_size"):
            return b.resize(getattr(dialect, op.name)(b), llvm.I64)
        lanes = self.lanes_at(op)
        if op.name == "ballot":
            return dialect.ballot(b, args[0], lanes)
        last = b.binary("sub", dialect.subgroup_size(b), 1)
        lane = b.binary("and", b.resize(args[1], llvm.I32), last)
        return in_words(b, args[0], lambda word: dialect.shuffle(b, word, lane, lanes))

    def _group_operation(self, op: ir.Op) -> Operand:
        b, count, mine = self.b, constant(llvm.I32, 1), constant(llvm.I32, 0)
        for axis in range(self.kernel.grid.rank):
            here, size = (b.resize(f(axis), llvm.I32) for f in (self._local_id, self._group_size))
            mine, count = (
                b.binary("add", b.binary("mul", mine, size), here),
                b.binary("mul", count, size),
            )
        return Collective(self, op, mine, count).lower()
