"""Analysis: loops that count upwards to a limit, as `for j in range(start, stop, step)` does."""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir


class Counted(NamedTuple):
    position: int
    """Of the counter, among the loop's parameters."""
    counter: ir.Value
    start: ir.Value
    stop: ir.Value
    step: int
    exit: ir.Jump


def as_counted(loop: ir.Loop) -> Counted | None:
    """A loop that starts with `leave if not j < stop`, and adds a positive constant to j."""
    match loop.body:
        case [ir.Op(name="lt") as test, ir.Op(name="not") as negation, ir.Jump() as exit, *_]:
            counter, stop = test.args
        case _:
            return None
    if exit.when is not negation.result or negation.args[0] is not test.result:
        return None
    if loop.nexts is None or counter not in loop.params or stop in loop.params:
        return None
    position = loop.params.index(counter)
    match loop.nexts[position].source:
        case ir.Op(name="add", args=[first, ir.Const(value=int(step))]):
            if first is counter and step > 0:
                return Counted(position, counter, loop.inits[position], stop, step, exit)
    return None


def defined_in(loop: ir.Loop) -> set[ir.Value]:
    values: set[ir.Value] = set()
    for statement in ir.walk([loop]):
        if not isinstance(statement, ir.Jump):
            values.update(statement.params if isinstance(statement, ir.Loop) else statement.results)
    return values


def counts_rounds(loop: ir.Loop, jumps: Sequence[ir.Jump], position: int) -> ir.Value | None:
    """The loop's first value of a counter in ones, if that is what all the jumps bring there."""
    inside, counters = set(ir.walk(loop.body)), set()
    for jump in jumps:
        op = (value := jump.args[position]).source
        is_resized = op is not None and op.name == "cast" and value.type.is_integer
        counters.add(op.args[0] if op and is_resized else value)
    if len(counters) != 1 or not inside.issuperset(jumps) or loop.nexts is None:
        return None
    for param, init, following in zip(loop.params, loop.inits, loop.nexts, strict=True):
        match following.source:
            case ir.Op(name="add", args=[first, ir.Const(value=1)]):
                is_wide_enough = param.type.bits >= jumps[0].args[position].type.bits
                if (
                    first is param
                    and counters == {param}
                    and param.type.is_integer
                    and is_wide_enough
                ):
                    return init
    return None
