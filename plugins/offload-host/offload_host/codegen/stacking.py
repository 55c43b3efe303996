"""Run a vector for several neighbouring rows at once, where a loop loads the same for each.

    for k in range(n):                    for k in range(n):
        total += a[row, k] * b[k, x]          shared = b[k, x]
                                              total0 += a[row, k] * shared
                                              total1 += a[row + 1, k] * shared

That saves loads, and gives the CPU independent chains. The result is a hopeful copy: it requires
the rows to agree on each branch.
"""

import math
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.passes.divergence import VARYING, Divergence, Stride
from offload_compiler.passes.rewrite import Rewriter
from offload_host.codegen.lanes import Lanes

_CHAINS = 8
"""Vector registers that keep two units with a latency of four busy."""
_MOST_OPERATIONS = 80
_NOT_STACKED = frozenset({"message", "external", "call", "lane_id", "shuffle", "ballot"})


def rows_to_stack(kernel: ir.Kernel, lanes: int, vector_bits: int) -> int:
    """1 if there is nothing to gain."""
    grid, operations = kernel.grid, list(ir.operations([kernel.function.body]))
    if lanes == 1 or grid.rank == 1 or not (grid.fixed_group if grid.group else grid.small):
        return 1
    is_private = any(value.type is ir.types.PRIVATE for op in operations for value in op.results)
    if is_private or len(operations) > _MOST_OPERATIONS:
        return 1
    if not _NOT_STACKED.isdisjoint(op.name for op in operations):
        return 1
    across, rows = Lanes(kernel, hopeful=True), _Rows(kernel)
    for statement in ir.walk([kernel.function.body]):
        is_parting = isinstance(statement, ir.Jump) and rows.parts(statement)
        if is_parting and statement not in across.may_guess:
            return 1
    carried_bits = 0
    for loop in across.loops:
        loads = [s.result for s in ir.operations(loop.body) if s.name == "load"]
        if any(rows.is_uniform(load) and not across.is_uniform(load) for load in loads):
            own = (param.type.bits for param in loop.params if not rows.is_uniform(param))
            carried_bits = max(carried_bits, sum(own))
    if not carried_bits or across.diverges_in_loops:
        return 1
    most = max(_CHAINS // math.ceil(carried_bits * lanes / vector_bits), 1)
    return math.gcd(1 << most.bit_length() - 1, grid.group[-2] if grid.group else 0)


def stack_rows(kernel: ir.Kernel, count: int) -> ir.Kernel:
    return kernel._replace(function=_Stacker(kernel, count).function(kernel.function))


class _Rows(Divergence):
    """Which values are the same in neighbouring rows, given that these take the same branches."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.axis = kernel.grid.rank - 2
        super().__init__(kernel.function, lambda _, op: self._stride_of(op))

    def parts(self, jump: ir.Jump) -> bool:
        return jump.when is not None and not self.is_uniform(jump.when)

    def _splits(self, jump: ir.Jump) -> bool:
        return False

    def _stride_of(self, op: ir.Op) -> Stride:
        if op.name in ("global_id", "local_id"):
            return VARYING if op.info == self.axis else 0
        return VARYING if op.name == "restore" and not op.info.is_uniform else self.derive(op)


class _Stacker(Rewriter):
    def __init__(self, kernel: ir.Kernel, count: int) -> None:
        super().__init__()
        self._rows = _Rows(kernel)
        self._row_length = (kernel.grid.group or (0,))[-1]
        self._count = count
        self._copies: dict[ir.Value, Sequence[ir.Value]] = {}

    def _in_row(self, value: ir.Value, row: int) -> ir.Value:
        return self._copies[value][row] if value in self._copies else self.value(value)

    def _width(self, value: ir.Value) -> int:
        return 1 if self._rows.is_uniform(value) else self._count

    def _spread(self, values: Sequence[ir.Value], owners: Sequence[ir.Value]) -> list[ir.Value]:
        pairs = zip(values, owners, strict=True)
        return [self._in_row(v, row) for v, owner in pairs for row in range(self._width(owner))]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        rest = iter(new)
        for value in old:
            copies = [next(rest) for _ in range(self._width(value))]
            self.values[value] = copies[0]
            if len(copies) > 1:
                self._copies[value] = copies

    def op(self, op: ir.Op) -> None:
        is_for_group = op.name == "go_on" or (op.name == "save" and op.info.is_uniform)
        count = self._width(op.result) if op.results else 1 if is_for_group else self._count
        self.define(op.results, [r for row in range(count) for r in self._copy(op, row)])

    def _copy(self, op: ir.Op, row: int) -> Sequence[ir.Value]:
        builder, args = self.builder, [self._in_row(arg, row) for arg in op.args]
        if op.name in ir.PURE:
            result = builder.op(op.name, *args, type=op.result.type, info=op.info)
            is_position = op.name in ("global_id", "local_id")
            return [builder.op("add", result, ir.Const(I64, row)) if is_position else result]
        if op.name == "check":
            builder.check(args[0], op.info, args[1:])
            return []
        if op.name in ("save", "restore") and row:
            args.append(ir.Const(I64, row * self._row_length))
        return builder.emit(op.name, args, [result.type for result in op.results], op.info)

    def jump(self, jump: ir.Jump) -> None:
        builder, when = self.builder, jump.when and self.value(jump.when)
        if when is not None and jump.when in self._copies:
            for other in self._copies[jump.when][1:]:
                builder.emit("require", [builder.op("eq", when, other, type=BOOL)])
        builder.jump(self.blocks[jump.target], self._spread(jump.args, jump.target.results), when)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.builder.loop(self._spread(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._spread(loop.nexts, loop.params)
