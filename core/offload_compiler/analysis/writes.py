"""Which arrays a pointer may be to, and which of a kernel's array parameters it may write."""

from collections import defaultdict
from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function


@per_function
def origins_of(function: ir.Function) -> Callable[[ir.Value], set[ir.Value]]:
    """Gives a pointer, and all that may flow into it. Calls must have been inlined."""
    sources: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk(function.body.body):
        if isinstance(statement, ir.Jump):
            flows = list(zip(statement.target.results, statement.args, strict=True))
        elif isinstance(statement, ir.Loop):
            given = statement.inits + (statement.nexts or [])
            flows = list(zip(statement.params * 2, given, strict=False))
        elif isinstance(statement, ir.Op) and statement.name == "select":
            flows = [(statement.result, arg) for arg in statement.args[1:]]
        else:
            flows = []
        for value, source in flows:
            sources[value].append(source)

    def origins(pointer: ir.Value) -> set[ir.Value]:
        found, pending = set(), [pointer]
        while pending:
            if (pointer := pending.pop()) not in found:
                found.add(pointer)
                pending += sources.get(pointer, ())
        return found

    return origins


def written_parameters(function: ir.Function) -> list[int]:
    """Their positions."""
    bases = {op.args[0] for op in ir.operations([function.body]) if op.name in ("store", "atomic")}
    written = set().union(*map(origins_of(function), bases))
    return [position for position, param in enumerate(function.params) if param in written]
