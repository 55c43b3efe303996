"""Run a vector for several neighbouring rows at once, where a loop loads the same for each.

    for k in range(n):                    for k in range(n):
        total += a[row, k] * b[k, x]          shared = b[k, x]
                                              total0 += a[row, k] * shared
                                              total1 += a[row + 1, k] * shared

That saves loads, and gives the CPU independent chains. So it does in a stencil, whose rows read
each other's neighbours. The result is a speculative version: it requires the rows to agree on each
branch.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.passes.speculation import as_speculative
from offload_host.plan.rows import rows_of, rows_to_jam
from offload_host.plan.variant import Schedule


def unroll_and_jam(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    count = rows_to_jam(kernel, schedule)
    return kernel if count == 1 else as_speculative(_Jammer(kernel, count).kernel(kernel), schedule)


class _Jammer(Rewriter):
    def __init__(self, kernel: ir.Kernel, count: int) -> None:
        super().__init__()
        self._rows = rows_of(kernel)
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
        is_for_group = op.name == "go_on" or (op.name == "save" and op.slot.is_uniform)
        count = self._width(op.result) if op.results else 1 if is_for_group else self._count
        self.define(op.results, [r for row in range(count) for r in self._copy(op, row)])

    def _copy(self, op: ir.Op, row: int) -> Sequence[ir.Value]:
        builder, args = self.builder, [self._in_row(arg, row) for arg in op.args]
        if op.name in ("add", "sub") and (shifted := self._shifted(op, args)) is not None:
            return [shifted]
        if op.name in ir.PURE:
            result = builder.op(op.name, *args, type=op.result.type, info=op.info)
            is_position = op.name in ir.POSITIONS
            return [builder.op("add", result, ir.Const(I64, row)) if is_position else result]
        if op.name == "check":
            builder.check(args[0], op.number, args[1:])
            return []
        if op.name in ("save", "restore") and row:
            args.append(ir.Const(I64, row * self._row_length))
        return builder.emit(op.name, args, [result.type for result in op.results], op.info)

    def _shifted(self, op: ir.Op, args: Sequence[ir.Value]) -> ir.Value | None:
        """A position plus one constant, so that `(y + 1) + 1` is seen to be `y + 2`."""
        match args:
            case [ir.Const() as term, value] if op.name == "add":
                shift = term.value
            case [value, ir.Const() as term]:
                shift = term.value if op.name == "add" else -term.value
            case _:
                return None
        match value.source:
            case ir.Op(name="add", args=[root, ir.Const() as earlier]):
                value, shift = root, shift + earlier.value
        if value.source is None or value.source.name not in ir.POSITIONS:
            return None
        return self.builder.op("add", value, self.builder.const(I64, shift))

    def jump(self, jump: ir.Jump) -> None:
        builder, when = self.builder, jump.when and self.value(jump.when)
        if when is not None and jump.when in self._copies:
            for other in self._copies[jump.when][1:]:
                builder.emit("require", [builder.op("eq", when, other, type=BOOL)])
        builder.jump(self.blocks[jump.target], self._spread(jump.args, jump.target.results), when)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._spread(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._spread(loop.nexts, loop.params)
