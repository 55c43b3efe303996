"""Refuse an array whose order in memory would be another in NumPy, where a result can tell.

    ordered_like<0> %t, %m, False, %s0, %s1        check<0> lt (abs %s0), (abs %s1)
    order_matters<views> %t
    store %t, 0.0                                  store %t, 0.0

The order decides whether a reshaping is a view or a copy, and only a later write shows which it is.
"""

import functools
from collections import defaultdict
from itertools import combinations

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.ir.types import BOOL
from offload_compiler.lower.order import order_of
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.rewrite import Rewriter

_MARKS = frozenset({"ordered_like", "order_matters"})


def check_memory_order(kernel: ir.Kernel) -> ir.Kernel:
    has_both = _marks_in(kernel.function) == _MARKS
    sites = _sites_that_matter(inline_calls(kernel).function) if has_both else set()

    @functools.cache
    def resolved(function: ir.Function) -> ir.Function:
        return Resolver().function(function) if _marks_in(function) else function

    class Resolver(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op.name == "call":
                types, callee = [result.type for result in op.results], resolved(op.callee)
                self.define(op.results, self.builder.emit("call", self.all(op.args), types, callee))
            elif op.name not in _MARKS:
                super().op(op)
            elif op.name == "ordered_like" and op.number in sites:
                self.builder.check(_is_turned(self.builder, *self.all(op.args[2:])), op.number)

    function = resolved(kernel.function)
    return kernel if function is kernel.function else kernel.with_function(function)


@per_function
def _marks_in(function: ir.Function) -> frozenset[str]:
    found: set[str] = set()
    for op in ir.operations([function.body]):
        found |= _marks_in(op.callee) if op.name == "call" else _MARKS & {op.name}
    return frozenset(found)


def _is_turned(builder: ir.Builder, is_unknown: ir.Value, *strides: ir.Value) -> ir.Value:
    """As in NumPy, an axis with a stride of 0 has no say."""
    op, found = functools.partial(builder.op, type=BOOL), builder.cast(is_unknown, BOOL)
    for outer, inner in combinations([builder.op("abs", stride) for stride in strides], 2):
        has_a_say = op("ne", outer, ir.Const(outer.type, 0))
        found = op("or", found, op("and", has_a_say, op("lt", outer, inner)))
    return found


def _sites_that_matter(function: ir.Function) -> set[int]:
    origins = origins_of(function)
    by_name: defaultdict[str, list[ir.Op]] = defaultdict(list)
    by_block: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
    for op in ir.operations([function.body]):
        by_name[op.name].append(op)
        for pointer in op.args if op.name == "external" else op.args[:1]:
            for block in origins(pointer):
                by_block[block].append(op)
    if by_name["procedure"]:  # its pointers cannot be followed yet
        return {op.number for op in by_name["ordered_like"]}

    def marks(block: ir.Value) -> list[ir.Op]:
        return [op for op in by_block[block] if op.name == "ordered_like" and is_allocated(block)]

    def sources(block: ir.Value) -> list[ir.Value]:
        return [source for op in marks(block) for source in origins(op.args[1])]

    told = [
        block
        for use in by_name["order_matters"]
        for block in origins(use.args[0])
        if marks(block) and _can_tell(function, use, marks(block)[0], by_block[block])
    ]
    return {op.number for block in reachable(told, sources) for op in marks(block)}


def _can_tell(function: ir.Function, use: ir.Op, made: ir.Op, users: list[ir.Op]) -> bool:
    """Whether its strides are read, or it is changed later, or Python gets two views of it."""
    order = order_of(function)
    allocation = next((op for op in [made.args[0].source] if op and op.name == "allocate"), None)
    first = order.start[allocation or made]

    def is_later(write: ir.Op) -> bool:
        is_filling = first < order.start[write] < order.start[made]
        comes_round = not {*order.loops_around[write]}.isdisjoint(order.loops_around[use])
        return not is_filling and (order.start[write] > order.start[use] or comes_round)

    return (
        use.info == "strides"
        or any(is_later(op) for op in users if op.name in ("store", "atomic"))
        or sum(op.name == "external" for op in users) > 1
    )
