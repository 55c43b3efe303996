"""Lowers a phase for a vector of work-items."""

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.passes.dead_code import remove_dead_code, used_values
from offload_compiler.passes.divergence import VARYING
from offload_compiler.passes.narrow import narrow_integers
from offload_host.codegen.inverse_roots import ESTIMATE, estimate, refine_powers
from offload_host.codegen.lanes import Lanes
from offload_host.codegen.vector_memory import VectorMemory
from offload_host.codegen.work_item import Position
from offload_host.codegen.workspace import Workspace


class VectorLowering(VectorMemory):
    def __init__(
        self,
        workspace: Workspace,
        kernel: ir.Kernel,
        position: Position,
        mask: Operand | None,
        restart: str = "",
    ) -> None:
        """With a `restart` label, this is the hopeful copy."""
        kernel = kernel._replace(function=refine_powers(kernel, workspace.level, workspace.lanes))
        wide = Lanes(kernel, hopeful=bool(restart))
        narrowed = narrow_integers(kernel, lambda value: wide.stride(value) is VARYING)
        kernel = kernel._replace(function=remove_dead_code(narrowed))
        super().__init__(workspace, kernel, position, Lanes(kernel, hopeful=bool(restart)), mask)
        self.restart = restart
        self.used = used_values(kernel.function)

    def op(self, op: ir.Op) -> None:
        is_uniform = all(map(self.lanes.is_uniform, op.args))
        if op.name in ir.ACCESSES:
            self.vector_access(op)
        elif op in self.lanes.guesses:
            self.values[op.result] = self._guess(op)
        elif op.name in ("message", "external") or (op.name == "call" and not is_uniform):
            self.by_lane(op)
        elif op.name == "require":
            self._require(op.args[0])
        elif op.name == "require_below":
            is_below = self.ends_are_below(self.operand(op.args[0]), 1, self.operand(op.args[1]))
            self.b.branch_if(self.b.invert(is_below), self.restart, likely=False)
        elif op.name == "check" and not is_uniform:
            self._check(op)
        elif op.name in ("save", "restore") and not op.info.is_uniform:
            self._slot(op)
        elif op.name == "save":
            self.b.set(self.workspace.uniform(op.info).following, self._any_lane(op.args[0]))
        elif op.name == "across":
            self.values[op.result] = self.reduce(op.info, op.args[0])
        elif op.name == ESTIMATE:
            self.values[op.result] = estimate(self.b, self.vector(op.args[0]), self.workspace.level)
        elif op.name in ("ballot", "shuffle"):
            self.values[op.result] = self._exchange(op)
        elif len(op.results) == 1 and self.lanes.stride(op.result) is VARYING:
            self.values[op.result] = self._compute(op)
        else:
            self.scalar_op(op)

    def _compute(self, op: ir.Op) -> Operand:
        first = op.args[0]
        stride = self.lanes.stride(first)
        if op.name == "cast" and stride and op.result.type.is_integer:
            return self.spread(
                self.arithmetic.lower(op, [self.operand(first)], self.ranges), stride
            )
        args = [self.vector(arg) for arg in op.args[1:]]
        is_one_choice = op.name == "select" and stride == 0
        args.insert(0, self.operand(first) if is_one_choice else self.vector(first))
        return self.arithmetic.lower(op, args, self.ranges)

    def _guess(self, op: ir.Op) -> Operand:
        """Compute it for the first and the last lane, and start again if the guess is wrong."""
        b, position = self.b, self.lanes.guesses[op]
        args = [self.operand(arg) for arg in op.args]
        linear, other = args[position], args[1 - position]
        span = (self.lanes.stride(op.args[position]) or 0) * (self.width - 1)
        last = b.binary("add", linear, span)
        at_first = self.arithmetic.lower(op, args, self.ranges)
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
            at_last = self.arithmetic.lower(op, args, self.ranges)
            if op.name in ir.COMPARISONS:
                holds = b.compare("eq", at_first, at_last)
            else:  # a clamp that is at work on neither end
                holds = b.binary(
                    "and", b.compare("eq", at_first, linear), b.compare("eq", at_last, last)
                )
        b.branch_if(b.invert(holds), self.restart, likely=False)
        return at_first

    def _require(self, condition: ir.Value) -> None:
        failed = self.b.invert(self.operand(condition))
        if not self.lanes.is_uniform(condition):
            failed = self.any(self.among_active(failed))
        self.b.branch_if(failed, self.restart, likely=False)

    def _check(self, op: ir.Op) -> None:
        condition, *reported = op.args
        if isinstance(condition, ir.Const):
            self.report(op.info, reported, self.active())
            return
        failed = self.among_active(self.vector(condition))
        with self.b.when(self.any(failed), rarely=True):
            self.report(op.info, reported, failed)

    def _slot(self, op: ir.Op) -> None:
        b, type, pointer = self.b, op.info.type, self.slot_pointer(op)
        if op.name == "restore":
            stored = b.load(memory_type(type).times(self.width), pointer)
            self.values[op.result] = self.arithmetic.from_memory(stored, type)
        elif self.mask is None:
            b.store(self.arithmetic.to_memory(self.vector(op.args[0]), type), pointer)
        else:
            b.masked_store(
                self.arithmetic.to_memory(self.vector(op.args[0]), type), pointer, self.mask
            )

    def _any_lane(self, value: ir.Value) -> Operand:
        """Of a value that a whole group shares. Lane 0 is on wherever a barrier is reached."""
        operand = self.operand(value)
        return self.b.extract(operand, 0) if operand.type.lanes else operand

    def _exchange(self, op: ir.Op) -> Operand:
        b, source = self.b, self.vector(op.args[0])
        if op.name == "ballot":
            return b.resize(self.bits(self.among_active(source)), llvm.I64)
        wanted = b.binary("and", b.resize(self.vector(op.args[1]), llvm.I32), self.width - 1)
        result = source
        for lane in range(self.width):
            result = b.insert(result, b.extract(source, b.extract(wanted, lane)), lane)
        return result
