"""Which values an effect depends on, and which statements read each value."""

from collections import defaultdict
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.reachability import reachable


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
        elif isinstance(statement, ir.For):
            pending += [statement.start, statement.stop]
        if not isinstance(statement, ir.Op):
            for source, variable in ir.transfers(statement):
                needs[variable].append(source)
    return set(reachable(pending, lambda value: needs.get(value, ())))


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
