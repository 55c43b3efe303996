"""Divide by an integer that is the same for the whole launch by multiplying with its reciprocal.

    %q: int64 = floordiv %x, %n         %m: uint64 = (2 ** 64 - 1) // %n
                                        %q = mul_high %x, %m
                                        %q += %x - %q * %n >= %n

`%m` is found with operations that cannot trap, so LLVM hoists it out of every loop. A divisor that
is not positive takes a branch to the division.
"""

import functools

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, F64, I64, U64
from offload_compiler.llvm.arithmetic import EXACT_IN_DOUBLES
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule

_JUST_UNDER_ONE = 1 - 2.0**-50


def multiply_by_reciprocals(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    params = set(kernel.function.params)

    @functools.cache
    def is_fixed(value: ir.Value) -> bool:
        if (op := value.source) is None:
            return value in params or isinstance(value, ir.Const)
        if not op.args:
            return op.name in ("global_size", "group_size")
        return op.name in ir.PURE and all(map(is_fixed, op.args))

    def gains(op: ir.Op) -> bool:
        dividend, divisor = op.args
        if isinstance(divisor, ir.Const) or is_fixed(dividend) or not is_fixed(divisor):
            return False
        if schedule.lanes == 1:
            return dividend.type.is_integer
        lanes, reach = lanes_of(kernel), max(map(abs, ranges_of(kernel)[dividend]))
        is_in_doubles = lanes.stride(op.result) is VARYING and reach < EXACT_IN_DOUBLES
        return dividend.type.is_integer and op not in lanes.guesses and not is_in_doubles

    operations = ir.operations([kernel.function.body])
    chosen = {op for op in operations if op.name in ("floordiv", "mod") and gains(op)}
    return _Multiplier(kernel, chosen).kernel(kernel) if chosen else kernel


class _Multiplier(Rewriter):
    def __init__(self, kernel: ir.Kernel, chosen: set[ir.Op]) -> None:
        super().__init__()
        self._ranges, self._chosen = ranges_of(kernel), chosen

    def op(self, op: ir.Op) -> None:
        if op not in self._chosen:
            super().op(op)
            return
        builder, type = self.builder, op.result.type
        dividend, divisor = self.all(op.args)
        reciprocal = self._reciprocal(builder.cast(divisor, U64))
        with builder.block() as divided:
            with builder.block() as positive:
                builder.jump(positive, when=builder.op("gt", divisor, ir.Const(type, 0), type=BOOL))
                builder.jump(divided, [builder.op(op.name, dividend, divisor, type=type)])
            builder.jump(divided, [builder.cast(self._divide(op, reciprocal), type)])
        divided.results = [ir.Value(type)]
        bounds = ir.Bounds(*self._ranges[op.result])
        self.values[op.result] = builder.op("assume", divided.results[0], info=bounds)

    def _reciprocal(self, divisor: ir.Value) -> ir.Value:
        """From an estimate in doubles, by one of Newton's steps and a correction."""
        builder, op = self.builder, self.builder.op
        exact, builder.exact = builder.exact, True
        scale = ir.Const(F64, 2.0**64 * _JUST_UNDER_ONE)
        estimate = builder.cast(op("div", scale, builder.cast(divisor, F64)), U64)
        builder.exact = exact
        shortfall = op("neg", op("mul", estimate, divisor))
        refined = op("add", estimate, op("mul_high", estimate, shortfall))
        is_short = op("ge", op("not", op("mul", refined, divisor)), divisor, type=BOOL)
        return op("add", refined, builder.cast(is_short, U64))

    def _divide(self, division: ir.Op, reciprocal: ir.Value) -> ir.Value:
        """For a negative x, `x // n` is `~(~x // n)`."""
        builder, op = self.builder, self.builder.op
        dividend, divisor = (builder.cast(arg, U64) for arg in self.all(division.args))
        sign: ir.Value = ir.Const(U64, 0)
        if not self._ranges.is_nonnegative(division.args[0]):
            sign = builder.cast(op("shr", builder.cast(dividend, I64), ir.Const(I64, 63)), U64)
        magnitude = op("xor", dividend, sign)
        quotient = op("mul_high", magnitude, reciprocal)
        rest = op("sub", magnitude, op("mul", quotient, divisor))
        if division.name == "floordiv":
            is_short = op("ge", rest, divisor, type=BOOL)
            return op("xor", op("add", quotient, builder.cast(is_short, U64)), sign)
        rest = op("min", rest, op("sub", rest, divisor))
        return op("add", op("xor", rest, sign), op("and", divisor, sign))
