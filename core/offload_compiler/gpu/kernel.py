"""Prints a lowered kernel as LLVM IR: its parameters, its memory and the hardware's own ops."""

from collections.abc import Sequence
from typing import Any

from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.gpu.dialect import Dialect
from offload_compiler.gpu.frame import Frame
from offload_compiler.gpu.function import CallSites, FunctionLowering
from offload_compiler.gpu.needs import arithmetic_needs, lines_with_float64, storages
from offload_compiler.gpu.pipeline import Prepared, lower
from offload_compiler.ir import types
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index

_FORMATS = {types.GLOBAL: "P", types.I64: "q", types.I32: "i"}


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
    lowered, limit = lower(kernel, dialect), dialect.largest_static_shared
    shared_bytes = sum(each.size + 16 for each in storages(lowered, types.SHARED))  # or less
    frame = Frame(b, dialect, dynamic_shared=limit is not None and shared_bytes > limit)
    with calls.inside(name):
        _KernelLowering(frame, lowered, calls).run(prepared)
    frame.needs |= arithmetic_needs(kernel, module.functions[count:])
    stray = lines_with_float64(kernel) if "float64" in frame.needs else []
    return frame.facts() | prologue.facts() | ({"float64_lines": stray} if stray else {})


class _KernelLowering(FunctionLowering):
    def run(self, prepared: Prepared) -> None:
        self._private: dict[ir.Storage, Operand] = {}
        used = used_values(self.function)
        args = [
            self._argument(position, param, prepared) if param in used else index(0)
            for position, param in enumerate(self.function.params)
        ]
        self.lower(args)
        self.b.finish()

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
        b, dialect = self.b, self.dialect
        if op.name in ir.SUBGROUP_OPS and op.name != "swap_lanes":
            self.frame.needs.add("subgroups")
        match op.name:
            case "parameter":
                return self.frame.parameter(op.operator, _FORMATS[op.result.type])
            case "local_index":
                return b.resize(dialect.local_id(b, op.number), self.type_of(op.result))
            case "group_index":
                return b.resize(dialect.group_id(b, op.number), self.type_of(op.result))
            case "lane_id" | "subgroup_size":
                return b.resize(getattr(dialect, op.name)(b), llvm.I64)
            case "read_lane":
                return dialect.shuffle(b, *args)
            case "vote":
                return dialect.ballot(b, *args)
            case "swap_lanes":
                return dialect.swap(b, args[0], op.number)
            case "storage" if op.result.type is types.SHARED:
                return self.frame.shared(op.storage, op.storage.size, op.storage.unit)
            case "storage":
                if op.storage not in self._private:
                    size, unit = op.storage.size, op.storage.unit
                    self._private[op.storage] = b.reserve(size, unit, unit)
                return self._private[op.storage]
            case "barrier":
                dialect.barrier(b)
            case _:
                return super().special(op, args)
        return None
