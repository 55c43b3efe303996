"""Lowers a version of a phase for a vector of work-items: sends each operation to its lowering."""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand
from offload_host.emit.atomics import Atomics
from offload_host.emit.control_flow import ControlFlow
from offload_host.emit.conversions import is_truncation, truncate
from offload_host.emit.estimates import estimate
from offload_host.emit.frame import Frame
from offload_host.emit.lane_loop import lane_by_lane
from offload_host.emit.memory import Memory
from offload_host.emit.vectors import Vectors
from offload_host.emit.work_item import Position, WorkItemLowering


class VectorLowering:
    def __init__(
        self,
        frame: Frame,
        kernel: ir.Kernel,
        position: Position,
        mask: Operand | None,
        restart: str = "",
    ) -> None:
        self._frame, self._b, self._function = frame, frame.b, kernel.function
        self._v = Vectors(WorkItemLowering(frame, kernel, position), mask, restart)
        self._memory, self._atomics = Memory(self._v), Atomics(self._v)

    def lower(self) -> None:
        self._v.values.update(zip(self._function.params, self._frame.params, strict=True))
        ControlFlow(self._v, self._op).statements([self._function.body])

    def _op(self, op: ir.Op) -> None:
        v, b = self._v, self._b
        is_uniform = all(map(v.lanes.is_uniform, op.args))
        if op.name in ir.ACCESSES:
            (self._atomics if op.name == "atomic" else self._memory).lower(op)
        elif op in v.lanes.guesses:
            v.values[op.result] = self._guess(op)
        elif op.name in ir.SERIAL or (op.name == "call" and not is_uniform):
            lane_by_lane(v, op)
        elif op.name == "require":
            self._require(op.args[0])
        elif op.name == "require_below":
            v.restart_unless(v.ends_are_below(v.operand(op.args[0]), 1, v.operand(op.args[1])))
        elif op.name == "check" and not is_uniform:
            self._check(op)
        elif op.name in ("save", "restore") and not op.slot.is_uniform:
            self._slot(op)
        elif op.name == "save":
            b.set(self._frame.scratch.uniform(op.slot).following, self._any_lane(op.args[0]))
        elif op.name == "across":
            v.values[op.result] = v.reduce(op.operator, op.args[0])
        elif op.name == "inverse_root_estimate":
            v.values[op.result] = estimate(b, v.vector(op.args[0]), self._frame.form.level)
        elif op.name in ("ballot", "shuffle"):
            v.values[op.result] = self._exchange(op)
        elif len(op.results) == 1 and v.lanes.stride(op.result) is VARYING:
            v.values[op.result] = self._compute(op)
        elif op.name != "speculate":
            v.scalar.op(op)

    def _compute(self, op: ir.Op) -> Operand:
        first = op.args[0]
        stride = self._v.lanes.stride(first)
        if op.name == "cast" and stride and op.result.type.is_integer:
            return self._v.spread(
                self._v.arithmetic.lower(op, [self._v.operand(first)], self._v.ranges), stride
            )
        if is_truncation(op) and not self._frame.form.level.has_masks:
            return truncate(self._v.arithmetic, op, self._v.vector(first), self._v.any)
        args = [self._v.vector(arg) for arg in op.args[1:]]
        is_one_choice = op.name == "select" and stride == 0
        args.insert(0, self._v.operand(first) if is_one_choice else self._v.vector(first))
        return self._v.arithmetic.lower(op, args, self._v.ranges)

    def _guess(self, op: ir.Op) -> Operand:
        """Compute it for the first and the last lane, and start again if the guess is wrong."""
        b, position = self._b, self._v.lanes.guesses[op]
        args = [self._v.operand(arg) for arg in op.args]
        linear, other = args[position], args[1 - position]
        span = (self._v.lanes.stride(op.args[position]) or 0) * (self._v.width - 1)
        last = b.binary("add", linear, span)
        at_first = self._v.arithmetic.lower(op, args, self._v.ranges)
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
            at_last = self._v.arithmetic.lower(op, args, self._v.ranges)
            if op.name in ir.COMPARISONS:
                holds = b.compare("eq", at_first, at_last)
            else:  # a clamp that is at work on neither end
                holds = b.binary(
                    "and", b.compare("eq", at_first, linear), b.compare("eq", at_last, last)
                )
        self._v.restart_unless(holds)
        return at_first

    def _require(self, condition: ir.Value) -> None:
        failed = self._b.invert(self._v.operand(condition))
        if not self._v.lanes.is_uniform(condition):
            failed = self._v.any(self._v.among_active(failed))
        self._v.restart_unless(self._b.invert(failed))

    def _check(self, op: ir.Op) -> None:
        condition, *reported = op.args
        if isinstance(condition, ir.Const):
            self._v.report(op.number, reported, self._v.active())
            return
        failed = self._v.among_active(self._v.vector(condition))
        with self._b.when(self._v.any(failed), rarely=True):
            self._v.report(op.number, reported, failed)

    def _slot(self, op: ir.Op) -> None:
        b, type, pointer = self._b, op.slot.type, self._v.scalar.slot_pointer(op)
        if op.name == "restore":
            stored = b.load(memory_type(type).times(self._v.width), pointer)
            self._v.values[op.result] = self._v.arithmetic.from_memory(stored, type)
        elif self._v.mask is None:
            b.store(self._v.arithmetic.to_memory(self._v.vector(op.args[0]), type), pointer)
        else:
            b.masked_store(
                self._v.arithmetic.to_memory(self._v.vector(op.args[0]), type),
                pointer,
                self._v.mask,
            )

    def _any_lane(self, value: ir.Value) -> Operand:
        """Of a value that a whole group shares. Lane 0 is on wherever a barrier is reached."""
        operand = self._v.operand(value)
        return self._b.extract(operand, 0) if operand.type.lanes else operand

    def _exchange(self, op: ir.Op) -> Operand:
        b, source = self._b, self._v.vector(op.args[0])
        if op.name == "ballot":
            return b.resize(self._v.bits(self._v.among_active(source)), llvm.I64)
        wanted = b.binary("and", b.resize(self._v.vector(op.args[1]), llvm.I32), self._v.width - 1)
        result = source
        for lane in range(self._v.width):
            result = b.insert(result, b.extract(source, b.extract(wanted, lane)), lane)
        return result
