"""Forward mode at roots and poles, where the chain rule would give a zero that hides the slope.

    %1 = div 1, %x                      %t1 = nan if %x == 0 and %tx != 0
    %2 = div 1, %1                      %t2 = nan if %1 is the infinity of a pole, and %t1 != 0

A function that levels off gives zero at an infinity, which is right only after an overflow.
A cube root or a logarithm of zero gives zero for a tangent of zero, which is right only if nothing
moves: for cbrt(x ** 3) it is not. Under another derivative that goes for every root, as in
sqrt(x ** 4). So ahead of one, a tangent that moves and yet is zero is -0.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from offload_compiler import ir
from offload_compiler.analysis.activity import active_values
from offload_compiler.ir.types import BOOL

_CHOOSING = frozenset({"select", "min", "max"})
_FALSE: ir.Value = ir.Const(BOOL, False)


class Singularities(Protocol):
    def is_constant(self, callee: ir.Function) -> bool:
        """Whether its result has no tangent."""

    def name_of(self, callee: ir.Function) -> str: ...

    def is_chain(self, callee: ir.Function) -> bool:
        """Whether it is only a product, with a regard for zeros."""

    def has_poles(self, callee: ir.Function) -> bool: ...

    def has_singularities(self, callee: ir.Function) -> bool:
        """Roots, poles or corners."""

    def is_singular(
        self,
        builder: ir.Builder,
        callee: ir.Function,
        args: Sequence[ir.Value],
        results: Sequence[ir.Value],
    ) -> ir.Value:
        """Whether that call is at a root or a pole."""

    def has_high_roots(self, callee: ir.Function) -> bool:
        """Singular points at which a tangent of zero may hide a slope."""

    def is_high_root(
        self,
        builder: ir.Builder,
        callee: ir.Function,
        args: Sequence[ir.Value],
        results: Sequence[ir.Value],
    ) -> ir.Value: ...

    def chain(self, builder: ir.Builder, factor: ir.Value, tangent: ir.Value) -> ir.Value:
        """Their product, which is zero with the tangent, even if the factor is infinite."""


class SingularTangents:
    def __init__(
        self,
        function: ir.Function,
        active: Collection[ir.Value],
        rules: Singularities,
        *,
        is_whole: bool,
        is_nested: bool,
    ) -> None:
        """`is_whole`: no tangent comes from other code, or goes to it.

        `is_nested`: the result will be differentiated again.
        """
        self._is_nested = is_nested
        self._rules, self._active, self._is_whole = rules, active, is_whole
        ops = [op for op in ir.operations([function.body]) if op.name in ("div", "call", "sqrt")]
        poles = [result for op in ops if self._may_be_pole(op) for result in op.results]
        self._past_poles = active_values(function, poles, rules.is_constant) if is_whole else active
        self._follows_poles = not is_whole or any(
            arg in self._past_poles for op in ops for arg in self._varying(op)
        )
        self._signs_zeros = is_whole and any(map(self._may_hide, ops))
        self._is_of_a_pole: dict[ir.Value, ir.Value] = {}

    def _varying(self, op: ir.Op) -> Sequence[ir.Value]:
        """The active arguments in which it may be singular, or level off."""
        is_function = op.name == "call" and not self._rules.is_chain(op.callee)
        args = op.args if is_function else op.args[-1:] if op.name in ("div", "sqrt") else ()
        return [arg for arg in args if arg in self._active]

    def _may_be_pole(self, op: ir.Op) -> bool:
        has_poles = op.name == "div" or (op.name == "call" and self._rules.has_poles(op.callee))
        return has_poles and bool(self._varying(op))

    def _may_hide(self, op: ir.Op) -> bool:
        """Whether a tangent of zero at its singular point proves nothing."""
        if not self._varying(op):
            return False
        if self._is_nested:
            return op.name != "call" or self._rules.has_singularities(op.callee)
        if op.name != "call" or not self._rules.has_high_roots(op.callee):
            return False
        # A logarithm's infinity hides nothing, unless a later step makes it finite.
        return self._follows_poles or not self._rules.name_of(op.callee).startswith("log")

    def _is_singular(self, step: "_Step", op: ir.Op) -> ir.Value:
        if op.name != "call":
            return step.is_zero(step.value(op.args[-1]))
        if self._rules.name_of(op.callee).startswith("hypot"):
            return step.is_zero(step.value(op.result))
        return self._rules.is_singular(step.builder, op.callee, *step.of_call(op))

    def corrected(
        self,
        builder: ir.Builder,
        op: ir.Op,
        result: ir.Value,
        value: Callable[[ir.Value], ir.Value],
        tangent: Callable[[ir.Value], ir.Value],
    ) -> ir.Value:
        """The tangent of one result of arithmetic or of a call, from the chain rule's."""
        found, exact, builder.exact = tangent(result), builder.exact, True
        step = _Step(builder, value, tangent)
        if self._follows_poles and result in self._past_poles:
            found = self._past_a_pole(step, op, result, found)
        if self._may_hide(op):
            found = self._unless_hidden(step, op, found)
        if self._signs_zeros and op.name not in _CHOOSING:
            found = self._signed(step, op, found)
        builder.exact = exact
        return found

    def _past_a_pole(self, step: "_Step", op: ir.Op, result: ir.Value, found: ir.Value) -> ir.Value:
        builder, is_infinite = step.builder, step.is_infinite(step.value(result))
        is_own = self._is_singular(step, op) if self._may_be_pole(op) else _FALSE
        is_own = step.all(is_own, is_infinite)
        given = {arg: self._of_a_pole(step, arg) for arg in op.args if arg in self._past_poles}
        found = builder.op("select", is_own, _like(found, 0.0), found)
        for arg in self._varying(op):
            change = builder.cast(step.tangent(arg), found.type)
            unknown = self._rules.chain(builder, step.unknown(arg, found.type), change)
            is_doubted = step.any([is_own, given.get(arg, _FALSE)])
            found = builder.op("select", is_doubted, builder.op("add", found, unknown), found)
        self._is_of_a_pole[result] = step.all(step.any([is_own, *given.values()]), is_infinite)
        return found

    def _unless_hidden(self, step: "_Step", op: ir.Op, found: ir.Value) -> ir.Value:
        builder = step.builder
        if self._is_nested:
            is_singular = self._is_singular(step, op)
        else:
            is_singular = self._rules.is_high_root(builder, op.callee, *step.of_call(op))
        for arg in self._varying(op):
            is_hidden = step.all(is_singular, step.is_zero(step.tangent(arg)))
            if self._is_whole:
                is_hidden = step.all(is_hidden, step.moves(arg))
            found = builder.op("select", is_hidden, step.unknown(arg, found.type), found)
        return found

    def _of_a_pole(self, step: "_Step", value: ir.Value) -> ir.Value:
        """Whether it is a pole's infinity. Past a jump or a load, only its tangent tells."""
        if value in self._is_of_a_pole:
            return self._is_of_a_pole[value]
        is_nan = step.builder.op("ne", step.tangent(value), step.tangent(value), type=BOOL)
        return step.all(is_nan, step.is_infinite(step.value(value)))

    def _signed(self, step: "_Step", op: ir.Op, found: ir.Value) -> ir.Value:
        emit, zero = step.builder.op, _like(found, 0.0)
        moves = step.any(step.moves(arg) for arg in op.args if arg in self._active)
        for mask in (arg for arg in op.args if op.name == "mul" and arg not in self._active):
            moves = step.all(moves, emit("not", step.is_zero(step.value(mask))))
        negative = emit("neg", emit("sub", zero, found))
        return emit("select", moves, negative, emit("add", found, zero))


class _Step:
    """Conditions on the values and the tangents at one operation."""

    def __init__(
        self,
        builder: ir.Builder,
        value: Callable[[ir.Value], ir.Value],
        tangent: Callable[[ir.Value], ir.Value],
    ) -> None:
        self.builder, self.value, self.tangent = builder, value, tangent

    def of_call(self, op: ir.Op) -> tuple[list[ir.Value], list[ir.Value]]:
        return [*map(self.value, op.args)], [*map(self.value, op.results)]

    def is_zero(self, x: ir.Value) -> ir.Value:
        return self.builder.op("eq", x, _like(x, 0.0), type=BOOL)

    def is_infinite(self, x: ir.Value) -> ir.Value:
        return self.builder.op("eq", self.builder.op("abs", x), _like(x, math.inf), type=BOOL)

    def moves(self, value: ir.Value) -> ir.Value:
        op, tangent = self.builder.op, self.tangent(value)
        sign = op("copysign", _like(tangent, 1.0), tangent)
        is_negative = op("lt", sign, _like(sign, 0.0), type=BOOL)
        return op("or", is_negative, op("not", self.is_zero(tangent)))

    def unknown(self, value: ir.Value, type: ir.Type) -> ir.Value:
        """A nan, whose own derivative is nan too."""
        own = self.builder.cast(self.value(value), type)
        return self.builder.op("mul", ir.Const(type, math.nan), own)

    def all(self, first: ir.Value, second: ir.Value) -> ir.Value:
        return self.builder.op("and", first, second, type=BOOL)

    def any(self, conditions: Iterable[ir.Value]) -> ir.Value:
        either = functools.partial(self.builder.op, "or", type=BOOL)
        return functools.reduce(either, conditions, _FALSE)


def _like(other: ir.Value, number: float) -> ir.Value:
    return ir.Const(other.type, number)
