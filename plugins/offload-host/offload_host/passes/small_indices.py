"""In a speculative version, require that what becomes an index is small.

    %k: int64 = cast %x             require abs(%x) < 2 ** 30
                                    %k: int64 = assume<-2 ** 30..2 ** 30> (truncate %x)

The conversion need not saturate, vectors hold such indices in 32 bits, and `k + 1` cannot wrap, so
the passes that reason about checks can relate it to `k`. Loaded indices are treated alike.
"""

from collections import defaultdict
from collections.abc import Sequence

from offload.backend.target import SMALL
from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import BOOL, F32, F64, I32, I64, U64, plain
from offload_compiler.passes.checks import remove_checks
from offload_compiler.passes.prove_arithmetic import prove_arithmetic
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.restarts import before_effects
from offload_host.plan.variant import Schedule

_KEEP_MAGNITUDE = frozenset({"add", "sub", "mul", "neg", "min", "max", "select", "cast"})
_ARITHMETIC = ("add", "sub", "mul")


def assume_small_indices(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    users, early, chosen = users_of(kernel.function), before_effects(kernel), set()
    for value in _sources_of_indices(kernel):
        if (op := value.source) is None or op not in early or plain(value.type) is not I64:
            continue
        is_converted = op.name == "cast" and plain(op.args[0].type) in (F32, F64)
        is_related = any(isinstance(s, ir.Op) and s.name in _ARITHMETIC for s in users[value])
        if is_converted or (op.name == "load" and (is_related or schedule.lanes > 1)):
            chosen.add(op)
    if not chosen:
        return kernel
    for real in {op.args[0] for op in chosen if op.name == "cast"}:
        if chosen.issuperset(_conversions(users[real])):
            chosen.update(op for op in _tests_of_fit(users[real]) if op in early)
    return remove_checks(prove_arithmetic(_Assumer(chosen, schedule).kernel(kernel)))


def _conversions(users: set[ir.Statement]) -> list[ir.Op]:
    return [s for s in users if isinstance(s, ir.Op) and s.name == "cast" and s.result.type is I64]


def _tests_of_fit(users: set[ir.Statement]) -> list[ir.Op]:
    tests = (s for s in users if isinstance(s, ir.Op) and s.name == "lies_outside")
    return [op for op in tests if op.bounds == (I64.min, I64.max)]


def _sources_of_indices(kernel: ir.Kernel) -> set[ir.Value]:
    """The integers whose magnitude reaches an index into an axis that is known to be small."""
    ranges, pending = ranges_of(kernel), list[ir.Value]()
    origins: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk(kernel.function.body.body):
        if isinstance(statement, ir.For):
            origins[statement.counter] += [statement.start, statement.stop]
        elif isinstance(statement, ir.Op) and statement.name in ir.ACCESSES:
            at = ir.Address.of(statement)
            pairs = zip(at.indices, at.extents, strict=True)
            pending += [index for index, extent in pairs if ranges.fits(extent, I32)]
        elif isinstance(statement, ir.Op) and statement.name in _KEEP_MAGNITUDE:
            origins[statement.result] += [arg for arg in statement.args if arg.type.is_integer]
    return set(reachable(pending, origins.__getitem__))


class _Assumer(Rewriter):
    def __init__(self, chosen: set[ir.Op], schedule: Schedule) -> None:
        super().__init__()
        self._chosen, self._width = chosen, I32 if schedule.lanes > 1 else I64
        self._small: frozenset[ir.Value] = frozenset()
        """The floats that have been required to be small on every path to here."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer = self._small
        super().statements(statements)
        self._small = outer

    def op(self, op: ir.Op) -> None:
        if op not in self._chosen:
            super().op(op)
            return
        builder = self.builder
        if op.name == "load":
            super().op(op)
            whole = self.values[op.result]
            shifted = builder.op("add", whole, ir.Const(whole.type, SMALL))
            self._require_below(builder.cast(shifted, U64), ir.Const(U64, 2 * SMALL))
        else:
            if (real := self.value(op.args[0])) not in self._small:
                self._require_below(builder.op("abs", real), builder.const(real.type, SMALL))
                self._small |= {real}
            if op.name == "lies_outside":
                self.values[op.result] = ir.Const(BOOL, False)
                return
            whole = builder.op("truncate", real, type=self._width)
        small = builder.op("assume", whole, info=ir.Bounds(-SMALL, SMALL))
        self.values[op.result] = builder.cast(small, op.result.type)

    def _require_below(self, value: ir.Value, limit: ir.Value) -> None:
        self.builder.emit("require", [self.builder.op("lt", value, limit, type=BOOL)])
