"""Lowers a version of a phase for a vector of work-items: sends each operation to its lowering."""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand
from offload_host.emit.atomics import Atomics
from offload_host.emit.checks import check
from offload_host.emit.contraction import contracted
from offload_host.emit.control_flow import ControlFlow
from offload_host.emit.conversions import is_truncation, truncate
from offload_host.emit.estimates import estimate
from offload_host.emit.frame import Frame
from offload_host.emit.lane_loop import lane_by_lane
from offload_host.emit.memory import Memory
from offload_host.emit.rows import Rows
from offload_host.emit.vectors import Vectors
from offload_host.emit.work_item import Position, WorkItemLowering


def lower_vector(
    frame: Frame, kernel: ir.Kernel, position: Position, mask: Operand | None, restart: str = ""
) -> None:
    vectors = Vectors(
        WorkItemLowering(frame, kernel, position), frame.schedule.lanes, mask, restart
    )
    vectors.values.update(zip(kernel.function.params, frame.params, strict=True))
    VectorLowering(vectors).block(kernel.function.body)


class VectorLowering:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors, self._frame, self._b = vectors, vectors.scalar.frame, vectors.b
        self._memory, self._atomics, self._rows = Memory(vectors), Atomics(vectors), Rows(vectors)

    def block(self, block: ir.Block) -> None:
        ControlFlow(self.vectors, self.op).statements([block])

    def op(self, op: ir.Op) -> None:
        v, b = self.vectors, self._b
        is_uniform = all(map(v.lanes.is_uniform, op.args))
        if op.name in ir.ACCESSES:
            with b.accessing(v.scalar.region(op)):
                self._access(op)
        elif op in v.lanes.guesses:
            v.values[op.result] = self._guess(op)
        elif op.name in ir.SERIAL or (op.name == "call" and not is_uniform):
            lane_by_lane(v, op)
        elif op.name == "notify":
            with b.when(v.any(mask := v.among_active(v.vector(op.args[0]))), rarely=True):
                lane_by_lane(v, op, mask)
        elif op.name == "require":
            self._require(op.args[0])
        elif op.name == "require_below":
            v.restart_unless(v.all_are_below(v.operand(op.args[0]), 1, v.operand(op.args[1])))
        elif op.name == "check" and not is_uniform:
            check(v, op)
        elif op.name in ("save", "restore") and not op.slot.is_uniform:
            self._slot(op)
        elif op.name == "save":
            b.set(self._frame.scratch.uniform(op.slot).following, self._any_lane(op.args[0]))
        elif op.name == "across":
            v.values[op.result] = v.reduce(op.operator, op.args[0])
        elif op.name == "in_any_round":
            v.values[op.result] = self._holds_in_any(op.args[0])
        elif op.name == "are_few":
            v.values[op.result] = self._frame.queue.are_few(v.bits(v.active()))
        elif op.name == "resume":
            stored = self._frame.queue.taken(op.number, memory_type(op.result.type), v.active())
            v.values[op.result] = v.arithmetic.from_memory(stored, op.result.type)
        elif op.name == "inverse_root_estimate":
            v.values[op.result] = estimate(b, v.vector(op.args[0]), self._frame.schedule.level)
        elif op.name in ("ballot", "shuffle"):
            v.values[op.result] = self._exchange(op)
        elif len(op.results) == 1 and v.lanes.stride(op.result) is VARYING:
            v.values[op.result] = self._compute(op)
        else:
            v.scalar.op(op)

    def _access(self, op: ir.Op) -> None:
        if op.name in ir.SERIAL:
            self._atomics.lower(op)
        elif op.name in ("load_row", "store_row"):
            self._rows.lower(op)
        else:
            self._memory.lower(op)

    def _compute(self, op: ir.Op) -> Operand:
        v = self.vectors
        first = op.args[0]
        stride = v.lanes.stride(first)
        if op.name == "cast" and stride and op.result.type.is_integer:
            return v.spread(v.arithmetic.lower(op, [v.operand(first)], v.ranges), stride)
        if is_truncation(op):
            return truncate(self._frame, op, v.vector(first), v.any)
        if (fused := contracted(v.arithmetic, v.scalar.kernel, op, v.vector)) is not None:
            return fused
        args = [v.vector(arg) for arg in op.args[1:]]
        is_one_choice = op.name == "select" and stride == 0
        args.insert(0, v.operand(first) if is_one_choice else v.vector(first))
        return v.arithmetic.lower(op, args, v.ranges)

    def _guess(self, op: ir.Op) -> Operand:
        """Compute it for the first and the last lane, and start again if the guess is wrong."""
        v = self.vectors
        b, position = self._b, v.lanes.guesses[op]
        args = [v.operand(arg) for arg in op.args]
        linear, other = args[position], args[1 - position]
        span = (v.lanes.stride(op.args[position]) or 0) * (v.width - 1)
        last = b.binary("add", linear, span)
        at_first = v.arithmetic.lower(op, args, v.ranges)
        if op.name in ("eq", "ne"):
            lowest = linear if span > 0 else last
            holds = b.compare("ugt", b.binary("sub", other, lowest), abs(span))
        elif op.name in ("floordiv", "mod"):
            rest = at_first
            if op.name == "floordiv":
                rest = b.binary("sub", linear, b.binary("mul", at_first, other))
            is_within = b.compare("ult", b.binary("add", rest, span), other)
            holds = b.binary("and", is_within, b.compare("sgt", other, 0))
        else:
            args[position] = last
            at_last = v.arithmetic.lower(op, args, v.ranges)
            if op.name in ir.COMPARISONS:
                holds = b.compare("eq", at_first, at_last)
            else:  # a clamp that is at work on neither end
                holds = b.binary(
                    "and", b.compare("eq", at_first, linear), b.compare("eq", at_last, last)
                )
        v.restart_unless(holds)
        return at_first

    def _require(self, condition: ir.Value) -> None:
        v = self.vectors
        match condition.source:
            case ir.Op(name="lt", args=[index, limit]) if index.type is ir.types.U64:
                if (stride := v.lanes.stride(index)) and v.lanes.is_uniform(limit):
                    v.restart_unless(v.ends_are_below(v.operand(index), stride, v.operand(limit)))
                    return
        failed = self._b.invert(v.operand(condition))
        if not v.lanes.is_uniform(condition):
            failed = v.any(v.among_active(failed))
        v.restart_unless(self._b.invert(failed))

    def _holds_in_any(self, condition: ir.Value) -> Operand:
        v = self.vectors
        holds = v.operand(condition)
        return holds if v.lanes.is_uniform(condition) else v.any(v.among_active(holds))

    def _slot(self, op: ir.Op) -> None:
        v = self.vectors
        b, type, pointer = self._b, op.slot.type, v.scalar.slot_pointer(op)
        if op.name == "restore":
            stored = b.load(memory_type(type).times(v.width), pointer)
            v.values[op.result] = v.arithmetic.from_memory(stored, type)
        elif v.mask is None:
            b.store(v.arithmetic.to_memory(v.vector(op.args[0]), type), pointer)
        else:
            b.masked_store(
                v.arithmetic.to_memory(v.vector(op.args[0]), type),
                pointer,
                v.mask,
            )

    def _any_lane(self, value: ir.Value) -> Operand:
        """Of a value that a whole group shares. Lane 0 is on wherever a barrier is reached."""
        operand = self.vectors.operand(value)
        return self._b.extract(operand, 0) if operand.type.lanes else operand

    def _exchange(self, op: ir.Op) -> Operand:
        v = self.vectors
        b, source = self._b, v.vector(op.args[0])
        if op.name == "ballot":
            return b.resize(v.bits(v.among_active(source)), llvm.I64)
        wanted = b.binary("and", b.resize(v.vector(op.args[1]), llvm.I32), v.width - 1)
        result = source
        for lane in range(v.width):
            result = b.insert(result, b.extract(source, b.extract(wanted, lane)), lane)
        return result
