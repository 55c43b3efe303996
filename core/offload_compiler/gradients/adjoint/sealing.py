"""Keeps the math functions whole while a kernel is optimised, so that their rules can be applied.

    %1 = call<exp> %0               %1 = apply<exp> %0

An `apply` is pure, and so is shared, moved and dropped as arithmetic is.
"""

import functools
import linecache
import math
from collections.abc import Sequence
from typing import Any

from offload_compiler import ir, pipeline
from offload_compiler.frontend.derivative_rules import CHAINS, LibraryRules, emitting_into
from offload_compiler.frontend.frame import Frame, Unit
from offload_compiler.frontend.source import find_source
from offload_compiler.gradients.adjoint.structure import structured
from offload_compiler.gradients.adjoint.tree import FALSE, TRUE, Body, Copier, TreeBuilder
from offload_compiler.ir.types import plain
from offload_compiler.passes.differentiate import Call
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.stdlib.math import tangents


class Library:
    """The math functions of one translation, with their rules."""

    def __init__(self, unit: Unit, kernel: ir.Kernel) -> None:
        self.unit, self._kernel = unit, kernel
        unit.checked = False  # a rule may divide by zero
        function = tangents.chain
        self._frame = Frame(unit, find_source(function.__code__, function.__globals__), function)
        self.rules = LibraryRules(self._frame)
        self._wholes: dict[ir.Function, tuple[ir.Function, int]] = {}
        """For what an `apply` names: the library's function, and which of its results."""
        self._parts = functools.cache(self._parts_of)
        self._sealed = functools.cache(lambda callee: _Sealer(self).function(callee))
        self._partial = functools.cache(self._partial_of)
        self._chain = functools.cache(self._chain_of)

    def seal(self, kernel: ir.Kernel) -> ir.Kernel:
        """All else is inlined."""
        settled = pipeline.settle_marks(self.with_sites(_Sealer(self).kernel(kernel)))
        return inline_calls(settled, lambda _: None)

    def with_sites(self, kernel: ir.Kernel) -> ir.Kernel:
        return kernel._replace(sites=list(self.unit.sites))

    def unseal(self, kernel: ir.Kernel) -> ir.Kernel:
        return _Unsealer(self._wholes).kernel(kernel)

    def is_constant(self, part: ir.Function) -> bool:
        if part not in self._wholes or self.name_of(part) == "forward_only":
            return False
        return self.rules.is_constant(self._wholes[part][0])

    def name_of(self, part: ir.Function) -> str:
        return self.rules.name_of(self._wholes[part][0])

    def site(self, kind: str, where: ir.Where, *parts: Any) -> int:
        """The number of a new one."""
        excerpt = f"    {linecache.getline(*where).strip()}"
        return self.unit.sites.setdefault(
            ir.Site(kind, *where, excerpt, parts), len(self.unit.sites)
        )

    def partial(
        self, builder: TreeBuilder, part: ir.Function, args: Sequence[ir.Value], by: int
    ) -> Sequence[ir.Value]:
        """The derivative of an `apply` by one of its arguments, and whether it is singular.

        The last value tells whether that is at one of the `HIGH_ROOTS`.
        """
        if self.name_of(part) == "forward_only":
            return ir.Const(args[by].type, math.nan), TRUE, FALSE
        params, body = self._partial(part, by)
        copier = Copier(builder, dict(zip(params, args, strict=True)).__getitem__)
        with builder.inside(builder.current):
            return copier.body(body)

    def chain(
        self, builder: ir.Builder, factor: ir.Value, change: ir.Value, *, absorbs: bool
    ) -> ir.Value:
        """Their product, which is zero with `change`, and if it `absorbs` with the factor too."""
        factor = builder.cast(factor, change.type)
        if isinstance(factor, ir.Const) and factor.value == 1:
            return change
        if isinstance(factor, ir.Const) and factor.value and math.isfinite(factor.value):
            return builder.op("mul", factor, change)
        for value in (change, factor)[: 1 + absorbs]:
            if isinstance(value, ir.Const) and value.value == 0:
                return value
        return builder.op("apply", factor, change, info=self._chain(CHAINS[absorbs], change.type))

    def is_chain(self, op: ir.Op) -> bool:
        is_whole = op.name == "apply" and len(op.args) == 2
        return is_whole and self.name_of(op.callee) in CHAINS

    def is_a_tangent(self, op: ir.Op) -> bool:
        """Whether it is a product that forward mode has made."""
        return self.is_chain(op) and self.name_of(op.callee) == "chain"

    def _chain_of(self, name: str, type: ir.Type) -> ir.Function:
        with emitting_into(self._frame, builder := ir.Builder()):
            self._frame.call_library(name, ir.Value(type), ir.Value(type))
        (call,) = ir.operations(builder.statements)
        return self._parts(call.callee)[0]

    def _parts_of(self, callee: ir.Function) -> list[ir.Function]:
        """A function for each of its results, since a pure operation has one."""
        parts = []
        for number, result in enumerate(results := callee.body.results):
            params, builder = [ir.Value(param.type) for param in callee.params], ir.Builder()
            with builder.block() as body:
                given = builder.emit("call", params, [each.type for each in results], callee)
                builder.jump(body, [given[number]])
            body.results = [ir.Value(result.type)]
            parts.append(ir.Function(callee.name + f"_{number}" * bool(number), params, body))
            self._wholes[parts[-1]] = callee, number
        return parts

    def _partial_of(self, part: ir.Function, by: int) -> tuple[list[ir.Value], Body]:
        (callee, number), builder = self._wholes[part], ir.Builder()
        params = [ir.Value(plain(param.type)) for param in callee.params]
        moved = [ir.Const(p.type, 1.0) if n == by else None for n, p in enumerate(params)]
        order, self.unit.derivative_order = self.unit.derivative_order, 1
        with builder.block() as body:
            types = [plain(result.type) for result in callee.body.results]
            call = Call(callee, params, builder.emit("call", params, types, callee), moved)
            slope = self.rules.apply(builder, call)[1][number]
            tests = (self.rules.is_singular, self.rules.is_high_root)
            given = [slope, *(test(builder, callee, params, call.results) for test in tests)]
            builder.jump(body, given)
        self.unit.derivative_order, body.results = order, [ir.Value(each.type) for each in given]
        kernel = self._kernel._replace(function=ir.Function(callee.name, params, body))
        function = self.seal(kernel).function
        return function.params, structured(function)

    def replacing(self, callee: ir.Function) -> Sequence[ir.Function] | ir.Function:
        """The parts of one of the library's functions, or else its sealed copy."""
        return self._parts(callee) if self.rules.knows(callee) else self._sealed(callee)


class _Sealer(Rewriter):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library

    def op(self, op: ir.Op) -> None:
        if op.name != "call":
            return super().op(op)
        builder, args, types = self.builder, self.all(op.args), [r.type for r in op.results]
        if isinstance(found := self._library.replacing(op.callee), ir.Function):
            return self.define(op.results, builder.emit("call", args, types, found))
        parts = zip(types, found, strict=True)
        return self.define(
            op.results, [builder.op("apply", *args, type=t, info=p) for t, p in parts]
        )


class _Unsealer(Rewriter):
    def __init__(self, wholes: dict[ir.Function, tuple[ir.Function, int]]) -> None:
        super().__init__()
        self._wholes = wholes
        self._calls: dict[object, Sequence[ir.Value]] = {}

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer = dict(self._calls)
        super().statements(statements)
        self._calls = outer

    def op(self, op: ir.Op) -> None:
        if op.name != "apply":
            return super().op(op)
        (callee, number), args = self._wholes[op.callee], self.all(op.args)
        if (key := (callee, *args)) not in self._calls:
            types = [plain(result.type) for result in callee.body.results]
            self._calls[key] = self.builder.emit("call", args, types, callee)
        return self.define(op.results, [self._calls[key][number]])
