"""Which values an effect depends on, and which statements read each value."""

from collections import defaultdict
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function


def pure_operands(value: ir.Value) -> Sequence[ir.Value]:
    return value.source.args if value.source and value.source.name in ir.PURE else ()


def is_removable(op: ir.Op) -> bool:
    if op.name in ("load", "locate"):
        return op.access.site is None and not op.access.ordered
    return op.name in ir.PURE or op.name in ("restore", "allocate")


@per_function
def used_values(function: ir.Function) -> set[ir.Value]:
    needs: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    pending = list(function.body.results)
    for statement in ir.walk(function.body.body):
        if isinstance(statement, ir.Op):
            (needs[statement.result] if is_removable(statement) else pending).extend(statement.args)
        elif isinstance(statement, ir.Jump):
            pending += [statement.when] if statement.when else []
            for result, arg in zip(statement.target.results, statement.args, strict=True):
                needs[result].append(arg)
        elif isinstance(statement, ir.Loop):
            pending += [statement.start, statement.stop] if isinstance(statement, ir.For) else []
            for sources in (statement.inits, statement.nexts or ()):
                for param, source in zip(statement.params, sources, strict=False):
                    needs[param].append(source)
    used: set[ir.Value] = set()
    while pending:
        if (value := pending.pop()) not in used:
            used.add(value)
            pending += needs.get(value, ())
    return used


@per_function
def users_of(function: ir.Function) -> defaultdict[ir.Value, set[ir.Statement]]:
    users: defaultdict[ir.Value, set[ir.Statement]] = defaultdict(set)
    for statement in ir.walk([function.body]):
        for value in ir.inputs(statement):
            users[value].add(statement)
    return users


@per_function
def names_in(function: ir.Function) -> frozenset[str]:
    """Of its operations."""
    return frozenset(op.name for op in ir.operations([function.body]))


def defined_in(loop: ir.Loop) -> set[ir.Value]:
    return {value for statement in ir.walk([loop]) for value in ir.outputs(statement)}
