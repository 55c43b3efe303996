"""Raise where a result is infinite or nan only because a `math` function works in float32.

    %e = call<exp> %x                     %e = call<exp> %x
    narrow_math<0> %e, %beyond, ...       %r = div %e, (add %e, 1.0)
    %r = div %e, (add %e, 1.0)            check<0> not (abs(%r) < inf or %beyond)
    store %p, %r                          store %p, %r

Beside each number that may be harmed goes its *excuse*: whether Python has no finite answer either,
as with a nan among the inputs. Only effects and comparisons check, so `1 / (1 + %e)` is just 0.
Helpers are inlined for this, but not the math functions.
"""

import functools
import math
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.float_range import FloatRange, Harm, computes_a_float, is_a_function
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.inline import default_policy, inline_calls
from offload_compiler.passes.rewrite import ShadowRewriter

_ORDERINGS = ("lt", "le", "gt", "ge", "min", "max")
"""An infinity serves these as well as a great number would."""


def guard_float_range(kernel: ir.Kernel) -> ir.Kernel:
    """If no check is needed, the marks are left for `waive-overflow` to drop."""
    if not _has_marks(kernel.function):
        return kernel
    usual, library = default_policy(kernel.function), _math_functions(kernel.function)
    flat = inline_calls(kernel, lambda callee: callee if callee in library else usual(callee))
    flat = remove_dead_code(flat)
    found = FloatRange(flat.function)
    needs_checks = any(any(_checked_by(op, found)) for op in ir.operations([flat.function.body]))
    return _Guard(found).kernel(flat) if needs_checks else kernel


@per_function
def _has_marks(function: ir.Function) -> bool:
    return any(
        op.name == "narrow_math" or (op.name == "call" and not op.exact and _has_marks(op.callee))
        for op in ir.operations([function.body])
    )


@per_function
def _math_functions(function: ir.Function) -> frozenset[ir.Function]:
    found: set[ir.Function] = set()
    for op in ir.operations([function.body]):
        if op.name == "call" and not op.exact:
            found |= _math_functions(op.callee)
        elif op.name == "call" and not any(v.type.weak for v in (*op.args, *op.results)):
            found.add(op.callee)
    return frozenset(found)


def _checked_by(op: ir.Op, found: FloatRange) -> Iterator[ir.Value]:
    """A test for nan or infinity is the user's own guard."""
    is_a_test = op.name in ("eq", "ne") or (op.exact and any(r.type.is_bool for r in op.results))
    goes_on = computes_a_float(op) and op.name not in _ORDERINGS
    if not (goes_on or is_a_test or op.name in ("narrow_math", "check")):
        yield from (arg for arg in op.args if Harm.WRONG in found.harm[arg])


class _Guard(ShadowRewriter):
    def __init__(self, found: FloatRange) -> None:
        super().__init__()
        self._found, self._harm = found, found.harm
        self._excuses: dict[ir.Value, ir.Value] = {}

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        """The excuses may follow the values."""
        super().define(old, new[: len(old)])
        self._excuses.update(zip(filter(self._harm.get, old), new[len(old) :], strict=False))

    def with_shadows(
        self, values: Sequence[ir.Value], targets: Sequence[ir.Value]
    ) -> list[ir.Value]:
        pairs = zip(values, targets, strict=True)
        return [*self.all(values), *(self._excuse(v) for v, to in pairs if self._harm[to])]

    def op(self, op: ir.Op) -> None:
        builder = self.builder
        if op.name == "narrow_math":
            if self._harm[op.args[0]] and op.args[0] not in self._excuses:
                self._excuses[op.args[0]] = self.value(op.args[1])
            return
        for arg in _checked_by(op, self._found):
            takes_infinity = op.name in _ORDERINGS and Harm.MODEST not in self._harm[arg]
            is_lost = self._is_nan(arg) if takes_infinity else self._is_unusual(arg)
            failed = builder.op("and", is_lost, builder.op("not", self._excuse(arg)))
            builder.check(failed, self._found.sites[arg])
        super().op(op)
        if computes_a_float(op) and self._harm[op.result] and any(map(self._harm.get, op.args)):
            self._excuses[op.result] = self._excuse_of_result(op)

    def _excuse_of_result(self, op: ir.Op) -> ir.Value:
        builder, floats = self.builder, [arg for arg in op.args if arg.type.is_float]
        reasons = [self._excuse(arg) for arg in floats]
        if op.name == "select":
            return builder.op("select", self.value(op.args[0]), *reasons)
        poles = floats if op.name == "call" else floats[1:] if op.name == "div" else []
        for arg in poles:
            if Harm.TINY not in self._harm[arg]:
                reasons.append(
                    builder.op("eq", self.value(arg), ir.Const(arg.type, 0.0), type=BOOL)
                )
        if is_a_function(op):  # outside its domain
            is_unusual = self._any([self._is_unusual(arg) for arg in floats])
            reasons.append(
                builder.op("and", self._is_nan(op.result), builder.op("not", is_unusual))
            )
        return self._any(reasons)

    def _any(self, conditions: Sequence[ir.Value]) -> ir.Value:
        return functools.reduce(functools.partial(self.builder.op, "or"), conditions)

    def _excuse(self, value: ir.Value) -> ir.Value:
        return self._excuses.get(value) or self._is_unusual(value)

    def _is_nan(self, value: ir.Value) -> ir.Value:
        return self.builder.op("ne", self.value(value), self.value(value), type=BOOL)

    def _is_unusual(self, value: ir.Value) -> ir.Value:
        op, infinity = self.builder.op, ir.Const(value.type, math.inf)
        return op("not", op("lt", op("abs", self.value(value)), infinity, type=BOOL))
