"""What makes a loop's parameter a reduction, and how a long sum keeps its accuracy."""

import math

from offload_compiler.ir.builder import Builder
from offload_compiler.ir.nodes import Const, For, Op, Value, inputs, walk
from offload_compiler.ir.ops import JOINS

REDUCTIONS = frozenset({"add", "min", "max", "and", "or", "xor"})
"""The operators whose terms may come in any order."""


def reduction_operator(loop: For, param: Value) -> str | None:
    """The operator, if each round only combines the parameter with values that do not read it."""
    if loop.nexts is None or param not in loop.params:
        return None
    readers: dict[Value, list[object]] = {}
    for statement in walk(loop.round):
        for value in inputs(statement):
            readers.setdefault(value, []).append(statement)
    last, operators = loop.nexts[loop.params.index(param)], set()
    link = param
    while link is not last:
        match readers.get(link):
            case [Op() as op] if link not in loop.nexts:
                operators.add("add" if op.name == "sub" and op.args[0] is link else op.name)
            case _:
                return None
        if len(op.results) != 1:
            return None
        link = op.result
    is_only_carried = last not in readers and loop.nexts.count(last) == 1
    if is_only_carried and len(operators) == 1 and operators <= REDUCTIONS:
        return operators.pop()
    return None


def add_with_error(builder: Builder, total: Value, block: Value) -> tuple[Value, Value]:
    """Their rounded sum, and its error by Dekker's method."""
    op = builder.op
    rounded = op("add", total, block, info=JOINS)
    is_finite = op("lt", op("abs", rounded), Const(rounded.type, math.inf))
    error = op("sub", block, op("sub", rounded, total))
    return rounded, op("select", is_finite, error, Const(rounded.type, 0.0))
