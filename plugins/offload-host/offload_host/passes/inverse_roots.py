"""Fast math for inverse-square laws: refine the estimate of a root after taking its power.

    inverse = 1 / sqrt(x)               r = estimate of 1 / sqrt(x)
    m * inverse * inverse * inverse     m * r * r² * (2.5 - 1.5 * x * r²)

That is a step of Newton's either way, but with fewer operations, and far fewer in a row.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import F32
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.estimators import ESTIMATORS
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule

_POWERS = (3, 5)


class _Product(NamedTuple):
    """The factors, each to its own power, over sqrt(radicand) to `power`."""

    factors: dict[ir.Value, int]
    radicand: ir.Value
    power: int


def refine_powers(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    estimator = ESTIMATORS.get(schedule.level.llvm_cpu)
    if kernel.math != "fast" or estimator is None or schedule.lanes % estimator.lanes:
        return kernel
    statements = list(ir.walk([kernel.function.body]))
    roots = [s for s in statements if isinstance(s, ir.Op) and s.name == "sqrt"]
    if not roots:
        return kernel
    users, lanes = users_of(kernel.function), lanes_of(kernel)
    found = {}
    for body in (s.body for s in statements if isinstance(s, ir.Block | ir.Loop)):
        for root in (root for root in roots if root in body and not lanes.is_uniform(root.result)):
            found.update(_product_of(root, body, users))
    return remove_dead_code(_Refiner(found).kernel(kernel)) if found else kernel


def _product_of(
    root: ir.Op, body: Sequence[ir.Statement], users: dict[ir.Value, set[ir.Statement]]
) -> dict[ir.Op, _Product]:
    """The first product that takes in every use of the root and has it to one of the powers."""
    (radicand,), terms = root.args, {root: Counter({root.result: 1})}

    def factors_of(value: ir.Value) -> Counter[ir.Value]:
        source = value.source
        if source is not None and source.name == "mul" and set(source.args) == {radicand}:
            return Counter({radicand: 2})
        return terms[source] if source in terms else Counter({value: 1})

    for op in body[body.index(root) :]:
        if not isinstance(op, ir.Op) or op.name not in ("mul", "div") or op.exact:
            continue
        if op.result.type is not F32 or not any(arg.source in terms for arg in op.args):
            continue
        first, second = map(factors_of, op.args)
        terms[op] = powers = first.copy()
        (powers.update if op.name == "mul" else powers.subtract)(second)
        power = -powers[root.result] - 2 * powers[radicand]
        if power in _POWERS and all(users[t.result] <= terms.keys() for t in terms if t is not op):
            others = {v: n for v, n in powers.items() if v is not root.result and v is not radicand}
            return {op: _Product(others, radicand, power)}
    return {}


class _Refiner(Rewriter):
    def __init__(self, found: dict[ir.Op, _Product]) -> None:
        super().__init__()
        self._found = found

    def op(self, op: ir.Op) -> None:
        if (product := self._found.get(op)) is None:
            super().op(op)
            return
        builder, x, half = self.builder, self.value(product.radicand), product.power / 2
        times = functools.partial(builder.op, "mul")
        result = builder.op("inverse_root_estimate", x)
        square = times(result, result)
        slope, start = builder.const(F32, -half), builder.const(F32, 1 + half)
        correction = builder.op("fma", times(x, square), slope, start)
        for factor, power in product.factors.items():
            if not (isinstance(factor, ir.Const) and factor.value == 1):
                for _ in range(abs(power)):
                    result = builder.op("mul" if power > 0 else "div", result, self.value(factor))
        squares = [square] * (product.power // 2)
        self.values[op.result] = functools.reduce(times, [*squares, correction], result)
