"""Which of a kernel's array parameters it may write."""

from collections import defaultdict

from offload_compiler import ir


def written_parameters(function: ir.Function) -> list[int]:
    """Their positions. Calls must have been inlined."""
    origins: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    pending: list[ir.Value] = []
    for statement in ir.walk(function.body.body):
        if isinstance(statement, ir.Jump):
            flows = list(zip(statement.target.results, statement.args, strict=True))
        elif isinstance(statement, ir.Loop):
            sources = statement.inits + (statement.nexts or [])
            flows = list(zip(statement.params * 2, sources, strict=False))
        elif isinstance(statement, ir.Op) and statement.name == "select":
            flows = [(statement.result, arg) for arg in statement.args[1:]]
        else:
            flows = []
            if isinstance(statement, ir.Op) and statement.name in ("store", "atomic"):
                pending.append(statement.args[0])
        for value, origin in flows:
            origins[value].append(origin)
    written: set[ir.Value] = set()
    while pending:
        if (pointer := pending.pop()) not in written:
            written.add(pointer)
            pending += origins[pointer]
    return [position for position, param in enumerate(function.params) if param in written]
