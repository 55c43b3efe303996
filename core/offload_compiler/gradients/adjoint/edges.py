"""Splits the updates whose indices are a stencil's except at the edges, so that most are gathered.

    %a[min (%i + 1), %last] += %v           branch %i + 1 <= %last: %a[%i + 1] += %v
                                            branch not that:        %a[min (%i + 1), %last] += %v

A choice between two neighbours, as in an upwind scheme, becomes an update of each.
"""

import functools
import itertools
import math
from collections.abc import Container
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.indices import as_sum, ids_in
from offload_compiler.gradients.adjoint.tree import FALSE, TRUE, Body, TreeBuilder, bodies, index
from offload_compiler.ir.types import BOOL, I64

_MOST_CASES, _DEEPEST = 9, 4


class _Case(NamedTuple):
    holds: ir.Value
    place: ir.Value | None
    """An id plus other terms, which the index then equals. None if it has no such form."""


def split_at_edges(body: Body, arrays: Container[ir.Value], *, has_rings: bool) -> None:
    """It leaves arithmetic that nothing may read. Along rings, indices are left to wrap."""
    splitter, steps, body.steps[:] = _Splitter(has_rings), list(body.steps), []
    with splitter.builder.inside(body):
        for step in steps:
            for inner in bodies(step):
                split_at_edges(inner, arrays, has_rings=has_rings)
            is_update = isinstance(step, ir.Op) and step.name == "atomic" and step.args[0] in arrays
            if not (isinstance(step, ir.Op) and is_update and splitter.split(step)):
                splitter.builder.add(step)


class _Splitter:
    def __init__(self, has_rings: bool) -> None:
        self.builder, self._has_rings = TreeBuilder(), has_rings

    def split(self, update: ir.Op) -> bool:
        """Whether it has emitted what takes the update's place."""
        builder, at, access = self.builder, ir.Address.of(update), update.access
        builder.where = update.where
        axes = [self._of_axis(place, n in access.proven) for n, place in enumerate(at.indices)]
        if not 1 < math.prod(map(len, axes)) <= _MOST_CASES**2:
            return False
        usual = [[case for case in cases if case.place is not None] for cases in axes]
        if math.prod(map(len, usual)) > _MOST_CASES:
            return False
        if not self._has_rings:
            split = {axis for axis, cases in enumerate(axes) if len(cases) > 1}
            access = access._replace(proven=access.proven | split)
        is_done: ir.Value = FALSE
        for cases in itertools.product(*usual):
            holds = functools.reduce(self._both, (case.holds for case in cases))
            places = [case.place for case in cases if case.place is not None]
            with builder.only_if(holds):
                args = at._replace(indices=places).flatten()
                builder.emit(update.name, args, [update.element], access)
            is_done = builder.op("or", is_done, holds, type=BOOL)
        if usual != axes:
            with builder.only_if(builder.op("not", is_done, type=BOOL)):
                builder.add(update)
        return True

    def _of_axis(self, place: ir.Value, is_proven: bool) -> list[_Case]:
        cases = self._cases(place, _DEEPEST)
        if all(case.place is None for case in cases):
            return [_Case(TRUE, place)]
        if is_proven or self._has_rings:
            return cases
        is_negative = self._test("lt", place, index(0))
        return self._either(is_negative, [_Case(TRUE, None)], cases)

    def _cases(self, place: ir.Value, depth: int) -> list[_Case]:
        terms, constant = as_sum(place)
        if ids_in(terms):
            return [_Case(TRUE, place)]
        op, other = terms[0].source if len(terms) == 1 and depth else None, [_Case(TRUE, None)]
        if op is None or op.results[0].type is not I64:
            return other

        def of(value: ir.Value) -> list[_Case]:
            return self._cases(self.builder.op("add", value, index(constant)), depth - 1)

        match op.name, op.args:
            case "select", [condition, first, second]:
                return self._either(condition, of(first), of(second))
            case "min" | "max", [first, second]:
                holds = self._test("le" if op.name == "min" else "ge", first, second)
                return self._either(holds, of(first), of(second))
            case "abs", [first]:
                return self._either(self._test("ge", first, index(0)), of(first), other)
            case "mod", [first, period] if not self._has_rings:
                ends = self._test("ge", first, index(0)), self._test("lt", first, period)
                return self._either(self._both(*ends), of(first), other)
        return other

    def _either(self, holds: ir.Value, first: list[_Case], second: list[_Case]) -> list[_Case]:
        sides = (holds, first), (self.builder.op("not", holds, type=BOOL), second)
        return [_Case(self._both(side, c.holds), c.place) for side, cases in sides for c in cases]

    def _test(self, name: str, first: ir.Value, second: ir.Value) -> ir.Value:
        return self.builder.op(name, first, second, type=BOOL)

    def _both(self, first: ir.Value, second: ir.Value) -> ir.Value:
        return self.builder.op("and", first, second, type=BOOL)
