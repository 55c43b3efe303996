"""Compute in uint64 on Python ints that may lie from 2**63 to 2**64, as masked hashes do.

    %h: int64 = signed<0> %u                %1: uint64 = shr %u, 33
    %1: int64 = shr %h, 33                  %2: uint64 = xor %u, %1
    %2: int64 = xor %h, %1                  %3: int64 = signed<0> %2

Each `signed` so sinks to the uses that need a sign, and fails only if one of those meets the top
bit. That takes the whole kernel in one function, so the few kernels that gain are inlined here.
"""

from collections import defaultdict
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.demanded_bits import context_of, demanded_bits, has_marks, is_waived
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, I64, U64
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.rewrite import Rewriter

_CLOSED = ("and", "or", "xor", "min", "max", "select", "shr", "floordiv")
"""These give an unsigned number of unsigned numbers."""
_ZERO = ir.Const(I64, 0)


def compute_unsigned(kernel: ir.Kernel) -> ir.Kernel:
    if not _needs_a_sign(kernel.function, ()):
        return kernel
    kernel = inline_calls(kernel)
    return _Sinker(kernel).kernel(kernel)


def _needs_a_sign(function: ir.Function, results: tuple[int, ...]) -> bool:
    pending = [(function, results)]
    for context in pending:
        if has_marks(context[0]):
            demands = demanded_bits(*context)
            for op in ir.operations([context[0].body]):
                if op.name == "signed" and not is_waived(op, demands):
                    return True
                if op.name == "call" and (inner := context_of(op, demands)) not in pending:
                    pending.append(inner)
    return False


def _inputs(function: ir.Function) -> dict[ir.Value, list[ir.Value]]:
    """For each int64 that is unsigned if these are."""
    inputs: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk(function.body.body):
        for source, target in ir.transfers(statement):
            inputs[target].append(source)
        if isinstance(statement, ir.Op) and statement.name in _CLOSED:
            args = statement.args[:1] if statement.name == "shr" else statement.args[-2:]
            inputs[statement.result] += args
    return {value: sources for value, sources in inputs.items() if value.type is I64}


def _unsigned_values(kernel: ir.Kernel) -> dict[ir.Value, int]:
    """Each with the site of a `signed` that it comes from."""
    ranges, inputs = ranges_of(kernel), _inputs(kernel.function)
    marks = [op for op in ir.operations([kernel.function.body]) if op.name == "signed"]
    has_masks = any(_is_masked(op.args[0]) for op in marks)

    def may_join(value: ir.Value) -> bool:
        """A hash's seed, of either sign for all that is known, is tested at run time."""
        return ranges.is_nonnegative(value) or (has_masks and ranges[value][1] >= 0)

    barred: set[ir.Value] = set()
    while True:
        sites, count = {op.result: op.number for op in marks}, 0
        while count < (count := len(sites)):
            for value, sources in inputs.items():
                if value not in barred and (known := [sites[v] for v in sources if v in sites]):
                    sites.setdefault(value, known[0])
        mixed = {
            value
            for value in sites.keys() & inputs.keys()
            if not (_is_and(value) or all(v in sites or may_join(v) for v in inputs[value]))
        }
        if not mixed:
            return sites
        barred |= mixed


def _is_and(value: ir.Value) -> bool:
    return value.source is not None and value.source.name == "and"


def _is_masked(bits: ir.Value) -> bool:
    return isinstance(bits, ir.Const) or _is_and(bits)


class _Sinker(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._ranges, self._sites = ranges_of(kernel), _unsigned_values(kernel)
        self._bits: dict[ir.Value, ir.Value] = {}

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        for value, copy in zip(old, new, strict=True):
            if value in self._sites:
                self._bits[value] = copy
                copy = self.builder.op("signed", copy, type=I64, info=self._sites[value])
            self.values[value] = copy

    def _unsigned(self, value: ir.Value, site: int, when: ir.Value | None = None) -> ir.Value:
        if value in self._bits:
            return self._bits[value]
        builder, copy = self.builder, self.value(value)
        if not self._ranges.is_nonnegative(value):
            failed = builder.op("lt", copy, _ZERO, type=BOOL)
            failed = failed if when is None else builder.op("and", failed, when)
            builder.check(failed, site, [builder.cast(copy, U64)])
        return builder.cast(copy, U64)

    def _passed(
        self, values: Sequence[ir.Value], owners: Sequence[ir.Value], when: ir.Value | None = None
    ) -> list[ir.Value]:
        return [
            self._unsigned(v, self._sites[to], when) if to in self._sites else self.value(v)
            for v, to in zip(values, owners, strict=True)
        ]

    def jump(self, jump: ir.Jump) -> None:
        when = jump.when and self.value(jump.when)
        args = self._passed(jump.args, jump.target.results, when)
        self.builder.jump(self.blocks[jump.target], args, when)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._passed(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._passed(loop.nexts, loop.params)

    def op(self, op: ir.Op) -> None:
        builder, bits = self.builder, self._bits
        if op.name == "signed":
            self.define(op.results, self.all(op.args))
        elif op.name in _CLOSED and op.result in self._sites:
            self.define(op.results, [builder.op(op.name, *self._operands(op))])
        elif op.name in ("cast", "lies_outside") and op.args[0] in bits:
            source, type = bits[op.args[0]], op.result.type
            self.values[op.result] = builder.op(op.name, source, type=type, info=op.info)
        elif op.name in ir.COMPARISONS and not bits.keys().isdisjoint(op.args):
            self.values[op.result] = self._compare(op)
        elif op.name == "mod" and op.args[0] in bits:
            self.values[op.result] = self._remainder(bits[op.args[0]], self.value(op.args[1]))
        else:
            super().op(op)

    def _operands(self, op: ir.Op) -> list[ir.Value]:
        site, builder = self._sites[op.result], self.builder
        if op.name == "select":
            condition, first, second = self.value(op.args[0]), *op.args[1:]
            otherwise = self._unsigned(second, site, builder.op("not", condition))
            return [condition, self._unsigned(first, site, condition), otherwise]
        if op.name == "and":  # only the low bits of the other count
            others = (builder.op("wrapped", self.value(arg)) for arg in op.args)
            pairs = zip(op.args, others, strict=True)
            return [self._bits.get(arg) or builder.cast(other, U64) for arg, other in pairs]
        if op.name == "shr":
            return [self._bits[op.args[0]], builder.cast(self.value(op.args[1]), U64)]
        return [self._unsigned(arg, site) for arg in op.args]

    def _compare(self, op: ir.Op) -> ir.Value:
        builder = self.builder
        sides = [self._bits.get(arg) or builder.cast(self.value(arg), U64) for arg in op.args]
        result = builder.op(op.name, *sides, type=BOOL)
        for arg, holding in zip(op.args, (("lt", "le"), ("gt", "ge")), strict=True):
            if arg not in self._bits:
                is_negative = builder.op("lt", self.value(arg), _ZERO, type=BOOL)
                outcome = ir.Const(BOOL, op.name in (*holding, "ne"))
                result = builder.op("select", is_negative, outcome, result)
        return result

    def _remainder(self, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
        op, cast = self.builder.op, self.builder.cast
        rest = cast(op("mod", dividend, cast(op("abs", divisor), U64)), I64)
        is_past = op("and", op("lt", divisor, _ZERO, type=BOOL), op("ne", rest, _ZERO, type=BOOL))
        return op("select", is_past, op("add", rest, divisor), rest)
