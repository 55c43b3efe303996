"""How many rounds a counted loop runs, and what is the same in all of them."""

import functools
from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.analysis.ranges import Ranges
from offload_compiler.analysis.uses import defined_in

RARE = "rare"
"""The hint of a load in a loop that seldom runs, as one that moves a list to more room."""


def split_constant(value: ir.Value, ranges: Ranges) -> tuple[ir.Value | None, int]:
    """The value as another plus a constant, with no wrapping. None stands for zero."""
    if isinstance(value, ir.Const):
        return None, int(value.value)
    if ranges[value] != (value.type.min, value.type.max):
        match value.source:
            case ir.Op(name="add", args=[rest, ir.Const() as term] | [ir.Const() as term, rest]):
                base, constant = split_constant(rest, ranges)
                return base, constant + int(term.value)
            case ir.Op(name="sub", args=[rest, ir.Const() as term]):
                base, constant = split_constant(rest, ranges)
                return base, constant - int(term.value)
    return value, 0


def trip_count(loop: ir.For, ranges: Ranges) -> int | None:
    """Where it is a constant, as for `range(3)` and `range(i - 1, i + 2)`."""
    (first, start), (second, stop) = (
        split_constant(end, ranges) for end in (loop.start, loop.stop)
    )
    return max(0, -((start - stop) // loop.step)) if first is second else None


def most_rounds(loop: ir.Loop, ranges: Ranges) -> int | None:
    """None if nothing is known to bound them."""
    if isinstance(loop, ir.For):
        count = trip_count(loop, ranges)
        return ranges.most_rounds(loop) if count is None else count
    spans = [1] if loop.nexts is None else []
    for param, following in zip(loop.params, loop.nexts or (), strict=False):
        if param.type.is_integer:
            (base, step), (low, high) = split_constant(following, ranges), ranges[param]
            if base is param and step:
                spans.append((high - low) // abs(step) + 1)
    return min(spans, default=None)


def invariants_of(loop: ir.Loop) -> Callable[[ir.Value], bool]:
    """Says whether a value can be computed ahead of the loop, by pure operations."""
    inside = defined_in(loop)

    @functools.cache
    def is_invariant(value: ir.Value) -> bool:
        if value not in inside:
            return True
        op = value.source
        return op is not None and op.name in ir.PURE and all(map(is_invariant, op.args))

    return is_invariant


def is_rare(statement: ir.Statement) -> bool:
    """Whether it is a loop with that hint, or the block of one. Its code should be short."""
    if isinstance(statement, ir.Block):
        return len(statement.body) == 1 and is_rare(statement.body[0])
    body = statement.body if isinstance(statement, ir.Loop) else ()
    return any(
        isinstance(op, ir.Op) and op.name == "load" and op.access.hint == RARE for op in body
    )
