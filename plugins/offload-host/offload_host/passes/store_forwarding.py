"""Keep an element in a register from one access to the next, and store only its last value.

    store (%y + 0)[%i ...], %1
    %2 = load (%y + 0)[%i ...]          %3 = mul %1, 2.0
    %3 = mul %2, 2.0                    store (%y + 0)[%i ...], %3
    store (%y + 0)[%i ...], %3

Only launches that have been fused are known to be disjoint so early, and those cannot fail.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.passes.rewrite import Rewriter


class _Element(NamedTuple):
    base: ir.Value
    offset: tuple[object, int]
    indices: tuple[tuple[object, int], ...]
    """Like the offset, each is something that is not a constant, or None, plus a constant."""
    sizes: tuple[object, ...]
    type: ir.Type

    def may_overlap(self, other: "_Element") -> bool:
        if self.base is not other.base:
            return False
        if self.sizes != other.sizes or self.offset[0] is not None or other.offset[0] is not None:
            return True
        start, other_start = self.offset[1], other.offset[1]
        if start + self.type.size <= other_start or other_start + other.type.size <= start:
            return False
        pairs = zip(self.indices, other.indices, strict=True)
        return not any(a is b is None and m != n and min(m, n) >= 0 for (a, m), (b, n) in pairs)


def forward_stores(kernel: ir.Kernel) -> ir.Kernel:
    if not kernel.disjoint or any(ir.loops(kernel.function.body.body)):
        return kernel
    finder = _Finder(kernel)
    finder.visit(kernel.function.body.body, {})

    class Forwarder(Rewriter):
        def op(self, op: ir.Op) -> None:
            if (value := finder.forwarded.get(op)) is not None:
                self.values[op.result] = self.builder.cast(self.value(value), op.result.type)
            elif op not in finder.overwritten:
                super().op(op)

    return Forwarder().kernel(kernel) if finder.forwarded or finder.overwritten else kernel


class _Finder:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._ranges = ranges_of(kernel)
        self.forwarded: dict[ir.Op, ir.Value] = {}
        self.overwritten: set[ir.Op] = set()
        self._unread: dict[_Element, ir.Op] = {}
        """The stores since the last branch that no load has needed."""

    def visit(self, statements: Sequence[ir.Statement], held: dict[_Element, ir.Value]) -> None:
        for each in statements:
            if isinstance(each, ir.Block):
                self.visit(each.body, dict(held))
                for op in ir.operations(each.body):
                    if op.name == "store":
                        _forget(held, self._element(op))
            elif not isinstance(each, ir.Op):
                self._unread.clear()
            elif each.name == "store":
                _forget(held, element := self._element(each))
                if element in self._unread:
                    self.overwritten.add(self._unread[element])
                held[element], self._unread[element] = each.args[-1], each
            elif each.name == "load" and (element := self._element(each)) in held:
                self.forwarded[each] = held[element]
            elif each.name == "load":
                _forget(self._unread, element)
                held[element] = each.result

    def _element(self, op: ir.Op) -> _Element:
        at = ir.Address.of(op)
        sizes = tuple(map(self._parts, (*at.extents, *at.strides)))
        indices = tuple(map(self._parts, at.indices))
        return _Element(at.base, self._parts(at.offset), indices, sizes, op.element)

    def _parts(self, value: ir.Value) -> tuple[object, int]:
        rest, constant = split_constant(value, self._ranges)
        is_id = rest is not None and rest.source is not None and rest.source.name == "global_id"
        return (rest.source.number if is_id else rest), constant  # type: ignore[union-attr]


def _forget(table: dict[_Element, ir.Op] | dict[_Element, ir.Value], element: _Element) -> None:
    for other in [other for other in table if other.may_overlap(element)]:
        del table[other]
