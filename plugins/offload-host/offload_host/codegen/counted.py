"""Analysis: loops that count upwards to a limit, as `for j in range(start, stop, step)` does."""

from typing import NamedTuple

from offload.compiler import ir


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
