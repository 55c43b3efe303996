"""In a speculative version, leave out of a sum the terms that a constant zero multiplies.

    %1 = add 0.0, %a                  %1 = add 0.0, %a
    %2 = mul 0.0, %b                  require abs(%b) < inf
    %3 = add %1, %2

A product with a Jacobian or a rotation is mostly such terms. One changes its sum only if its factor
is inf or nan, or if the sum so far is -0.0, which a sum that starts from 0.0 never is.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.restarts import before_effects
from offload_host.plan.variant import Schedule

_KEEP_INF_AND_NAN = ("add", "sub", "mul", "neg")
_COST_OF_A_REQUIRE = 4


class _Term(NamedTuple):
    rest: ir.Value
    factor: ir.Value


def drop_zero_terms(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    early, dropper = before_effects(kernel), _Dropper()
    for run in _straight_lines(kernel.function.body):
        if run[0] in early and (terms := dict(_zero_terms(run))):
            witnesses = _witnesses(run, terms)
            if len(terms) > len(witnesses) + _COST_OF_A_REQUIRE:
                dropper.terms |= terms
                dropper.witnesses[run[-1]] = witnesses
    return remove_dead_code(dropper.kernel(kernel)) if dropper.terms else kernel


def _straight_lines(body: ir.Block) -> Iterator[list[ir.Op]]:
    """In which nothing acts on a float, so that the factors can be tested at the end."""
    from_floats: set[ir.Value] = set()

    def is_harmless(statement: ir.Statement) -> bool:
        if not isinstance(statement, ir.Op):
            return False
        if any(arg.type.is_float or arg in from_floats for arg in statement.args):
            from_floats.update(statement.results)
            return statement.name in ir.PURE
        return statement.name in ir.PURE or statement.name in ("load", "locate")

    for holder in ir.walk([body]):
        if isinstance(holder, ir.Block | ir.Loop):
            for harmless, run in itertools.groupby(holder.body, is_harmless):
                if harmless:
                    yield list(ir.operations(list(run)))


def _zero_terms(run: Sequence[ir.Op]) -> Iterator[tuple[ir.Op, _Term]]:
    from_zero: set[ir.Value] = set()
    for op in run:
        if op.name != "add" or not op.result.type.is_float:
            continue
        for rest, term in (op.args, op.args[::-1]):
            is_plus_zero = isinstance(rest, ir.Const) and repr(rest.value) == "0.0"
            if is_plus_zero or rest in from_zero:
                from_zero.add(op.result)
                if (factor := _factor_of_zero(term)) is not None:
                    yield op, _Term(rest, factor)
                    break


def _factor_of_zero(term: ir.Value) -> ir.Value | None:
    match term.source:
        case ir.Op(name="mul", args=[ir.Const(value=0), factor] | [factor, ir.Const(value=0)]):
            return factor
    return None


def _witnesses(run: Sequence[ir.Op], terms: dict[ir.Op, _Term]) -> list[ir.Value]:
    """Values that are finite only if all the factors are."""
    factors = dict.fromkeys(term.factor for term in terms.values())
    implied: set[ir.Value] = set()
    for op in reversed(run):
        if op.name in _KEEP_INF_AND_NAN and (op.result in factors or op.result in implied):
            implied.update([terms[op].rest] if op in terms else op.args)
    return [factor for factor in factors if factor not in implied]


class _Dropper(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.terms: dict[ir.Op, _Term] = {}
        self.witnesses: dict[ir.Op, list[ir.Value]] = {}
        """By the operation after which they are tested."""

    def op(self, op: ir.Op) -> None:
        if op in self.terms:
            self.values[op.result] = self.value(self.terms[op].rest)
        else:
            super().op(op)
        witnesses = self.all(self.witnesses.get(op, ()))
        for type in dict.fromkeys(witness.type for witness in witnesses):
            self._require_finite([witness for witness in witnesses if witness.type is type])

    def _require_finite(self, values: list[ir.Value]) -> None:
        """By their sum, in pairs. If only that overflows, the general version is merely slower."""
        builder = self.builder
        builder.exact = True
        while len(values) > 1:
            values = [*values[2:], builder.op("add", *values[:2])]
        sides = builder.op("abs", values[0]), builder.const(values[0].type, math.inf)
        builder.emit("require", [builder.op("lt", *sides, type=BOOL)])
