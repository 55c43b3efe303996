"""Recursive functions, which stand in their callers as *procedures*.

    %n = procedure<0> %argument       the first call; %n is the parameter of each
    ...
    %inner = recurse<0> %other        a further call of the nearest procedure 0 around it
    ...
    %result = end_procedure<0> %r     each call returns %r, and %result is the first one's

What lies between may use any value from before. So the graph of functions has no cycles.
"""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import names_in


def uses(function: ir.Function, name: str) -> bool:
    """Whether it, or anything that it calls, has such an operation."""
    return any(name in names_in(each) for each in call_graph(function))


def callees_of(function: ir.Function) -> list[ir.Function]:
    """One for each call."""
    return [op.callee for op in ir.operations([function.body]) if op.name == "call"]


def call_graph(function: ir.Function) -> list[ir.Function]:
    """It, and then all that it calls, however indirectly."""
    return reachable([function], callees_of)


def around_procedures(
    statements: Sequence[ir.Statement],
) -> Iterator[tuple[Sequence[ir.Statement], ir.Op | None, Sequence[ir.Statement]]]:
    """What comes before each, its start and the rest of it; and last, what follows them all."""
    after = 0
    for at, statement in enumerate(statements):
        if at >= after and isinstance(statement, ir.Op) and statement.name == "procedure":
            end = end_of(statements, at) + 1
            yield statements[after:at], statement, statements[at + 1 : end]
            after = end
    yield statements[after:], None, ()


def end_of(statements: Sequence[ir.Statement], start: int) -> int:
    """The place of a procedure's last statement. One that never returns has no `end_procedure`."""
    depth = 0
    for at in range(start, len(statements)):
        if isinstance(op := statements[at], ir.Op):
            depth += (op.name == "procedure") - (op.name == "end_procedure")
            if not depth:
                return at
    return len(statements) - 1
